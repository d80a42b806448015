"""The Toeplitz graphical lasso, by ADMM (Hallac et al. 2017, section 4.2).

It finds the block-Toeplitz matrix P that minimizes -log det P + trace(S P) + sparsity * (the sum of |P| off the
diagonal). Such a matrix is kept as its first column of blocks, shaped (lags, channels, channels): entry [lag, i, j]
ties channel i at one step to channel j `lag` steps before.
"""

from functools import lru_cache

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints

ROUNDS = 400
TOLERANCE = 1e-3  # of both residuals, against the size of an entry on the diagonal
RELAXATION = 1.6
ALONE_FROM = 40  # rows; smaller matrices go through LAPACK together, since a call then costs more than its work


@lru_cache(maxsize=8)
def _slots(lags: int, channels: int) -> Ints:
    """For each entry of the whole matrix, its position among the flattened blocks. Mirror images share one."""
    step, channel = np.divmod(np.arange(lags * channels), channels)
    slots = ((step[:, None] - step) * channels + channel[:, None]) * channels + channel
    return np.tril(slots) + np.tril(slots, -1).T


def whole(blocks: Floats) -> Floats:
    """The matrices of a window, oldest step first, for blocks shaped (states, lags, channels, channels)."""
    return blocks.reshape(len(blocks), -1).take(_slots(*blocks.shape[1:3]), axis=1)


def sparse_precisions(covariances: Floats, sparsities: Floats, tolerance: float = TOLERANCE) -> Floats:
    """Each state's inverse covariance. The penalty acts on correlations, so that no channel's scale matters."""
    states, lags, channels, _ = covariances.shape
    deviations = np.sqrt(covariances[:, :1].diagonal(axis1=2, axis2=3))
    scales = deviations[..., None] * deviations[..., None, :]
    correlations = covariances / scales

    def solve(block: tuple[int, int]) -> Floats:
        return _admm(correlations[slice(*block)], sparsities[slice(*block)], tolerance)

    batches = runtime.blocks(states, 1 if lags * channels >= ALONE_FROM else states)
    return np.concatenate(runtime.parallel(solve, batches)) / scales


def _admm(correlations: Floats, sparsities: Floats, tolerance: float) -> Floats:
    states, lags, channels, _ = correlations.shape
    size, sample = lags * channels, whole(correlations)
    slots = (_slots(lags, channels) + correlations[0].size * np.arange(states)[:, None, None]).ravel()
    copies = np.maximum(np.bincount(slots, minlength=correlations.size), 1).reshape(correlations.shape)
    identity = np.zeros(correlations.shape)
    identity[:, 0] = np.eye(channels)
    penalties = sparsities[:, None, None, None] * (1 - identity)
    # Where no correlation passes the penalty, this start is the solution.
    consensus, dual = whole(identity), whole(np.clip(-correlations, -penalties, penalties))
    rho = 1.0
    for number in range(ROUNDS):
        runtime.checkpoint("fitting networks")
        dense = _dense_step(rho * consensus - dual - sample, rho)
        target = RELAXATION * dense + (1 - RELAXATION) * consensus + dual / rho
        means = np.bincount(slots, target.ravel(), copies.size).reshape(copies.shape) / copies
        blocks = means - np.clip(means, -penalties / rho, penalties / rho)
        earlier, consensus = consensus, whole(blocks)
        dual = rho * (target - consensus)
        primal_residual = np.linalg.norm(dense - consensus) / np.linalg.norm(dense)
        dual_residual = rho * np.linalg.norm(consensus - earlier) / (states * size) ** 0.5
        if max(primal_residual, dual_residual) < tolerance:
            break
        if number < ROUNDS // 2:  # it is sure to converge only once rho rests
            rho *= 2 if primal_residual > 3 * dual_residual else 0.5 if dual_residual > 3 * primal_residual else 1
    blocks[:, 0] = consensus[:, :channels, :channels]
    # No eigenvalue of the solution is below 1 / size, but one of a run that was cut short may be.
    shortfall = np.maximum(0.5 / size - np.linalg.eigvalsh(consensus)[:, 0], 0)
    return blocks + shortfall[:, None, None, None] * identity


def _dense_step(right_side: Floats, rho: float) -> Floats:
    """The positive definite P with rho P - inverse(P) = right_side."""
    values, vectors = np.linalg.eigh(right_side)
    return (vectors * ((values + np.sqrt(values**2 + 4 * rho)) / (2 * rho))[:, None]) @ vectors.mT
