"""A mixture of Gaussians as a model of new points, however it was fitted."""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.gaussians import Densities, as_columns, log_ratios, to_shares
from clusterql.engine.vectors.memberships import Soft, SoftFit, among_winners, assign, block_rows, sorted_order
from clusterql.engine.vectors.nearest import in_blocks
from clusterql.errors import InputError

CONSTANT_VARIANCE = 1 / (2 * np.pi)  # a constant column then has density 1, and adds nothing to the log-likelihood
_NEGLIGIBLE = -60.0  # a log share below which 0 serves; subnormal numbers would slow the sums


@dataclass(frozen=True)
class Mixture:
    centroids: Floats  # (k, d)
    covariances: Floats  # (k, d, d) if full or tied, (k, d) if diagonal or spherical
    weights: Floats  # (k,)

    def select(self, components: Ints) -> "Mixture":
        weights = self.weights[components]
        return Mixture(self.centroids[components], self.covariances[components], weights / weights.sum())

    @property
    def varying(self) -> int:
        """How many columns were not constant in the fit."""
        variances = self.covariances if self.covariances.ndim == 2 else np.einsum("kii->ki", self.covariances)
        return int(
            (~np.isclose(variances, CONSTANT_VARIANCE, 1e-12, 0) | (self.centroids != self.centroids[0])).any(0).sum()
        )


def predict(model: Mixture, points: Floats) -> Soft:
    """Each point's posterior probabilities."""
    return _assign(model, points, keep=True)


def most_probable(model: Mixture, points: Floats) -> Labels:
    """The labels of `predict`, without the memory for memberships."""
    return _assign(model, points, keep=False).labels


def log_likelihood(model: Mixture, points: Floats) -> float:
    _, densities, size = _prepared(model, points)
    return sum(in_blocks(lambda start, stop: posterior(_logs(densities, points[start:stop]))[1], len(points), size))


def fitted(model: Mixture, points: Floats, trace: Floats) -> SoftFit[Mixture]:
    return among_winners(model, lambda mixture: predict(mixture, points), Mixture.select, trace)


def weighted(means: Floats, covariances: Floats, log_weights: Floats) -> Densities:
    plain = Densities.of(means, covariances)
    return Densities(plain.means, plain.whiteners, plain.log_peaks + log_weights)


def rows_at_once(densities: Densities) -> int:
    return block_rows(len(densities.means), densities.whiteners[0].size)


def posterior(logs: Floats) -> tuple[Floats, float]:
    """From joint log densities (components, points), which are overwritten: the shares, and the log-likelihood."""
    highest = log_ratios(logs, _NEGLIGIBLE - 1)
    factors = to_shares(np.exp(logs, out=logs), math.exp(_NEGLIGIBLE))
    return logs, float((highest - np.log(factors)).sum())


def _assign(model: Mixture, points: Floats, keep: bool) -> Soft:
    order, densities, size = _prepared(model, points)
    return assign(lambda *cut: posterior(_logs(densities, points[slice(*cut)]))[0], len(points), order, size, keep)


def _logs(densities: Densities, points: Floats) -> Floats:
    return densities.log(as_columns(points), 0, len(points))


def _prepared(model: Mixture, points: Floats) -> tuple[Ints, Densities, int]:
    """The model may have come from a user's table, and the kernels check no bounds."""
    k, columns = len(model.weights), points.shape[1]
    if not k or model.centroids.shape != (k, columns) or model.covariances.shape[:2] != (k, columns):
        raise InputError(f"The model does not have the points' {columns} columns. Use the columns of the fit.")
    order = sorted_order(model.centroids)
    try:
        with np.errstate(all="ignore"):
            if model.covariances.shape[2:] in ((), (columns,)):
                densities = weighted(model.centroids[order], model.covariances[order], np.log(model.weights[order]))
                if np.isfinite(densities.log_peaks).all() and np.isfinite(densities.means).all():
                    return order, densities, rows_at_once(densities)
    except np.linalg.LinAlgError:
        pass
    raise InputError(
        "The model needs finite centroids, weights above 0 and positive definite covariances. Fit it again."
    )
