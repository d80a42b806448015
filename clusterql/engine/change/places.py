"""Where clusters stand in feature space."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.labels import relabel

if TYPE_CHECKING:
    from clusterql.engine.features import Coding, Features

# How far a centre may move, as a share of the gap to the next centre of its own version.
_SAME_GAPS = 1 / 3
# By what factor its radius may change.
_SAME_SPREAD = 1.5
_NEAR_SPREAD = 2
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

        counts = np.bincount(clusters + 1, minlength=count + 1)[1:]
        return cls(features.coding, counts, *moments(features.points, clusters, counts), features, clusters)

    @property
    def radii(self) -> Floats:
        """The root mean square distance of each cluster's rows from its centre."""
        return np.sqrt(self.variances.sum(axis=1))

    @property
    def freedom(self) -> Floats:
        """How many dimensions each cluster really spreads over."""
        shares = self.variances / np.maximum(self.variances.sum(axis=1, keepdims=True), 1e-300)
        return 1 / np.clip((shares**2).sum(axis=1), 1 / shares.shape[1], 1)

    @property
    def rounding(self) -> float:
        return _TINY * float(np.abs(self.centres).max(initial=0))

    def only(self, kept: Bools) -> "Places":
        clusters = relabel(self.clusters, np.where(kept, np.cumsum(kept) - 1, -1))
        rows = clusters >= 0
        features = replace(self.features, points=self.features.points[rows], rows=self.features.rows[rows])
        return Places(
            self.coding, self.counts[kept], self.centres[kept], self.variances[kept], features, clusters[rows]
        )

    def points(self, rows: Ints | slice = slice(None)) -> Floats:
        own = self.features.coding
        points = self.features.points[rows]
        return points if own is self.coding else self.coding.encode(own.decode(points))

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
                moved = replace(self, coding=coding, centres=centres, variances=self.variances * factor**2)
            reach = np.abs(moved.centres) + np.sqrt(moved.variances)
        return moved if (reach[self.counts > 0] <= SQUARABLE).all() else None

    def nearest(self, points: Floats, rank: int = 1) -> tuple[Floats, Ints]:
        """The distance to the `rank`th nearest centre, and its cluster; infinity and -1 where there is none."""
        placed = np.flatnonzero(self.counts)
        if len(placed) < rank:
            return np.full(len(points), np.inf), np.full(len(points), -1)
        if len(placed) * points.size < 1 << 20:  # too little work to be worth importing SciPy
            squares = ((points[:, None, :] - self.centres[placed]) ** 2).sum(axis=2)
            found = np.argsort(squares, axis=1, kind="stable")[:, rank - 1]
            return np.sqrt(squares[np.arange(len(points)), found]), placed[found]
        from scipy.spatial import KDTree

        distances, found = KDTree(self.centres[placed]).query(points, [rank])
        return distances[:, 0], np.append(placed, -1)[found[:, 0]]  # the tree finds none where distances overflow

    def assign(self, points: Floats) -> Ints:
        """The nearest cluster of each point, or -1 for a point beyond its reach."""
        distances, clusters = self.nearest(points)
        # In many dimensions rows lie in a thin shell about their centre, so the reach is little more than the radius.
        reach = self.radii * (1 + np.sqrt(2 / self.freedom)) + self.rounding
        return np.where(distances <= np.append(reach, -1)[clusters], clusters, -1)


def in_same_place(old: Places, new: Places) -> tuple[dict[int, int], dict[int, int]]:
    """For old clusters, the new one of a like spread that stands in their place; and the one that stands near it.

    Both are in the same units. Near clusters are each other's nearest, and their spheres overlap.
    """
    distances, partners = new.nearest(old.centres)
    here = np.flatnonzero((old.counts > 0) & (partners >= 0))
    distances, there = distances[here], partners[here]
    gaps = np.minimum(old.nearest(old.centres[here], 2)[0], new.nearest(new.centres[there], 2)[0])
    before, after = old.radii[here] + old.rounding, new.radii[there] + old.rounding
    wider, narrower = np.maximum(before, after), np.minimum(before, after)
    same = (wider <= _SAME_SPREAD * narrower) & (distances <= before) & (distances < _SAME_GAPS * gaps)
    thinning = np.sqrt(3 / np.maximum(old.freedom[here], 3))  # in many dimensions all spheres overlap
    near = (wider <= _NEAR_SPREAD * narrower) & (distances <= (before + after) * thinning)
    near &= old.nearest(new.centres[there])[1] == here
    return _pairs(here[same], there[same]), _pairs(here[near], there[near])


def _pairs(first: Ints, second: Ints) -> dict[int, int]:
    return dict(zip(first.tolist(), second.tolist(), strict=True))
