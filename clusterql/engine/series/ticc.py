"""Segment series by how their channels depend on each other: TICC (Hallac, Vare, Boyd and Leskovec 2017, "Toeplitz
inverse covariance-based clustering of multivariate time series data").

Each state is a Gaussian over a window of steps, with a sparse block-Toeplitz inverse covariance. Fitting the states to
the labels (`ticc_lasso`) alternates with labelling the steps (`ticc_path`), from a start that `ticc_search` finds.

>>> first, noise = np.random.default_rng(0).normal(size=(2, 200))
>>> second = np.repeat([1, -1], 100) * first + 0.1 * noise
>>> np.bincount(ticc(SeriesSet.of([np.column_stack([first, second])]), 2).labels).tolist()
[100, 100]
"""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.gaussians import centre_and_spread
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.hmm_passes import Steps
from clusterql.engine.series.hmm_starts import drift, largest_states
from clusterql.engine.series.hmm_training import Trainer, in_order_of_appearance
from clusterql.engine.series.ticc_lasso import sparse_precisions, whole
from clusterql.engine.series.ticc_path import Path, Predictors, best_path
from clusterql.engine.series.ticc_search import Drafter, better_labels, merged, search
from clusterql.errors import InputError

MAX_STATES = 64
MAX_WINDOW_VALUES = 600  # window x channels; each round of the lasso costs its cube
MAX_WORK = 10**13  # steps x states x window values squared: minutes for each labelling
MAX_DISCOUNT = 12  # steps that count as one observation. Beyond, the penalty would swallow whole regimes
BLUR_SHARE = 0.3  # of a hidden Markov model's; more would hide the correlations
LEAST_OBSERVATIONS = 20  # that the discount leaves to a state


@dataclass(frozen=True)
class Networks:
    means: Floats  # (states, channels)
    precisions: Floats  # (states, lags, channels, channels), as `ticc_lasso` lays them out
    variances: Floats  # (states, channels), to be shown
    blurs: Floats  # (states, channels), added to the variances when steps are labelled; see `hmm_starts.Drift`
    switch_penalties: Floats  # (states,), all the same


@dataclass(frozen=True)
class Segmentation:
    labels: Labels  # (steps,), the best path under `model`
    model: Networks
    score: float  # that path's log-likelihood, less its penalties
    trace: Floats  # the score after each round


def ticc(
    series: SeriesSet,
    k: int,
    *,
    window_size: int = 5,
    sparsity: float | None = None,
    switch_penalty: float | None = None,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = 100,
    tolerance: float = 0.0,
    start: Labels | None = None,
) -> Segmentation:
    """Fit at most k states to all series, and label every step. A state that is not worth its switches is dropped.

    The rounds end when the labels come back, or when one changes the score by less than `tolerance` per step.
    """
    k = min(k, len(series.values))
    with one_blas_thread():
        drafter = _drafter(series, k, window_size, switch_penalty)
        labels = search(drafter, k, seed, restarts) if start is None else _at_most(k, drafter, start)
        fit = _settle(drafter, labels, sparsity, max_iterations, tolerance)
        while (moved := better_labels(drafter, fit.labels, k)) is not None:
            rival = _settle(drafter, moved, sparsity, max_iterations, tolerance)
            if rival.score <= fit.score + drafter.least_gain:
                break
            fit = rival
        return fit


def predict(model: Networks, series: SeriesSet) -> Path:
    """The model may have come from a user's table, and the kernels check no bounds."""
    states, channels = len(model.means), series.values.shape[1]
    shapes = [np.shape(part) for part in (model.means, model.blurs, model.switch_penalties)]
    blocks = getattr(model.precisions, "shape", ())
    if shapes != [(states, channels)] * 2 + [(states,)] or blocks[:1] + blocks[2:] != (states, channels, channels):
        raise InputError(f"the model does not fit series of {channels} columns; fit it again")
    with one_blas_thread():
        definite = model.precisions.size and _is_definite(whole(model.precisions))
        if not (definite and (model.blurs >= 0).all() and (model.switch_penalties >= 0).all()):
            raise InputError("the model needs positive definite networks and no negative penalty; fit it again")
        return _label(model, Steps.of(series))


def from_labels(
    series: SeriesSet,
    labels: Labels,
    *,
    window_size: int = 5,
    sparsity: float | None = None,
    switch_penalty: float | None = None,
) -> Networks:
    """The model of a known path. Steps labelled -1 are left out."""
    with one_blas_thread():
        return _networks(_drafter(series, int(labels.max()) + 1, window_size, switch_penalty), labels, sparsity)


