"""Greedy modularity: from single nodes, always merge the two linked communities whose union gains most.

Clauset, Newman and Moore (2004), "Finding community structure in very large networks". The merges are the paper's, but
each costs only the links of the smaller community: see `greedy_modularity_links`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.graph.edge_list import row_blocks
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.greedy_modularity_links import (
    COMMUNITY,
    LINK,
    NONE,
    Records,
    attach,
    best_link,
    detach,
    locate,
    shared_step,
    wide,
)
from clusterql.engine.graph.network import renumber, singletons
from clusterql.engine.jit import lean_kernel
from clusterql.errors import InputError

MAX_EDGES = 50_000_000  # 3.4 GB, and many minutes
_LINKS_PER_CALL = 100_000
# A community's best merge, or a bound on it. `pair` holds both names, the lower one first.
_OFFER = np.dtype([("gain", "f8"), ("pair", "i8"), ("community", "i8")])


@dataclass(frozen=True, eq=False)
class Merged:
    labels: Labels


class _Heap(NamedTuple):
    """One offer for each community, the best first. One with nothing to offer has a gain of minus infinity."""

    offers: Records
    places: Ints


def greedy_modularity(graph: Graph, k: int | None = None, *, start: Labels | None = None) -> Merged:
    """Merge until modularity would fall, or else until `k` communities are left.

    Only linked communities merge, so a graph with more than `k` components gives one community for each. Of equal
    gains, the pair with the lowest names goes first, where a community is named by its highest node, as in NetworkX.
    The merges follow from the graph alone, so `start` is not used. With `k`, the graph must have one section.
    """
    if k is not None and k < 1:
        raise InputError(f"k is {k}. Ask for at least 1 cluster.")
    nodes, edges = len(graph), len(graph.neighbours) // 2
    if edges > MAX_EDGES:
        raise InputError(f"The graph has {edges:,} edges, and greedy merging takes at most {MAX_EDGES:,}. Use leiden.")
    links, communities = np.empty(edges, LINK), np.empty(nodes, COMMUNITY)
    communities["degree"], communities["size"] = graph.strengths.sum(axis=1), np.diff(graph.offsets)
    communities["name"], communities["root"], communities["ends"] = np.arange(nodes), NONE, NONE
    chain = np.empty(2 * edges, np.int64)  # link l has the ends 2l and 2l + 1; this is the next of the same community
    rows, made = (graph.offsets, graph.neighbours, graph.weights), 0
    totals = graph.section_sums(communities["degree"])[graph.section_of]
    for first, stop in row_blocks(graph.offsets, 4 * _LINKS_PER_CALL):
        runtime.checkpoint("linking nodes")
        made = _link_nodes(*rows, first, stop, totals, made, links, communities, chain)

    heap = _Heap(np.zeros(nodes, _OFFER), np.arange(nodes))
    heap.offers["gain"], heap.offers["community"] = np.inf, np.arange(nodes)
    parent, queue = singletons(nodes), np.empty(edges + 1, np.int32)
    wanted, least = (nodes - 1, 0.0) if k is None else (nodes - min(int(k), nodes), -np.finfo(float).max)
    while wanted:
        runtime.checkpoint("merging communities")
        wanted = _merge_greedily(links, communities, chain, heap, queue, parent, wanted, least)
    while not np.array_equal(above := parent[parent], parent):
        parent = above
    renumber(parent)
    return Merged(parent)


@lean_kernel
def _link_nodes(
    offsets: Ints, neighbours: Ints, weights: Floats, first: int, stop: int, totals: Floats, made: int,
    links: Records, communities: Records, chain: Ints,
) -> int:  # fmt: skip
    for node in range(first, stop):
        for entry in range(offsets[node], offsets[node + 1]):
            other = wide(neighbours[entry])
            if (communities[other].size, other) < (communities[node].size, node):
                links[made].weight = weights[entry] * totals[node]
                attach(links, communities, made, node, other)
                chain[2 * made], communities[node].ends = communities[node].ends, 2 * made
                chain[2 * made + 1], communities[other].ends = communities[other].ends, 2 * made + 1
                made += 1
    return made


@shared_step
def _precedes(gain: float, pair: int, offer: Records) -> bool:
    return gain > offer.gain or (gain == offer.gain and pair < offer.pair)


@shared_step
def _post(heap: _Heap, community: int, gain: float, pair: int) -> None:
    """Replace the community's offer."""
    offers, place = heap.offers, heap.places[community]
    while True:
        swap = (place - 1) >> 1
        if place == 0 or not _precedes(gain, pair, offers[swap]):
            swap = 2 * place + 1
            if swap + 1 < len(offers) and _precedes(offers[swap + 1].gain, offers[swap + 1].pair, offers[swap]):
                swap += 1
            if swap >= len(offers) or (offers[swap].gain, pair) <= (gain, offers[swap].pair):
                break
        offers[place] = offers[swap]
        heap.places[offers[place].community], place = place, swap
    offers[place].gain, offers[place].pair, offers[place].community = gain, pair, community
    heap.places[community] = place


