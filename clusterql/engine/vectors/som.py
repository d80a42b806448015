"""The self-organizing map: a grid of units, in which neighbours stand for like rows.

This is the batch map (Kohonen 2013, "Essentials of the self-organizing map"). The grid starts flat in the plane of the
first two principal components. In each round every unit moves to the mean of the rows that it and its neighbours won,
weighted by a Gaussian on the grid, whose radius shrinks.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.labels import pair_counts
from clusterql.engine.vectors.centroids import Nearest, checked_labels
from clusterql.engine.vectors.kmeans import MAX_WORK
from clusterql.engine.vectors.nearest import as_points, nearest, reassign
from clusterql.engine.vectors.pca import pca
from clusterql.engine.vectors.seeding import sample
from clusterql.engine.vectors.som_model import Map, Placed, on_map
from clusterql.engine.vectors.tally import Tally
from clusterql.errors import InputError

MAX_UNITS = 4096
RADIUS = 0.7
_MOST_UNITS_UNASKED = 900
_ORDERING_ROUNDS, _TUNING_ROUNDS = 30, 10
_ORDERING_ROWS, _TUNING_ROWS = 32, 256  # for each unit
_LEAST_SAMPLE = 4096


@dataclass(frozen=True)
class Som(Placed):
    model: Map  # the units that won a row come first, so that labels have no gaps
    trace: Floats  # the distortion for each row, after each round at the final radius


def som(
    points: Floats,
    width: int | None = None,
    height: int | None = None,
    *,
    radius: float = RADIUS,
    seed: int = 0,
    start: Labels | None = None,
) -> Som:
    """Map finite (n, d) points. `radius` is the last one, in steps of the grid. `seed` samples a large input.

    `start` plays no part: labels do not say where on the grid their clusters lay, and a guess gives a twisted map.
    """
    points = as_points(points)
    grid, trace = _train(points, width, height, radius, seed)
    labels, distance = nearest(points, _flat(grid))
    won = np.bincount(labels, minlength=len(_flat(grid))) > 0
    model = on_map(grid, radius, Nearest(labels, distance), np.flatnonzero(won))
    labels = (np.cumsum(won, dtype=np.int32) - 1)[labels]
    return Som(labels, distance, *model.places(labels), model, trace)


def from_labels(
    points: Floats,
    labels: Labels,
    width: int | None = None,
    height: int | None = None,
    radius: float = RADIUS,
    seed: int = 0,
) -> Map:
    """The map that gave these labels, or else one with their clusters' means where they fit best."""
    points, labels = as_points(points), checked_labels(labels, len(points))
    grid = _train(points, width, height, radius, seed)[0]
    if labels.max() >= len(_flat(grid)):
        raise InputError(
            f"the labels have {labels.max() + 1:,} clusters, and the map has {len(_flat(grid)):,} units. "
            "Give the width and height that they were made with"
        )
    found, distance = nearest(points, _flat(grid))
    if (units := _same_units(labels, found)) is None:
        clusters = _tally(points, labels, labels.max() + 1)
        units = _lay_out(clusters, grid)
        _flat(grid)[units] = clusters.means
        found, distance = nearest(points, _flat(grid))
    return on_map(grid, radius, Nearest(found, distance), units)


def _train(points: Floats, width: int | None, height: int | None, radius: float, seed: int) -> tuple[Floats, Floats]:
    """The units as (height, width, d), and the trace."""
    random = np.random.default_rng(seed)
    mean, axes = _plane(sample(points, _LEAST_SAMPLE, random))
    width, height = _size(len(points), axes, width, height)
    _check(points, width, height)
    along, across = axes if width >= height else axes[::-1]
    grid = mean + _spaced(width)[None, :, None] * along + _spaced(height)[:, None, None] * across
    ordering, tuning = (
        sample(points, max(_LEAST_SAMPLE, rows * width * height), random) for rows in (_ORDERING_ROWS, _TUNING_ROWS)
    )
    ratio = max(1, width / 4 / radius, height / 4 / radius) ** (1 / (_ORDERING_ROUNDS - 1))
    ordered = _rounds(ordering, grid, [radius * ratio**left for left in reversed(range(_ORDERING_ROUNDS))])[0]
    return _rounds(tuning, ordered, [radius] * _TUNING_ROUNDS)


def _plane(points: Floats) -> tuple[Floats, Floats]:
    """The mean, and the first two principal axes, each as long as the standard deviation along it."""
    mean = points.mean(axis=0, dtype=np.float64)
    if not np.abs(centred := points - mean).max() < 1e150:
        raise InputError("The squared distances overflow. Scale the columns, or remove values beyond 1e150.")
    scores = np.nan_to_num(pca(centred, 2))
    deviations = scores.std(axis=1, keepdims=True)
    return mean, np.einsum("an,nd->ad", scores / np.where(deviations > 0, deviations, 1), centred) / len(points)


