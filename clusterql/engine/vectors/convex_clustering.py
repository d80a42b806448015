"""Convex clustering (Lashkari and Golland 2007, "Convex clustering with exemplar-based models").

A Gaussian of width sigma stands on every point, and only the mixing weights are fitted. The problem is convex, and most
weights are zero at its optimum. Newton steps on the few that are not (Wang 2007, "On fast computation of the
non-parametric maximum likelihood estimate of a mixing distribution") reach it in tens of rounds, not EM's thousands.

No point lies at the very middle of a cluster, least of all in many dimensions, so the optimum shares its weight among
several around it. Exemplars whose members have nearly the same mean therefore pool their weights, and each cluster's
medoid stands for it. A large input fits the weights of a sample of candidates on a sample of rows.
"""

from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.gaussians import LARGEST_VALUE, Densities, as_columns
from clusterql.engine.labels import dense
from clusterql.engine.vectors import kmedoids
from clusterql.engine.vectors.centroids import checked_labels, varying_columns
from clusterql.engine.vectors.gmm_model import (
    CONSTANT_VARIANCE,
    Mixture,
    fitted,
    log_likelihood,
    most_probable,
    predict,
)
from clusterql.engine.vectors.memberships import SoftFit, block_rows
from clusterql.engine.vectors.nearest import as_points, in_blocks
from clusterql.engine.vectors.seeding import plus_plus, sample
from clusterql.engine.vectors.tally import Tally
from clusterql.engine.vectors.xmeans import xmeans
from clusterql.errors import InputError

__all__ = ["Mixture", "convex_clustering", "free_parameters", "from_labels", "log_likelihood", "predict"]

MAX_CANDIDATES = 1000
SAMPLE_ROWS = 6000
_SMALLEST_DENSITY = -100.0  # the log of a candidate's density at a point, against the nearest candidate's
_EM_ROUNDS = 3
_POOLING_REACH = 1.8  # in sigmas; just under the 2 at which two Gaussians make two peaks


def convex_clustering(
    points: Floats,
    *,
    sigma: float | None = None,
    seed: int = 0,
    max_iterations: int = 100,
    tolerance: float = 1e-5,
    start: Labels | None = None,
) -> SoftFit[Mixture]:
    """The fit ends within `tolerance` per point of the best log-likelihood. `trace` holds that of the sample.

    Left out, sigma follows from the radius of the clusters that X-means finds. `start` has no effect, since the
    problem has one optimum.
    """
    varying, random = varying_columns(points), np.random.default_rng(seed % 2**64)
    whole_rows = sample(as_points(points), SAMPLE_ROWS, random)
    rows = as_points(whole_rows[:, varying])
    if not np.abs(rows).max().item() <= LARGEST_VALUE:
        raise InputError(f"A value lies beyond {LARGEST_VALUE:g}, too large to square. Scale the columns first.")
    sigma = _checked(_width(rows, xmeans(rows, seed=seed).distance) if sigma is None else sigma)
    candidates: Ints
    if len(rows) <= MAX_CANDIDATES:
        candidates = np.unique(rows, axis=0, return_index=True)[1]
    else:
        candidates = plus_plus(rows, MAX_CANDIDATES, random, trials=1)
    centres = rows[candidates].astype(np.float64)
    weights, trace = fit_weights(rows, centres, sigma, max_iterations, tolerance)
    support = np.flatnonzero(weights)
    owners = _owners(_mixture(rows, centres[support], weights[support], sigma), rows, sigma)
    labels = owners[most_probable(_mixture(points, whole_rows[candidates[support]], weights[support], sigma), points)]
    used, labels = dense(labels)
    exemplars = kmedoids.from_labels(points, labels).centroids
    pooled = np.bincount(owners, weights[support]).astype(np.float64)
    return fitted(_mixture(points, exemplars, pooled[used], sigma), points, trace)


def from_labels(points: Floats, labels: Labels, *, sigma: float | None = None, **settings: Any) -> Mixture:
    """Each cluster's medoid and share. Left out, sigma follows from the clusters' radius."""
    labels = checked_labels(labels, len(points))
    exemplars, placed = kmedoids.from_labels(points, labels).centroids, labels >= 0
    if sigma is None:
        sigma = _width(points, np.linalg.norm(points[placed] - exemplars[labels[placed]], axis=1))
    return _mixture(points, exemplars, np.bincount(labels[placed]) / placed.sum(), _checked(sigma))


def free_parameters(model: Mixture, **settings: Any) -> int:
    """Each exemplar counts as a free mean."""
    return len(model.weights) * (model.varying + 1) - 1


