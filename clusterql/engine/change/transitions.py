"""What became of each cluster between two versions.

The rules follow MONIC (Spiliopoulou, Ntoutsi, Theodoridis and Schult 2006). They add that a match needs support, and
that a cluster may survive by its place in feature space while its members pass through it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.change.overlap import Overlap, least_support, supports
from clusterql.engine.change.snapshot import Snapshot

SURVIVED, SPLIT, MERGED, DISAPPEARED = range(4)
# Clusters that bring less than this share of a new one do not account for it.
_TOKEN_SHARE = 0.1


@dataclass(frozen=True)
class Rules:
    threshold: float = 0.5
    split_threshold: float = 0.2
    memory: int = 12


class Links(NamedTuple):
    """One for each old cluster, or for each part of one that split."""

    change: Ints
    old: Ints
    new: Ints  # -1 where it disappeared
    shared: Floats


def marked(count: int, clusters: Ints) -> Bools:
    """Whether each of `count` clusters is among these. A last entry takes the index -1."""
    marks = np.zeros(count + 1, np.bool_)
    marks[clusters] = True
    return marks


class Transitions:
    """The rules, on the cells of an overlap table that are large enough to matter."""

    def __init__(self, old: Snapshot, new: Snapshot, table: Overlap, rules: Rules) -> None:
        self._old_sizes, self._table, self._rules = old.sizes, table, rules
        # By new cluster: the members that account for it.
        self._needed = np.maximum(least_support(new.sizes), _TOKEN_SHARE * table.new_common)
        share = table.share
        # The threshold is a half or more, so an old cluster has one match at most.
        self._matches = (share > rules.threshold) & supports(table.shared, old.sizes[table.old])
        self._pieces = (share >= rules.split_threshold) & (table.shared >= self._needed[table.new])

    def links(self) -> Links:
        same = self._table.same_place
        links = self._apply(same)
        if not len(ended := links.old[links.change >= MERGED]):
            return links
        # One that would end just as another would begin next to it has moved, and its members have passed through.
        near = self._table.near_place
        moved = marked(len(same), ended)[:-1] & (near >= 0) & ~marked(len(self._needed), links.new)[near]
        return self._apply(np.where(moved, near, same)) if moved.any() else links

    def given_heirs(self, heirs: Ints) -> Links:
        """The links where it is known which new cluster has each old one's id, or -1. No other can have survived."""
        free, links = self._apply(np.full(len(heirs), -1)), self._apply(heirs)
        merged_into = np.full(len(heirs), -1)
        merged_into[free.old[free.change == MERGED]] = free.new[free.change == MERGED]
        joined = marked(len(self._needed), links.new[links.change == MERGED])
        merges = (heirs[links.old] != links.new) | (joined[links.new] & (merged_into[links.old] == links.new))
        return links._replace(change=np.where((links.change == SURVIVED) & merges, MERGED, links.change))

    def _apply(self, same: Ints) -> Links:
        """`same` has for each old cluster the new one that it is whatever its members did, or -1."""
        table, count = self._table, len(self._needed)
        free = self._matches & (same < 0)[table.old]
        parts = self._parts(same, free)
        split = marked(len(same), table.old[parts])[:-1]
        goals = np.where(split, -1, same)
        taken = marked(count, np.concatenate((goals, table.new[parts])))
        change = np.where(goals < 0, DISAPPEARED, SURVIVED)
        if len(cells := (free & ~split[table.old]).nonzero()[0]):
            xs, ys, shared = table.old[cells], table.new[cells], table.shared[cells]
            total, held = np.bincount(ys, shared)[ys], taken[ys]
            arrives = held | (total >= self._needed[ys])
            alone = ~held & (total - shared < self._rules.split_threshold * total)
            goals[xs[arrives]], change[xs[arrives]] = ys[arrives], np.where(alone, SURVIVED, MERGED)[arrives]
        old = np.arange(len(same))
        if len(parts):
            change = np.append(change[~split], np.full(len(parts), SPLIT))
            old, goals = np.append(old[~split], table.old[parts]), np.append(goals[~split], table.new[parts])
        return Links(change, old, goals, table.shared_by(old, goals))

    def _parts(self, same: Ints, free: Bools) -> Ints:
        """The cells that are parts of a split. `free` are the matches of the clusters without a `same`."""
        table, cells = self._table, self._pieces.nonzero()[0]
        xs = table.old[cells]
        if not (xs[1:] == xs[:-1]).any():
            return cells[:0]
        ys, shared, count = table.new[cells], table.shared[cells], len(self._needed)
        rivals = np.bincount(table.new[free], table.shared[free], count)[ys] - shared * free[cells]
        own = (~marked(count, same)[ys] | (same[xs] == ys)) & (rivals < self._needed[ys])
        total = np.bincount(xs, shared * own)[xs]
        enough = (total > self._rules.threshold * table.old_common[xs]) & supports(total, self._old_sizes[xs])
        return cells[own & enough & (np.bincount(xs, own)[xs] > 1)]
