"""Compares versions by which items are together.

The distance is one minus the cosine between two versions' tables of co-membership, in which each item has the same
weight. It is taken on a sample of pairs, and of those on the ones that both versions hold.
"""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.change.drift_trail import SIGNIFICANT, Trail, lower_quantile, quantile
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.labels import pair_counts, positions, relabel

_LEAST = 0.02
_LEAST_WHILE_SHORT = 0.15  # up to three versions say nothing of how much labels wobble
_PAIRS, _PAIRS_PER_ITEM = 20_000, 8  # in all: whichever is fewer
_FEWEST_PAIRS = 20
_TURNOVER = 0.1  # of keys, from which on the clusters' shares are compared too
_BLENDED = 0.15
_MOST_UNREST = 0.2
_STRAY = 2  # over the number of items: the distance that one misplaced item makes
_MARK = 128  # numbers in a line of descent's random mark


class ByMembers:
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def trail(self) -> Trail:
        distances = self._distances()
        if len(distances) <= 3:
            return Trail.of(distances, np.zeros_like(distances), _LEAST_WHILE_SHORT)
        stray = _STRAY / float(quantile(np.array([snapshot.sizes.sum() for snapshot in self._snapshots]), 0.5))
        quirks = self._quirks(distances, stray)
        distances -= quirks[:, None] + quirks
        np.fill_diagonal(distances, 0)
        unrest = float(quantile(quirks, 0.9) - quirks.min())
        # What all versions share of a quirk is known well. The doubt lies in the count of strays and in the excess.
        level = quirks + quirks.mean()
        doubt = level / 4 + np.sqrt(level * stray / 2) + level - 2 * quirks.min()
        return Trail.of(distances, np.diag(doubt) / 2 / SIGNIFICANT, _LEAST + min(unrest / 2 + stray, _MOST_UNREST))

    def coexist(self, before: range, after: range) -> bool:
        """Whether the versions between have extra clusters, and each is a piece of an old or of a new one."""
        # The versions next to a passage may hold a little of the other structure already.
        old, new = (min((self._snapshots[at] for at in end), key=_effective) for end in (before[-2:], after[:2]))
        margin = (after.start - before.stop) // 4
        middle = self._snapshots[before.stop + margin : after.start - margin]
        middle = middle[:: -(-len(middle) // 8)]
        crowded = max(map(_effective, middle)) > 1.05 * max(_effective(old), _effective(new))
        if not crowded and max(map(_sizeable, middle)) <= min(_sizeable(old), _sizeable(new)):
            return False
        blended = np.mean([_blend(snapshot, old, new) for snapshot in middle])
        beside = [(old, at) for at in (*before[-2:], before.stop)] + [(new, at) for at in (*after[:2], after.start - 1)]
        wobble = min(_blend(self._snapshots[at], end) for end, at in beside if self._snapshots[at] is not end)
        return bool(blended - wobble <= _BLENDED * max(_blend(old, new), _blend(new, old), _LEAST))

    def has_more_clusters(self, version: int, other: int) -> bool:
        return _sizeable(self._snapshots[version]) > _sizeable(self._snapshots[other])

    def _distances(self) -> Floats:
        generator = np.random.default_rng(0)
        each = _PAIRS // len(self._snapshots)
        drawn = [_draw_pairs(snapshot, each, generator) for snapshot in self._snapshots]
        pairs = np.hstack(drawn)
        found = [_look_up(snapshot, pairs) for snapshot in self._snapshots]
        present, together = (np.array(part, np.float32) for part in zip(*found, strict=True))
        held = present.min(axis=1)
        # `together` is a pair's chance to be drawn from a version, so this undoes the bias of the sample.
        together /= np.maximum(np.array([part.shape[1] for part in drawn], np.float32) @ together, 1e-30)
        roots = np.sqrt(together)
        mass = (together @ held.T).astype(np.float64)
        distances = 1 - roots @ roots.T / np.maximum(np.sqrt(mass * mass.T), 1e-30)
        shared = (together > 0).astype(np.float32) @ held.T
        distances[np.minimum(shared, shared.T) < np.minimum(_FEWEST_PAIRS, np.diagonal(shared).min() / 2 + 1)] = 0
        common = present[:, 0] @ present[:, 0].T
        turnover = 1 - common / np.maximum(np.maximum.outer(np.diagonal(common), np.diagonal(common)), 1)
        if turnover.max() > _TURNOVER:
            distances += (1 - distances) * np.clip(self._share_distances(), 0, turnover)
        np.fill_diagonal(distances, 0)
        return distances

    def _quirks(self, distances: Floats, stray: float) -> Floats:
        """The distance that each version has from both its neighbours: stray labels, or a chance split or merge."""
        steps, leaps = np.diagonal(distances, 1), np.diagonal(distances, 2)
        quirks = np.maximum(steps[:-1] + steps[1:] - leaps, 0) / 2
        usual = lower_quantile(quirks, 0.25)
        common = lower_quantile(quirks, 0.75 if len(quirks) > 8 else 0.5)
        # A version that stands out from the others' scatter, and is reshuffled, is a structure of its own.
        odd = 1.2 * common + 1.5 * (common - usual + stray) + _LEAST / 2
        for version in np.flatnonzero(quirks > odd).tolist():
            if all(self._reshuffled(step, quirks[version], usual) for step in (version, version + 1)):
                quirks[version] = common
        # The first and the last version have one neighbour, and may be as odd as any other was.
        ends = np.array([steps[0] + leaps[0] - steps[1], steps[-1] + leaps[-1] - steps[-2]]) / 2
        ends = np.minimum(ends, steps[[0, -1]])
        odd = 1.15 * quirks.max() + 0.7 * (quirks.max() - usual)
        for end, version in enumerate((0, len(steps) - 1)):
            if ends[end] > odd and self._reshuffled(version, ends[end], usual):
                ends[end] = common
        return np.maximum(np.concatenate([ends[:1], quirks, ends[1:]]), usual)

    def _reshuffled(self, version: int, quirk: float, usual: float) -> bool:
        """Whether the step after `version` is more than a split or a merge, in which one side nests in the other."""
        one, other = self._snapshots[version : version + 2]
        return bool(min(_blend(one, other), _blend(other, one)) - 2 * usual > 0.4 * (quirk - usual))

    def _share_distances(self) -> Floats:
        """Keys that come and go say nothing in pairs, but they make lines of descent wax and wane.

        A cluster of new keys founds a line and gets a random mark. Others inherit the mean mark of their members.
        """
        from scipy.sparse import csr_array

        generator = np.random.default_rng(0)
        old, marks, totals = Snapshot.empty(), np.empty((0, _MARK), np.float32), []
        founded = np.empty(0)  # by cluster: the share of its descent that began after the first version
        for new in self._snapshots:
            runtime.checkpoint("following clusters")
            here, there = new.in_common(old)
            both = (here >= 0) & (there >= 0)
            heirs, donors, shared = pair_counts(here[both], there[both], max(len(old), 1))
            largest = np.zeros(len(new), np.int64)
            np.maximum.at(largest, heirs, shared)
            shared = np.where(shared >= largest[heirs] / 10, shared, 0)
            inherited = np.bincount(heirs, shared, len(new))
            weights = (shared / inherited[heirs]).astype(np.float32)
            descent = csr_array((weights, (heirs, donors)), (len(new), len(old)))
            marks, founded = descent @ marks, descent @ founded
            # The first few newcomers are often put in an old cluster, and only later stand apart.
            late = 1 - np.bincount(new.in_common(self._snapshots[0])[0] + 1, minlength=len(new) + 1)[1:] / new.sizes
            apart = (late > np.average(late, weights=new.sizes) + 0.45) & (founded < 0.5)
            founders = (inherited < new.sizes / 5) | apart
            founded[founders] = len(old) > 0
            marks[founders] = generator.standard_normal((founders.sum(), _MARK), np.float32)
            totals.append(new.sizes @ marks / new.sizes.sum())
            old = new
        products = np.array(totals) @ np.array(totals).T
        products /= np.diagonal(products).max()
        # Items that fall into clusters at random move the shares too.
        chance = np.array([len(s) / s.sizes.sum() for s in self._snapshots])
        return (np.diagonal(products)[:, None] + np.diagonal(products)) / 2 - products - 2 * (chance[:, None] + chance)


def _draw_pairs(snapshot: Snapshot, count: int, generator: np.random.Generator) -> Ints:
    """The keys of random items, and of a random other member of each one's cluster. An item alone stands twice."""
    order = np.argsort(snapshot.members, kind="stable")[len(snapshot.keys) - snapshot.sizes.sum() :]
    if not len(order):
        return np.empty((2, 0), np.int64)
    count = min(count, _PAIRS_PER_ITEM * len(order))
    first = ((np.arange(count) + generator.random()) * len(order) / count).astype(np.int64)
    clusters = snapshot.members[order[first]]
    starts, sizes = (np.cumsum(snapshot.sizes) - snapshot.sizes)[clusters], snapshot.sizes[clusters]
    second = starts + (first - starts + generator.integers(1, np.maximum(sizes, 2))) % sizes
    return snapshot.keys[order[np.array([first, second])]]


def _look_up(snapshot: Snapshot, pairs: Ints) -> tuple[np.ndarray, Floats]:
    """Whether the version holds each key of each pair, and the chance that `_draw_pairs` gives that pair."""
    runtime.checkpoint("measuring drift")
    rows = positions(snapshot.keys, pairs.ravel()).reshape(pairs.shape)
    first, second = relabel(rows, snapshot.members)
    sizes = relabel(first, snapshot.sizes)
    together = (first >= 0) & (first == second) & ((pairs[0] != pairs[1]) | (sizes == 1))
    return rows >= 0, together / np.maximum(sizes - 1, 1) / max(snapshot.sizes.sum(), 1)


def _effective(snapshot: Snapshot) -> float:
    """How many equal clusters would be as varied as these."""
    return float(snapshot.sizes.sum() ** 2 / (snapshot.sizes @ snapshot.sizes))


def _sizeable(snapshot: Snapshot) -> int:
    return int((snapshot.sizes > snapshot.sizes.sum() / _effective(snapshot) / 10).sum())


def _blend(snapshot: Snapshot, *ends: Snapshot) -> float:
    """The chance that two members of a cluster are apart in the end that suits the cluster best."""
    apart = np.ones(len(snapshot))
    for end in ends:
        here, there = snapshot.in_common(end)
        clusters, _, counts = pair_counts(here[here >= 0], there[here >= 0] + 1, len(end) + 1)
        sizes, squares = (np.bincount(clusters, counts**power, len(snapshot)) for power in (1.0, 2.0))
        apart = np.minimum(apart, (sizes**2 - squares) / np.maximum(sizes**2, 1))
    return float(apart @ snapshot.sizes / max(snapshot.sizes.sum(), 1))