@shared_step
def _terms(link: Records, communities: Records) -> tuple[float, int]:
    owner = communities[link.owner]
    low, high = wide(min(owner.name, link.name)), wide(max(owner.name, link.name))
    return link.weight - link.degree * owner.degree, low << 32 | high


@shared_step
def _raise_offer(link: Records, communities: Records, heap: _Heap) -> None:
    """Keep the owner's offer a bound on all of its links."""
    gain, pair = _terms(link, communities)
    if _precedes(gain, pair, heap.offers[heap.places[link.owner]]):
        _post(heap, wide(link.owner), gain, pair)


@shared_step
def _absorb(links: Records, communities: Records, chain: Ints, heap: _Heap, large: int, small: int) -> int:
    """Move the small community's links to the large one, and count them."""
    kept, gone = communities[large], communities[small]
    kept.degree, kept.size, kept.name = kept.degree + gone.degree, kept.size + gone.size, max(kept.name, gone.name)
    following, moved = gone.ends, 0
    while following != NONE:
        end, following, moved = following, chain[following], moved + 1
        link = links[end >> 1]
        if link.weight == 0:
            continue
        third = wide(link.owner) + link.other - small
        if link.owner != small:
            detach(links, communities, end >> 1)
        if third == large:
            link.weight = 0
            continue
        twin = locate(links, communities, large, third)[0]
        if twin == NONE:
            twin = locate(links, communities, third, large)[0]
        if twin == NONE:
            twin = end >> 1
            attach(links, communities, twin, large, third)
            chain[end], kept.ends = kept.ends, end
        else:
            both, other = links[twin], communities[links[twin].other]
            both.weight, both.degree, both.name = both.weight + link.weight, other.degree, other.name
            link.weight = 0
        _raise_offer(links[twin], communities, heap)
    gone.root = NONE
    return moved


@lean_kernel
def _merge_greedily(
    links: Records, communities: Records, chain: Ints, heap: _Heap, queue: Ints, parent: Ints, wanted: int, least: float
) -> int:
    """Make some of the `wanted` merges that gain `least` or more. Returns how many may still follow."""
    work = 0
    while wanted and work < _LINKS_PER_CALL:
        work += 1
        top = heap.offers[0]
        if top.gain < least:
            return 0
        owner = top.community
        if communities[owner].root == NONE:
            _post(heap, owner, -np.inf, owner)
            continue
        best = best_link(links, wide(communities[owner].root), communities[owner].degree, queue)
        link, other = links[best], wide(links[best].other)
        gain, pair = _terms(link, communities)
        if gain != top.gain or pair != top.pair:
            _post(heap, owner, gain, pair)
        elif link.degree != communities[other].degree or link.name != communities[other].name:
            detach(links, communities, best)
            attach(links, communities, best, owner, other)
            _raise_offer(link, communities, heap)
        else:
            large, small = (owner, other) if communities[owner].size >= communities[other].size else (other, owner)
            work += _absorb(links, communities, chain, heap, large, small)
            parent[small] = large
            wanted -= 1
    return wanted
