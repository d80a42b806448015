"""A trained self-organizing map, and where rows land on it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.vectors.centroids import Nearest
from clusterql.engine.vectors.nearest import nearest

_USUAL = 0.99  # the share of the fit's rows whose distances count as usual


@dataclass(frozen=True)
class Map:
    centroids: Floats  # (units, d)
    positions: Floats  # (units, 2): x and y, from 0
    neighbour_distance: Floats  # the U-matrix: the mean distance to the units left, right, above and below
    reach: Floats  # a row that lies farther from its unit is off the map
    sizes: Floats  # the rows of the fit that each unit won
    radius: Floats  # the fit's last, the same for all units

    keeps_empty: ClassVar[bool] = True  # a unit that won no row is still part of the map

    def places(self, units: Ints) -> tuple[Ints, Ints]:
        x, y = self.positions.T.astype(np.int32)
        return x[units], y[units]


@dataclass(frozen=True)
class Placed(Nearest):
    x: Ints
    y: Ints


def predict(model: Map, points: Floats) -> Placed:
    labels, distance = nearest(points, model.centroids)
    return Placed(labels, distance, *model.places(labels))


def on_map(grid: Floats, radius: float, won: Nearest, first: Ints) -> Map:
    """The units of a (height, width, d) grid, beginning with `first`. `won` is of the rows that it was fitted on."""
    height, width, columns = grid.shape
    order = np.concatenate([first, np.delete(np.arange(height * width), first)])
    gaps, usual = _u_matrix(grid).ravel()[order], np.quantile(won.distance, _USUAL)
    positions = np.column_stack([order % width, order // width]).astype(np.float64)
    reach, sizes = usual + np.maximum(usual / 2, gaps), np.bincount(won.labels, minlength=len(order))[order] * 1.0
    return Map(grid.reshape(-1, columns)[order], positions, gaps, reach, sizes, np.full(len(order), float(radius)))


def _u_matrix(grid: Floats) -> Floats:
    total, count = np.zeros((2, *grid.shape[:2]))
    for units, sums, counts in ((grid, total, count), (grid.swapaxes(0, 1), total.T, count.T)):
        gaps = np.linalg.norm(units[1:] - units[:-1], axis=2)
        for side in (slice(1, None), slice(-1)):
            sums[side] += gaps
            counts[side] += 1
    return total / np.maximum(count, 1)
