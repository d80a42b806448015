"""The evidence that ties the clusters of one version to those of another: their members, places or terms."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.change.places import Places, in_same_place
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.terms import ties
from clusterql.engine.labels import pair_counts


def least_support(size: Ints | int) -> Floats:
    """The fewest members that are more than a token share of `size`: a fifth of it or, if large, its square root."""
    return np.minimum(size / 5, np.sqrt(size))


def supports(shared: Floats | Ints | int, size: Ints | int) -> Bools:
    return (shared >= least_support(size)) & (shared > 0)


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
    same_place: Ints  # by old cluster: a new one, or -1
    near_place: Ints

    @property
    def share(self) -> Floats:
        """Of each cell, in its old cluster."""
        return self.shared / self.old_common[self.old]

    def shared_by(self, old: Ints, new: Ints) -> Floats:
        """Of these pairs, in which a new cluster may be -1."""
        if not len(self.shared):
            return np.zeros(len(old))
        width = len(self.new_common) + 1
        cells, wanted = self.old * width + self.new, old * width + new
        found = cells[:-1].searchsorted(wanted)
        return self.shared[found] * (cells[found] == wanted)

    def share_of(self, old: Ints, shared: Floats) -> Floats:
        return shared / np.maximum(self.old_common[old], 1e-300)

    def members(self, shared: Floats) -> Floats:
        """Nearness is not membership."""
        return shared * (not self.by_place)


def overlap(old: Snapshot, new: Snapshot, places: tuple[Places, Places] | None) -> Overlap:
    """`places` are those of both versions, in the same units."""
    none = np.full(len(old), -1)
    if old.terms and new.terms:
        shares, heirs = ties(old.terms, new.terms, new.sizes)
        same = np.array([heirs.get(x, -1) for x in range(len(old))])
        xs, ys = np.array(sorted(shares), np.int64).reshape(-1, 2).T
        held = old.sizes[xs] * np.array([shares[cell] for cell in sorted(shares)])
        return Overlap(xs, ys, held, old.sizes * 1.0, np.bincount(ys, held, len(new)) * 1.0, True, same, none)
    before: Ints
    after: Ints
    before, after = old.in_common(new)
    by_place = places is not None and not supports(len(before), min(len(old.keys), len(new.keys)))
    if places and by_place:
        # As in MEC (Oliveira and Gama 2012), nearness stands in for membership.
        probes = places[0].probes()
        before, after = places[0].clusters[probes], places[1].assign(places[0].points(probes))
    rows, columns, counts = pair_counts(before + 1, after + 1, len(new) + 1)
    shared = counts.astype(np.float64)
    if by_place:
        shared *= (old.sizes / np.maximum(np.bincount(before, minlength=len(old)), 1))[rows - 1]
    old_common = np.bincount(rows, shared, len(old) + 1)[1:].astype(np.float64, copy=False)
    new_common = np.bincount(columns, shared, len(new) + 1)[1:].astype(np.float64, copy=False)
    cells = (rows > 0) & (columns > 0)
    same, near = in_same_place(*places) if places else (none, none)
    return Overlap(rows[cells] - 1, columns[cells] - 1, shared[cells], old_common, new_common, by_place, same, near)
