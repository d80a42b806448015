"""The evidence that ties the clusters of one version to those of another: their members, places or terms."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.change.places import Places, in_same_place
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.terms import ties
from clusterql.engine.labels import argsort, pair_counts

_PROBES = 256  # rows of each cluster that stand for it when versions share no keys


def supports(shared: Floats | Ints | float, size: Ints | int) -> np.ndarray:
    """Whether `shared` members are more than a token share of `size`: a fifth of it or, if large, its square root."""
    return np.asarray((shared > 0) & (shared >= np.minimum(size / 5, np.sqrt(size))))


@dataclass(frozen=True)
class Overlap:
    """A sparse table, with a cell for each pair of an old and a new cluster that have something in common.

    Cells are sorted by old cluster, then by new.
    """

    old: Ints
    new: Ints
    shared: Floats  # members; or, with `by_place`, the old rows that lie in the new cluster's region
    old_common: Floats  # by old cluster: its members that are in both versions
    new_common: Floats
    by_place: bool
    same_place: dict[int, int]
    near_place: dict[int, int]

    @property
    def share(self) -> Floats:
        """Of each cell, in its old cluster."""
        return self.shared / self.old_common[self.old]

    def shared_by(self, old: int, new: int) -> float:
        start, stop = self.old.searchsorted([old, old + 1])
        cell = start + self.new[start:stop].searchsorted(new)
        return float(self.shared[cell]) if cell < stop and self.new[cell] == new else 0.0


def overlap(old: Snapshot, new: Snapshot, places: tuple[Places, Places] | None) -> Overlap:
    """`places` are those of both versions, in the same units."""
    if old.terms and new.terms:
        shares, same = ties(old.terms, new.terms, new.sizes)
        xs, ys = np.array(sorted(shares), np.int64).reshape(-1, 2).T
        held = old.sizes[xs] * np.array([shares[cell] for cell in sorted(shares)])
        return Overlap(xs, ys, held, old.sizes * 1.0, np.bincount(ys, held, len(new)) * 1.0, True, same, {})
    before: Ints
    after: Ints
    before, after = old.in_common(new)
    weights = np.ones(len(old) + 1)
    by_place = places is not None and not supports(len(before), min(len(old.keys), len(new.keys)))
    if places and by_place:
        # As in MEC (Oliveira and Gama 2012), nearness stands in for membership.
        probes = _spread_sample(places[0].clusters, places[0].counts)
        before, after = places[0].clusters[probes], places[1].assign(places[0].points(probes))
        weights[1:] = old.sizes / np.maximum(np.bincount(before, minlength=len(old)), 1)
    rows, columns, counts = pair_counts(before + 1, after + 1, len(new) + 1)
    shared = counts * weights[rows]
    old_common = np.bincount(rows, shared, len(old) + 1)[1:].astype(np.float64)
    new_common = np.bincount(columns, shared, len(new) + 1)[1:].astype(np.float64)
    cells = (rows > 0) & (columns > 0)
    same, near = in_same_place(*places) if places else ({}, {})
    return Overlap(rows[cells] - 1, columns[cells] - 1, shared[cells], old_common, new_common, by_place, same, near)


def _spread_sample(clusters: Ints, counts: Ints) -> Ints:
    """Up to _PROBES rows of each cluster, evenly spaced."""
    order = argsort(clusters)[len(clusters) - counts.sum() :]
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return order[ranks % np.repeat(-(-counts // _PROBES), counts) == 0]
