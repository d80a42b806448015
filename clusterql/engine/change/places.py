"""Where clusters stand in feature space."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.labels import argsort, relabel

if TYPE_CHECKING:
    from clusterql.engine.features import Coding, Features

# How far a centre may move, as a share of the gap to the next centre of its own version.
_SAME_GAPS = 1 / 3
# By what factor its radius may change.
_SAME_SPREAD = 1.5
_NEAR_SPREAD = 2
_PROBES = 256  # rows of each cluster that stand for it when versions share no keys
SQUARABLE = 1e100  # sums of squares stay finite
_TINY = 1e-9  # relative to the data's extent: what rounding may add to a radius of zero


@dataclass(frozen=True)
class Places:
    """Clusters in the units of `coding`. One with no complete row has a count of 0 and no place."""

    coding: "Coding"
    counts: Ints
    centres: Floats  # (clusters, dimensions)
    variances: Floats  # (clusters, dimensions)
    features: "Features"  # the rows, in their own coding
    clusters: Ints  # of each of those rows

    @classmethod
    def of(cls, features: "Features", clusters: Ints, count: int) -> "Places":
        from clusterql.engine.change.moments import moments

        return cls(features.coding, *moments(features.points, clusters, count), features, clusters)

    @cached_property
    def radii(self) -> Floats:
        """The root mean square distance of each cluster's rows from its centre."""
        return np.sqrt(self.variances.sum(axis=1))

    @cached_property
    def freedom(self) -> Floats:
        """How many dimensions each cluster really spreads over."""
        shares = self.variances / np.maximum(self.variances.sum(axis=1, keepdims=True), 1e-300)
        return 1 / np.maximum((shares**2).sum(axis=1), 1 / shares.shape[1])

    @cached_property
    def gaps(self) -> Floats:
        """From each centre to the next."""
        return self.nearest(self.centres, 2)[0]

    @cached_property
    def rounding(self) -> float:
        return _TINY * float(np.abs(self.centres).max(initial=0))

    def only(self, kept: Bools) -> "Places":
        clusters = relabel(self.clusters, np.where(kept, np.cumsum(kept) - 1, -1))
        rows = clusters >= 0
        features = replace(self.features, points=self.features.points[rows], rows=self.features.rows[rows])
        return Places(
            self.coding, self.counts[kept], self.centres[kept], self.variances[kept], features, clusters[rows]
        )

    def repeated(self, rows: Ints) -> "Places":
        """Of these rows, each of which counts as often as it is named."""
        features = replace(self.features, points=self.points(rows), rows=self.features.rows[rows], coding=self.coding)
        return Places.of(features, self.clusters[rows], len(self.counts))

    def points(self, rows: Ints | slice = slice(None)) -> Floats:
        own = self.features.coding
        points = self.features.points[rows]
        return points if own is self.coding else self.coding.encode(own.decode(points))

    def probes(self) -> Ints:
        """Up to _PROBES rows of each cluster, evenly spaced along a line through it."""
        from clusterql.engine.ordering import canonical_order, extent_of

        points, counts = self.features.points, self.counts
        if counts.max(initial=0) <= _PROBES or (extent := extent_of(points)) is None:
            return np.flatnonzero(self.clusters >= 0)
        order = canonical_order(points, extent, None)
        order = order[argsort(self.clusters[order])[len(order) - counts.sum() :]]
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        return order[ranks % np.repeat(-(-counts // _PROBES), counts) == 0]

    def recoded(self, coding: "Coding") -> "Places | None":
        """The same places in other units, or None if those are of other features, or too far off to square."""
        if coding.names != self.coding.names:
            return None
        with np.errstate(all="ignore"):
            if coding.transforms != self.coding.transforms:
                features = replace(self.features, points=replace(self, coding=coding).points(), coding=coding)
                moved = Places.of(features, self.clusters, len(self.counts))
            else:
                factor = self.coding.scale / coding.scale
                centres = self.centres * factor + (self.coding.center - coding.center) / coding.scale
                moved = Places(coding, self.counts, centres, self.variances * factor**2, self.features, self.clusters)
            reach = np.abs(moved.centres) + np.sqrt(moved.variances)
        return moved if (reach[self.counts > 0] <= SQUARABLE).all() else None

    def nearest(self, points: Floats, rank: int = 1) -> tuple[Floats, Ints]:
        """The distance to the nearest centre or to the second nearest, and the nearest cluster; or infinity and -1."""
        from clusterql.engine.change.moments import scan

        points = np.ascontiguousarray(points, np.float64)
        if len(self.counts) * points.size < 1 << 20 or not self.counts.any():  # not worth importing SciPy
            distances, clusters = np.empty(len(points)), np.empty(len(points), np.int64)
            scan(points, self.centres, self.counts, rank, distances, clusters)
            return distances, clusters
        distances, found = self._tree.query(points, [1, 2][:rank])
        # The tree finds none where distances overflow.
        return distances[:, -1], np.append(np.flatnonzero(self.counts), -1)[found[:, 0]]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.centres[self.counts > 0], balanced_tree=False)

    def assign(self, points: Floats) -> Ints:
        """The nearest cluster of each point, or -1 for a point beyond its reach."""
        distances, clusters = self.nearest(points)
        # In many dimensions rows lie in a thin shell about their centre, so the reach is little more than the radius.
        reach = self.radii * (1 + np.sqrt(2 / self.freedom)) + self.rounding
        return np.where(distances <= np.append(reach, -1)[clusters], clusters, -1)


def as_copies(weights: Floats, total: float) -> Ints:
    """Whole numbers in the proportions of `weights`, with this sum."""
    copies = np.rint(np.cumsum(weights * (total / weights.sum()))).astype(np.int64)
    copies[1:] = copies[1:] - copies[:-1]
    return copies


def in_same_place(old: Places, new: Places) -> tuple[Ints, Ints]:
    """For each old cluster, the new one of a like spread that stands in its place; and the one near it; or -1.

    Both are in the same units. Near clusters are each other's nearest, and their spheres overlap.
    """
    distances, there = new.nearest(old.centres)
    if not len(new.counts):
        return there, there
    there[old.counts == 0] = -1
    before, after = old.radii + old.rounding, new.radii[there] + old.rounding
    wider, narrower = np.maximum(before, after), np.minimum(before, after)
    same = (wider <= _SAME_SPREAD * narrower) & (distances <= before)
    if len(here := same.nonzero()[0]):
        gaps = np.minimum(old.nearest(old.centres[here], 2)[0], new.gaps[there[here]])
        same[here] = distances[here] < _SAME_GAPS * gaps
    thinning = np.sqrt(3 / np.maximum(old.freedom, 3))  # in many dimensions all spheres overlap
    near = (wider <= _NEAR_SPREAD * narrower) & (distances <= (before + after) * thinning)
    here = near.nonzero()[0]
    near[here] = old.nearest(new.centres[there[here]])[1] == here
    return np.where(same, there, -1), np.where(near, there, -1)
