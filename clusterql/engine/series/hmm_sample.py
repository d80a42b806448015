"""Draw a series from a Gaussian hidden Markov model."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.jit import lean_kernel
from clusterql.engine.series.hmm_passes import Model
from clusterql.errors import InputError

SLACK = 1e-3  # by which probabilities that were written down may miss a sum of 1
BLOCK_WORK = 2**22


def hmm_sample(model: Model, n: int, seeds: Sequence[int]) -> tuple[Floats, Labels]:
    """The values, shaped (n, channels), and states of n steps. The covariances are full, and may be singular."""
    rows = np.vstack([model.transitions, model.initial])  # the start is one more state, to which nothing leads
    for name, sums in ("transitions", rows[:-1]), ("initial", rows[-1:]):
        if (sums < 0).any():
            raise InputError(f"{name} holds {sums.min():g}, but a probability is 0 or more")
        if abs(worst := (sums.sum(axis=1) - 1)[np.abs(sums.sum(axis=1) - 1).argmax()]) > SLACK:
            where = "in each row" if name == "transitions" else "over the states"
            raise InputError(f"{name} must sum to 1 {where}, and not to {1 + worst:g}")
    bounds = rows.cumsum(axis=1)
    bounds /= bounds[:, -1:]
    # With a stream for each, a longer sample goes on from a shorter one.
    moves, noise = np.random.default_rng(seeds).spawn(2)
    states, channels = model.means.shape
    values, labels, state = np.empty((n, channels)), np.empty(n, np.int32), states
    with one_blas_thread():
        roots = _roots(model.covariances)
        for start, stop in runtime.blocks(n, max(BLOCK_WORK // (states + channels**2), 16)):
            runtime.checkpoint("drawing")
            path, block = labels[start:stop], values[start:stop]
            state = _walk(bounds, moves.random(stop - start), state, path)
            noise.standard_normal(out=block)
            for own in range(states):
                steps = np.flatnonzero(path == own)
                block[steps] = model.means[own] + block[steps] @ roots[own]
    return values, labels


def _roots(covariances: Floats) -> Floats:
    """R with R'R = covariance. Going by the correlations keeps channels of very different scale exact."""
    variances = covariances.diagonal(axis1=1, axis2=2)
    if (variances < 0).any():
        raise InputError(f"a variance is {variances.min():g}, but must be 0 or more")
    deviations = np.sqrt(variances)[:, None, :]
    units = np.where(deviations > 0, deviations, 1)
    correlations = covariances / units / units.mT
    values, vectors = np.linalg.eigh(correlations)
    if not (np.abs(correlations - correlations.mT).max() < 1e-6 and values.min() > -1e-6):
        raise InputError("covariance must be symmetric, with no negative eigenvalue. Is a correlation beyond 1?")
    return (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.mT * deviations


@lean_kernel
def _walk(bounds: Floats, draws: Floats, state: int, path: Labels) -> int:
    for step in range(len(draws)):
        following = 0
        for bound in bounds[state]:
            following += draws[step] >= bound
        path[step] = state = following
    return state
