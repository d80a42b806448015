"""The model of methods that put each point with its nearest centre, and what fits of centres have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Labels
from clusterql.engine.vectors.nearest import as_points, nearest
from clusterql.engine.vectors.tally import Tally
from clusterql.errors import InputError


class Labelled(Protocol):
    @property
    def labels(self) -> Labels: ...


Fit = TypeVar("Fit", bound=Labelled)


@dataclass(frozen=True)
class Centroids:
    centroids: Floats  # (k, d)


@dataclass(frozen=True)
class Nearest:
    labels: Labels
    distance: Floats  # Euclidean, from each point to its centre


@dataclass(frozen=True)
class CentroidFit(Nearest):
    model: Centroids
    trace: Floats


def predict(model: Centroids, points: Floats) -> Nearest:
    return Nearest(*nearest(points, model.centroids))


def from_labels(points: Floats, labels: Labels, **settings: Any) -> Centroids:
    """The mean of each cluster. Points labelled -1 are left out."""
    labels = checked_labels(labels, len(points))
    return Centroids(Tally(as_points(points), labels, np.zeros((labels.max() + 1, points.shape[1]))).means)


def checked_labels(labels: Labels, rows: int) -> Labels:
    labels = np.array(labels, np.int32)
    if labels.shape != (rows,) or not rows or labels.min() < -1 or not 0 <= labels.max() < rows:
        raise InputError("The labels do not fit these rows. Give one for each row, and at least one that is not -1.")
    return labels


def varying_columns(points: Floats) -> Bools:
    """The columns that are not constant, or else the first. A fit on these alone cannot depend on the others."""
    varying = (points[:: 1 + len(points) // 256] != points[0]).any(axis=0)
    for column in np.flatnonzero(~varying):
        varying[column] = (points[:, column] != points[0, column]).any()
    varying[0] |= not varying.any()
    return varying


def without_constants(points: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The varying columns, and a function that puts the constant ones back into centroids."""
    varying = varying_columns(points)

    def restore(centroids: Floats) -> Floats:
        whole = np.tile(points[0].astype(np.float64), (len(centroids), 1))
        whole[:, varying] = centroids
        return whole

    return as_points(points if varying.all() else points[:, varying]), restore


def evenly(rows: int, wanted: int) -> slice:
    """At least `wanted` of the rows, and under twice as many."""
    return slice(None, None, max(1, rows // wanted))


def on_grid(values: Floats, scale: Floats | float) -> Floats:
    """Round to a power of two near a twentieth of `scale`."""
    step = np.ldexp(1 / 32, np.frexp(scale)[1])
    return np.where(scale > 0, np.rint(values / step) * step, values) + 0.0  # no negative zero, for `until_steady`


def until_steady(labels: Labels, describe: Callable[[Labels], Any], run: Callable[[Any], Fit], most: int) -> Fit:
    """Fit from labels, then from the fit's labels, at most `most` times, until they give a start that was tried.

    A warm start has only labels to go by. From those of such a fit it takes the same steps, and so ends in the same
    labels, even where the starts form a cycle. `describe` turns labels into a start, a sequence of arrays.
    """
    tried: set[bytes] = set()
    start = describe(labels)
    while (mark := b"".join(part.tobytes() for part in start)) not in tried and len(tried) < max(most, 1):
        tried.add(mark)
        fit = run(start)
        start = describe(fit.labels)
    return fit