def _size(rows: int, axes: Floats, width: int | None, height: int | None) -> tuple[int, int]:
    """About 5 sqrt(rows) units, with sides in the proportion of the axes, up to 2 to 1."""
    units = min(5 * math.sqrt(rows), rows / 2, _MOST_UNITS_UNASKED)
    if not (width or height):
        first, second = np.linalg.norm(axes, axis=1)
        height = max(1, round(math.sqrt(units * max(second / first, 0.5)))) if second > 1e-6 * first else 1
    width = width or max(1, round(units / (height or 1)))
    return width, height or max(1, round(units / width))


def _check(points: Floats, width: int, height: int) -> None:
    if width * height > MAX_UNITS:
        raise InputError(f"a map of {width:,} by {height:,} has over {MAX_UNITS:,} units. Lower width or height")
    rows = len(points) + _TUNING_ROUNDS * min(len(points), _TUNING_ROWS * width * height)
    if rows * width * height * (points.shape[1] + 6) > 10 * MAX_WORK:
        raise InputError(
            f"a map of {width:,} by {height:,} on {len(points):,} rows of {points.shape[1]:,} columns would take "
            "hours. Lower width or height, or fit on fewer rows with sample := ..."
        )


def _spaced(count: int) -> Floats:
    """The middles of equal steps across an even spread of variance 1."""
    return (2 * np.arange(count) + 1 - count) * math.sqrt(3) / count


def _flat(grid: Floats) -> Floats:
    return grid.reshape(-1, grid.shape[2])


def _tally(points: Floats, labels: Labels, count: int) -> Tally:
    return Tally(points, labels, np.zeros((count, points.shape[1])))


def _rounds(points: Floats, grid: Floats, radii: list[float]) -> tuple[Floats, Floats]:
    """The units after a round at each radius, or once they stand, and the distortion for each row after each round."""
    labels, count, trace = np.zeros(len(points), np.int32), len(_flat(grid)), []
    for radius, before in zip(radii, [None, *radii], strict=False):
        runtime.checkpoint("training the map")
        earlier = labels.copy()
        reassign(points, _flat(grid), np.zeros(count), labels, np.zeros(len(points)))
        if before is None or (labels != earlier).any():
            won = _tally(points, labels, count)
        elif before == radii[-1]:
            break
        grid, distortion = _move(grid, won, radius)
        trace.append(distortion)
    return grid, np.array(trace)


def _move(grid: Floats, won: Tally, radius: float) -> tuple[Floats, float]:
    """The units at their neighbourhoods' means, and the rows' weighted mean squared distance to those."""
    height, width, columns = grid.shape
    sums, turned = np.empty((height, width, columns + 2)), np.empty((width, height, columns + 2))
    moved, origin = grid.copy(), won.means[won.sizes.argmax()]  # about it sums keep their digits, and equal rows tie
    _gather(won.means, won.sizes, won.scatter, origin, _flat(sums))
    _blur(sums, float(radius), turned)
    _blur(turned, float(radius), sums)
    return moved, _place(_flat(sums), origin, _flat(moved))


@lean_kernel
def _gather(means: Floats, sizes: Floats, scatter: Floats, origin: Floats, sums: Floats) -> None:
    """For each unit, the sum of its rows' offsets, then their number, then the sum of their squares."""
    for unit in range(len(means)):
        sums[unit, -2], sums[unit, -1] = sizes[unit], scatter[unit]
        for column in range(len(origin)):
            offset = means[unit, column] - origin[column]
            sums[unit, column] = sizes[unit] * offset
            sums[unit, -1] += sizes[unit] * offset * offset


@lean_kernel
def _blur(sums: Floats, radius: float, turned: Floats) -> None:
    """By a Gaussian along the first axis, which becomes the second."""
    for to in range(len(sums)):
        for source in range(len(sums)):
            weight = math.exp(-0.5 * ((to - source) / radius) ** 2)
            for across in range(sums.shape[1]):
                for column in range(sums.shape[2]):
                    before = turned[across, to, column] if source else 0.0
                    turned[across, to, column] = before + weight * sums[source, across, column]


@lean_kernel
def _place(sums: Floats, origin: Floats, units: Floats) -> float:
    """Move each unit that any row pulls on, and return the distortion."""
    squares = total = 0.0
    for unit in range(len(units)):
        weight = sums[unit, -2]
        squares, total = squares + sums[unit, -1], total + weight
        for column in range(len(origin) if weight > 1e-100 else 0):
            offset = sums[unit, column] / weight
            units[unit, column] = origin[column] + offset
            squares -= weight * offset * offset
    return max(squares / total, 0.0)


def _same_units(earlier: Labels, labels: Labels) -> Ints | None:
    """The unit of each earlier cluster, if `labels` cut the rows that had one in the same way."""
    known = earlier >= 0
    clusters, units, _ = pair_counts(earlier[known], labels[known], int(labels.max()) + 1)
    return units if len(clusters) == earlier.max() + 1 == len(np.unique(units)) else None


def _lay_out(clusters: Tally, grid: Floats) -> Ints:
    """A unit of its own for each cluster, as near to its rows as can be."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    def costs(block: tuple[int, int]) -> Floats:
        return cdist(clusters.means[slice(*block)], _flat(grid), "sqeuclidean") * clusters.sizes[slice(*block), None]

    return linear_sum_assignment(np.vstack(runtime.parallel(costs, runtime.blocks(len(clusters.sizes), 64))))[1]
