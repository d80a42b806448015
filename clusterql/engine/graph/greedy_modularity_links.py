"""The links between communities, kept so that a community finds its best merge without reading them all.

A merge gains `weight * total - own degree * other's degree`, so when a community grows, all of its gains change. Each
link is therefore held by one of its ends, the larger, as a line over that end's degree. A community's links form a
digital search tree on the other end's number, which is also a kinetic tournament (Basch, Guibas and Hershberger 1997):
each link knows the best in its subtree, and up to what degree that stays so.

What a link knows of its other end may be out of date. Degrees only grow, so its gain is then too high, never too low.
"""

from typing import Any, TypeAlias

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.jit import STEP, kernel_with

Records: TypeAlias = Any
# Every index is passed on in one width, so that each step compiles once.
wide: Any = np.int64
NONE = -1
_EXPIRED = -1.0
_EARLY = 1 - 1e-12  # rounding must not make a winner outlast its lead

LINK = np.dtype(
    [
        ("weight", "f8"),  # times the total degree; 0 once the link is gone
        ("degree", "f8"),  # of the other end, as last seen
        ("expiry", "f8"),  # the owner's degree past which `best` must be found again
        ("name", "i4"),  # of the other end, as last seen
        ("owner", "i4"),
        ("other", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("best", "i4"),
    ]
)
COMMUNITY = np.dtype(
    [
        ("degree", "f8"),
        ("size", "i8"),  # its members' neighbours, counted: the smaller of two is the one that moves
        ("ends", "i8"),  # the first in its chain of link ends
        ("name", "i4"),  # its highest node, which settles ties
        ("root", "i4"),
    ]
)

# Not inlined, since each has several callers and would be compiled again for each.
shared_step = kernel_with(**STEP | {"forceinline": False})


@shared_step
def locate(links: Records, communities: Records, owner: int, other: int) -> tuple[int, int, int]:
    """The owner's link to `other` or NONE, then its parent and its side. The winners along the way expire."""
    link, parent, side, bits = wide(communities[owner].root), NONE, 0, other
    while link != NONE:
        links[link].expiry = _EXPIRED
        if links[link].other == other:
            break
        parent, side, bits = link, bits & 1, bits >> 1
        link = links[link].right if side else links[link].left
    return link, parent, side


@shared_step
def _hang(links: Records, communities: Records, owner: int, parent: int, side: int, link: int) -> None:
    if parent == NONE:
        communities[owner].root = link
    elif side:
        links[parent].right = link
    else:
        links[parent].left = link


@shared_step
def attach(links: Records, communities: Records, link: int, one: int, another: int) -> None:
    """Give the link to the larger of two communities that have none between them."""
    owner, other = (one, another) if communities[one].size >= communities[another].size else (another, one)
    _, parent, side = locate(links, communities, owner, other)
    new = links[link]
    new.owner, new.other, new.left, new.right, new.expiry = owner, other, NONE, NONE, _EXPIRED
    new.degree, new.name = communities[other].degree, communities[other].name
    _hang(links, communities, owner, parent, side, link)


@shared_step
def detach(links: Records, communities: Records, link: int) -> None:
    """Take the link out of its tree. Any leaf below it can stand in its place."""
    owner = wide(links[link].owner)
    _, parent, side = locate(links, communities, owner, wide(links[link].other))
    leaf, above, turn = link, parent, side
    while links[leaf].left != NONE or links[leaf].right != NONE:
        above, turn = leaf, wide(links[leaf].left == NONE)
        leaf = links[leaf].right if turn else links[leaf].left
        links[leaf].expiry = _EXPIRED
    _hang(links, communities, owner, above, turn, wide(NONE))
    if leaf != link:
        links[leaf].left, links[leaf].right = links[link].left, links[link].right
        _hang(links, communities, owner, parent, side, leaf)


@shared_step
def best_link(links: Records, root: int, degree: float, queue: Ints) -> int:
    """The link of highest gain in a tree, and of equal ones that to the lowest name."""
    queue[0], length, position = root, wide(links[root].expiry < degree), 0
    while position < length:
        link = links[queue[position]]
        position += 1
        for child in (link.left, link.right):
            if child != NONE and links[child].expiry < degree:
                queue[length] = child
                length += 1
    for position in range(length - 1, -1, -1):
        link = links[queue[position]]
        best, expiry = queue[position], np.inf
        for child in (link.left, link.right):
            if child == NONE:
                continue
            rival = links[child].best
            lead = (links[best].weight - links[best].degree * degree) - (
                links[rival].weight - links[rival].degree * degree
            )
            if lead < 0 or (lead == 0 and links[rival].name < links[best].name):
                best, rival = rival, best
            expiry = min(expiry, links[child].expiry)
            closing = links[best].degree - links[rival].degree
            if closing > 0:
                expiry = min(expiry, _EARLY * (links[best].weight - links[rival].weight) / closing)
        link.best, link.expiry = best, max(expiry, degree)
    return wide(links[root].best)