def fit_weights(points: Floats, centres: Floats, sigma: float, rounds: int, tolerance: float) -> tuple[Floats, Floats]:
    """The mixing weights of greatest likelihood, and the log-likelihood before each round."""
    kernel, offset = _kernel(points, centres, sigma)
    weights, trace = _cover(kernel), []
    for _ in range(rounds + 1):
        runtime.checkpoint("weighing exemplars")
        support = np.flatnonzero(weights)
        for _ in range(_EM_ROUNDS):  # Newton can no more than double a density that is far too low
            weights[support] *= kernel[support] @ (1 / (weights[support] @ kernel[support])) / len(points)
        density = weights[support] @ kernel[support]
        trace.append(offset + np.log(density).sum())
        slopes = kernel @ (1 / density) / len(points)
        # By concavity, no weights gain more per point than the steepest slope less 1.
        if slopes.max() <= 1 + tolerance or len(trace) > rounds:
            break
        steep = np.flatnonzero((slopes > 1) & (weights == 0))
        active = np.union1d(support, steep[_leaders(centres[steep], slopes[steep], sigma / 2)])
        if (better := _newton(kernel[active], weights[active], density)) is None:
            break
        weights[active] = better
    return weights, np.array(trace)


def _kernel(points: Floats, centres: Floats, sigma: float) -> tuple[Floats, float]:
    """Densities (centres, points), each point's over its largest, and the sum of the logs of those largest."""
    densities, columns = Densities.of(centres, np.full(centres.shape, sigma**2)), as_columns(points)
    kernel = np.empty((len(centres), len(points)))

    def block(start: int, stop: int) -> float:
        logs = np.fmax(densities.log(columns, start, stop), -1e300)
        top = logs.max(axis=0)
        logs -= top
        np.exp(np.maximum(logs, _SMALLEST_DENSITY, out=logs), out=kernel[:, start:stop])
        return float(top.sum())

    return kernel, sum(in_blocks(block, len(points), block_rows(*centres.shape)))


def _cover(kernel: Floats) -> Floats:
    """Equal weights on a few centres, such that every point is near one."""
    weights, reached = np.zeros(len(kernel)), np.zeros(kernel.shape[1])
    while reached[point := reached.argmin()] < 0.05:
        centre = kernel[:, point].argmax()
        weights[centre] = 1
        np.maximum(reached, kernel[centre], out=reached)
    return weights / weights.sum()


def _newton(kernel: Floats, weights: Floats, density: Floats) -> Floats | None:
    """Better weights, if any. The mean log density less the sum of weights peaks where that sum is 1."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    ratios = kernel / density
    curvature, slopes = ratios @ ratios.T / len(density), ratios.mean(axis=1)
    scale = np.sqrt(curvature.diagonal())
    factor = np.linalg.cholesky(curvature / scale / scale[:, None] + 1e-10 * np.eye(len(scale)))
    target = nnls(factor.T, solve_triangular(factor, (2 * slopes - 1) / scale, lower=True), maxiter=100 * len(scale))[0]
    target /= scale
    target /= target.sum()
    change = target @ ratios
    for length in 0.5 ** np.arange(30):
        factors = 1 - length + length * change
        if factors.min() > 0.1 and np.log(factors).sum() > 0:
            return (1 - length) * weights + length * target
    return None


def _owners(model: Mixture, points: Floats, sigma: float) -> Ints:
    """For each exemplar, the one that takes its weight."""
    tally = Tally(points, most_probable(model, points), model.centroids)
    return _leaders(tally.means, model.weights, _POOLING_REACH * sigma)


def _leaders(places: Floats, weights: Floats, reach: float) -> Ints:
    """From the heaviest place down, each leads those within reach that have no leader yet."""
    left, leaders = np.argsort(-weights, kind="stable"), np.empty(len(weights), np.int64)
    while len(left):
        near = ((places[left] - places[left[0]]) ** 2).sum(axis=1) <= reach**2
        leaders[left[near]] = left[0]
        left = left[~near]
    return leaders


def _width(points: Floats, distance: Floats) -> float:
    """A sigma for clusters whose members lie at these distances from their centres.

    In few dimensions it must exceed their standard deviation, or they break up. In many it must stay a good share of
    their radius, or each point explains itself best. For clusters of equal points any width well under the gaps serves.
    """
    share = np.clip(2 / np.sqrt(varying_columns(points).sum()), 0.7, 1.3)
    spread = np.sqrt((points - points[0]).var(axis=0, dtype=np.float64).sum())
    return max(float(share * np.sqrt(np.mean(distance**2)) or 1e-3 * spread or 1.0), 1 / LARGEST_VALUE)


def _checked(sigma: float) -> float:
    if not 1 / LARGEST_VALUE <= sigma <= 1e3 * LARGEST_VALUE:
        raise InputError(f"sigma is {sigma:g}. Give a width from 1e-100 to 1e100, or leave it out.")
    return sigma


def _mixture(points: Floats, exemplars: Floats, weights: Floats, sigma: float) -> Mixture:
    variances = np.where(varying_columns(points), sigma**2, CONSTANT_VARIANCE)
    return Mixture(exemplars.astype(np.float64), np.tile(variances, (len(weights), 1)), weights / weights.sum())