def log_likelihood(model: Networks, series: SeriesSet) -> float:
    """Of the series and their best path, in a chain whose odds against each other state are exp(switch penalty)."""
    states, moves = len(model.means), len(series.values) - len(series)
    score = predict(model, series).score
    stay = -np.log1p((states - 1) * np.exp(-model.switch_penalties[0]))
    return float(score + moves * stay - len(series) * np.log(states))


def free_parameters(model: Networks) -> int:
    same_step, lagged = np.tril(model.precisions[:, 0]), model.precisions[:, 1:]
    return int(model.means.size + np.count_nonzero(same_step) + np.count_nonzero(lagged))


def _is_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def _drafter(series: SeriesSet, k: int, window_size: int, switch_penalty: float | None) -> Drafter:
    window, channels = min(window_size, int(series.lengths.max())), series.values.shape[1]
    if k > MAX_STATES:
        raise InputError(f"k must be between 1 and {MAX_STATES}, not {k}")
    if window * channels > MAX_WINDOW_VALUES:
        raise InputError(
            f"a window of {window} steps of {channels} columns has over {MAX_WINDOW_VALUES} values. "
            "Lower window_size, or use fewer columns"
        )
    if len(series.values) * k * (window * channels) ** 2 > MAX_WORK:
        raise InputError(
            f"{k} states with a window of {window * channels} values on {len(series.values):,} steps would take hours. "
            "Lower k or window_size, or fit ticc_model on a stretch and label the rest with cluster_predict"
        )
    steps = Steps.of(series)
    centre, spread = centre_and_spread(steps.columns)
    blur, persistence = drift(Trainer(steps, centre, spread, full=True), k)
    if switch_penalty is None:
        # BIC's price for one parameter, the switch's time, by the steps that make one observation.
        discount = (1 + persistence**2) / max(1 - persistence**2, 1e-9)
        discount = max(min(discount, MAX_DISCOUNT, len(steps) / (LEAST_OBSERVATIONS * k)), 1)
        switch_penalty = discount * np.log(len(steps)) / 2
    return Drafter(steps, window, spread, BLUR_SHARE * blur * spread**2, float(switch_penalty))


def _networks(drafter: Drafter, labels: Labels, sparsity: float | None) -> Networks:
    moments = drafter.moments(labels)
    states = len(moments.counts)
    # By default, about the largest correlation that chance would give among so many pairs in so many steps.
    by_chance = np.sqrt(2 * np.log(moments.covariances[0].size + 1) / moments.counts)
    return Networks(
        moments.means,
        sparse_precisions(moments.covariances, by_chance if sparsity is None else np.full(states, sparsity)),
        moments.covariances[:, 0].diagonal(axis1=1, axis2=2) * (drafter.spread > 0),
        np.tile(drafter.blur, (states, 1)),
        np.full(states, drafter.switch_penalty),
    )


def _label(model: Networks, steps: Steps) -> Path:
    covariances = np.linalg.inv(whole(model.precisions))
    np.einsum("sii->si", covariances)[:] += np.tile(model.blurs, model.precisions.shape[1])
    return best_path(Predictors(model.means, covariances), steps, model.switch_penalties[0])


def _settle(drafter: Drafter, labels: Labels, sparsity: float | None, rounds: int, tolerance: float) -> Segmentation:
    """Alternate until the labels come back. No round knows more than its labels, so a warm start repeats the last.

    The lasso's penalty differs by state, so labels can also come back after several rounds. Then the best of that cycle
    is taken, which is the same wherever the cycle was entered.
    """
    labels = in_order_of_appearance(labels)[0]
    trace: list[float] = []
    seen: dict[bytes, int] = {}
    while True:
        runtime.checkpoint(f"round {len(trace) + 1}")
        seen.setdefault(sha256(labels.data).digest(), len(trace))
        model = _networks(drafter, labels, sparsity)
        path = _label(model, drafter.steps)
        labels, used = in_order_of_appearance(path.labels)
        trace.append(path.score)
        since = seen.get(sha256(labels.data).digest())
        came_back = since is not None and path.score >= max(trace[since:])
        is_flat = len(trace) > 1 and abs(trace[-1] - trace[-2]) < tolerance * len(labels)
        if came_back or is_flat or len(trace) >= rounds:
            kept = Networks(*(part[used] for part in vars(model).values()))
            return Segmentation(labels, kept, path.score, np.array(trace))


def _at_most(k: int, drafter: Drafter, start: Labels) -> Labels:
    """Earlier labels, with states merged until at most k are left."""
    labels = largest_states(start, len(drafter.steps), k)
    while labels.max() >= k:
        labels = merged(drafter, labels)
    return labels
