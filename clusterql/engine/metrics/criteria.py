"""How well a model fits data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Scores(NamedTuple):
    """NaN where one does not apply. A lower `bic` or `aic` is better."""

    sse: float = np.nan
    log_likelihood: float = np.nan
    bic: float = np.nan
    aic: float = np.nan


def _of_density(log_likelihood: float, parameters: int, observations: int, sse: float = np.nan) -> Scores:
    deviance = -2 * log_likelihood
    return Scores(sse, log_likelihood, deviance + parameters * np.log(observations), deviance + 2 * parameters)


def scores(
    model: Any,
    data: Any,
    predict: Callable[..., Any] | None,
    log_likelihood: Callable[..., float] | None,
    free_parameters: Callable[..., int] | None,
) -> Scores:
    """`data` is a matrix of points or a SeriesSet, and the functions are those that the model has."""
    if log_likelihood and free_parameters:
        return _of_density(log_likelihood(model, data), free_parameters(model), len(getattr(data, "values", data)))
    assert predict
    placed = predict(model, data)
    if not isinstance(data, np.ndarray):
        return Scores(float(placed.distance @ placed.distance))
    return of_centroids(data, placed.labels, model.centroids)


def of_centroids(points: Any, labels: Any, centroids: Any) -> Scores:
    """The likelihood is that of round Gaussians, each with its own points and variance, as in X-means."""
    from clusterql.engine.vectors.nearest import as_points, squared_distances
    from clusterql.engine.vectors.xmeans import bic

    squares = squared_distances(as_points(points), np.array(centroids, np.float64), labels)
    sizes, columns = np.bincount(labels), points.shape[1]
    scatters = np.bincount(labels, squares).astype(np.float64)
    parameters = np.count_nonzero(sizes) * (columns + 2) - 1
    deviance = bic(sizes.astype(np.float64), scatters, columns) - parameters * np.log(len(points))
    return _of_density(-deviance / 2, parameters, len(points), float(squares.sum()))
