"""What became of each cluster between two versions.

The rules follow MONIC (Spiliopoulou, Ntoutsi, Theodoridis and Schult 2006). They add that a match needs support, and
that a cluster may survive by its place in feature space while its members pass through it.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine.change.overlap import Overlap, supports
from clusterql.engine.change.snapshot import Snapshot

# Clusters that bring less than this share of a new one do not account for it.
_TOKEN_SHARE = 0.1


@dataclass(frozen=True)
class Rules:
    threshold: float = 0.5
    split_threshold: float = 0.2
    memory: int = 12


class Link(NamedTuple):
    change: str  # survived, split, merged or disappeared
    old: int
    new: int  # -1 where it disappeared
    shared: float


def transitions(old: Snapshot, new: Snapshot, table: Overlap, rules: Rules) -> list[Link]:
    """At least one link for each old cluster."""
    cells = _Cells(old, new, table, rules)
    links = _apply_rules(cells, table.same_place, rules)
    # A cluster that would end just as another would begin next to it has moved, and its members have passed through.
    ended = {link.old for link in links if link.change in ("merged", "disappeared")}
    explained = {link.new for link in links}
    moved = {x: y for x, y in table.near_place.items() if x in ended and y not in explained}
    return _apply_rules(cells, table.same_place | moved, rules) if moved else links


def given_heirs(old: Snapshot, new: Snapshot, table: Overlap, heirs: dict[int, int], rules: Rules) -> list[Link]:
    """The links where it is known which new cluster has each old one's id. No other can have survived."""
    cells = _Cells(old, new, table, rules)
    merges = {(link.old, link.new) for link in _apply_rules(cells, {}, rules) if link.change == "merged"}
    links = _apply_rules(cells, heirs, rules)
    joined = {link.new for link in links if link.change == "merged"}

    def is_merge(link: Link) -> bool:
        return heirs.get(link.old) != link.new or (link.new in joined and (link.old, link.new) in merges)

    return [link._replace(change="merged") if link.change == "survived" and is_merge(link) else link for link in links]


def _apply_rules(cells: "_Cells", same: dict[int, int], rules: Rules) -> list[Link]:
    """`same` pairs clusters that are the same whatever their members did."""
    links = _splits(cells, same, rules)
    done = {link.old for link in links}
    links += [Link("survived", x, y, cells.shared(x, y)) for x, y in same.items() if x not in done]
    done |= same.keys()
    taken = {link.new for link in links}
    for y, matchers in cells.matchers.items():
        brought = {x: shared for x, shared in matchers.items() if x not in done}
        total = sum(brought.values())
        if not brought or not (y in taken or cells.accounts_for(total, y)):
            continue
        largest = max(brought, key=brought.__getitem__)
        alone = len(brought) == 1 or total - brought[largest] < rules.split_threshold * total
        survivor = largest if alone and y not in taken else None
        links += [Link("survived" if x == survivor else "merged", x, y, shared) for x, shared in brought.items()]
    done = {link.old for link in links}
    return links + [Link("disappeared", x, -1, 0) for x in range(len(cells.old_sizes)) if x not in done]


class _Cells:
    """The cells of an overlap table that are large enough to matter, for lookup."""

    def __init__(self, old: Snapshot, new: Snapshot, table: Overlap, rules: Rules) -> None:
        self._table = table
        self.shared = table.shared_by
        self.old_sizes = old.sizes
        self.old_common = table.old_common
        self._needed = np.minimum(new.sizes / 5, np.sqrt(new.sizes))
        self._needed = np.maximum(self._needed, _TOKEN_SHARE * table.new_common).tolist()
        self.matchers: dict[int, dict[int, float]] = defaultdict(dict)  # by new cluster
        self.pieces: dict[int, dict[int, float]] = defaultdict(dict)  # by old cluster
        share = table.share
        for x, y, shared in self._where((share > rules.threshold) & supports(table.shared, old.sizes[table.old])):
            self.matchers[y][x] = shared
        for x, y, shared in self._where(share >= rules.split_threshold):
            self.pieces[x][y] = shared

    def _where(self, chosen: np.ndarray) -> "zip[tuple[int, int, float]]":
        table = self._table
        return zip(table.old[chosen].tolist(), table.new[chosen].tolist(), table.shared[chosen].tolist(), strict=True)

    def accounts_for(self, shared: float, y: int) -> bool:
        return bool(shared >= self._needed[y])


def _splits(cells: _Cells, same: dict[int, int], rules: Rules) -> list[Link]:
    holders = {y: x for x, y in same.items()}

    def is_part(x: int, y: int, shared: float) -> bool:
        rivals = sum(n for other, n in cells.matchers.get(y, {}).items() if other != x and other not in same)
        return holders.get(y, x) == x and cells.accounts_for(shared, y) and not cells.accounts_for(rivals, y)

    links = []
    for x, pieces in cells.pieces.items():
        parts = {y: shared for y, shared in pieces.items() if is_part(x, y, shared)} if len(pieces) > 1 else {}
        total = sum(parts.values())
        if len(parts) > 1 and total > rules.threshold * cells.old_common[x] and supports(total, cells.old_sizes[x]):
            links += [Link("split", x, y, shared) for y, shared in parts.items()]
    return links
