"""Segment series by a hidden Markov model with Gaussian states.

The model is fitted by Baum-Welch and each step gets its Viterbi state (Rabiner 1989, "A tutorial on hidden Markov
models and selected applications in speech recognition"). Where series drift within their states, the states are wider
than maximum likelihood would make them; see `hmm_starts.Drift`.

>>> values = np.array([0.0, 0.1, -0.1, 0.0, 5.0, 5.1, 4.9, 5.0])
>>> hmm(SeriesSet.of([values]), 2).labels.tolist()
[0, 0, 0, 0, 1, 1, 1, 1]
"""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.gaussians import centre_and_spread
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.hmm_moves import best_move, merges
from clusterql.engine.series.hmm_passes import Model, Passes, Steps
from clusterql.engine.series.hmm_starts import drift, largest_states, search, trial
from clusterql.engine.series.hmm_training import Trainer, in_order_of_appearance, normalized
from clusterql.errors import InputError

__all__ = ["Model", "Segmentation", "decode", "hmm", "log_likelihood"]

MAX_STATES = 256  # a step costs states squared, and Viterbi keeps a state in a byte
MAX_COVARIANCE_ENTRIES = 2_000_000  # over all states
MAX_WORK = 10**12  # multiply-adds in one round: minutes
MAX_REFITS = 8
REFIT_UP_TO = 50_000  # steps
LEAST_GAIN = 1e-3  # per step, for which states are merged and split


@dataclass(frozen=True)
class Segmentation:
    labels: Labels  # (steps,)
    model: Model
    log_likelihood: float  # of all series under `model`
    trace: Floats  # the log-likelihood before each round of the run of EM that gave `model`


def hmm(
    series: SeriesSet,
    k: int,
    *,
    covariance: str = "full",
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = 100,
    tolerance: float = 3e-5,
    start: Labels | None = None,
) -> Segmentation:
    """Fit one model of at most k states to all series, and label every step.

    A run of EM ends after `max_iterations` rounds, or once a round adds less than `tolerance` per step to the
    log-likelihood. With `start`, earlier labels with -1 for new steps, there are no restarts. If it has no -1 and
    differs from the Viterbi path in near-ties only, it is kept as it is; in all other cases `labels` is that path.
    """
    _check_states(series, k, covariance)
    k = min(k, len(series.values))
    trainer = _trainer(series, k, covariance)
    if start is None:
        fit = _settle(trainer, search(trainer, k, seed, restarts), max_iterations, tolerance)
    else:
        fit = _settle(trainer, _at_most(k, trainer, start), max_iterations, tolerance, calm=bool(np.min(start) >= 0))
    least_gain = LEAST_GAIN * len(series.values)
    while (moved := best_move(trainer, fit.labels, k, least_gain)) is not None:
        model, score = trial(trainer, in_order_of_appearance(moved)[0])
        if len(fit.model.means) == k and score <= fit.log_likelihood + least_gain:
            break
        rival = _settle(trainer, model, max_iterations, tolerance)
        needed = least_gain if len(rival.model.means) <= len(fit.model.means) else 0.0
        if not rival.log_likelihood > fit.log_likelihood + needed:
            break
        fit = rival
    return fit


def decode(model: Model, series: SeriesSet) -> Labels:
    """The most probable state of every step."""
    return _passes(model, series).viterbi(Steps.of(series))


@dataclass(frozen=True)
class Path:
    labels: Labels


def predict(model: Model, series: SeriesSet) -> Path:
    return Path(decode(model, series))


def from_labels(series: SeriesSet, labels: Labels, *, covariance: str = "full") -> Model:
    """The model of a known path. Steps labelled -1 are left out."""
    _check_states(series, int(labels.max()) + 1, covariance)
    return _trainer(series, int(labels.max()) + 1, covariance).model_of(labels)


def free_parameters(model: Model) -> int:
    states, channels = model.means.shape
    spreads = channels * (channels + 1) // 2 if model.covariances.ndim == 3 else channels
    return (states + 1) * (states - 1) + states * (channels + spreads)


def _trainer(series: SeriesSet, k: int, covariance: str) -> Trainer:
    steps = Steps.of(series)
    trainer = Trainer(steps, *centre_and_spread(steps.columns), full=covariance == "full")
    return replace(trainer, blur=drift(trainer, k).blur)


def log_likelihood(model: Model, series: SeriesSet) -> float:
    """The log probability density of all the series."""
    return _passes(model, series).log_likelihood(Steps.of(series))


def _settle(trainer: Trainer, start: Model | Labels, rounds: int, tolerance: float, calm: bool = False) -> Segmentation:
    """Fit, and refit from the labels until they come back.

    A warm start has only labels to go by, and EM stops short of its limit. So labels are sure to survive a warm start
    only if they are a fixed point of refitting. A long input is fitted once, since some near-tie would flip every time;
    there `calm` serves, which keeps the labels of `start` if they lose nothing but near-ties.
    """
    near_tie = 0.5 * np.log(len(trainer.steps))  # the worst of many near-ties grows with their number
    for _ in range(MAX_REFITS if len(trainer.steps) <= REFIT_UP_TO else 1):
        model, trace = trainer.train(start if isinstance(start, Model) else trainer.model_of(start), rounds, tolerance)
        passes = Passes(model)
        labels = passes.viterbi(trainer.steps)
        if not isinstance(start, Model) and (
            np.array_equal(labels, start) or (calm and passes.shortfalls(trainer.steps, start, labels).max() < near_tie)
        ):
            labels = start
            break
        labels, model = _without_unused_states(trainer.steps, labels, model)
        start, calm = labels, False
    return Segmentation(labels, model, Passes(model).log_likelihood(trainer.steps), np.array(trace))


def _without_unused_states(steps: Steps, labels: Labels, model: Model) -> tuple[Labels, Model]:
    while True:
        labels, used = in_order_of_appearance(labels)
        all_used = len(used) == len(model.means)
        model = Model(
            normalized(model.initial[used]),
            normalized(model.transitions[np.ix_(used, used)]),
            model.means[used],
            model.covariances[used],
        )
        if all_used:
            return labels, model
        labels = Passes(model).viterbi(steps)  # the rows were scaled up, which can change the path


def _at_most(k: int, trainer: Trainer, start: Labels) -> Labels:
    """Earlier labels, with states merged until at most k are left."""
    labels = largest_states(start, len(trainer.steps), k)
    while labels.max() >= k:
        labels = in_order_of_appearance(merges(trainer, labels)[0].apply(labels))[0]
    return labels


def _check_states(series: SeriesSet, k: int, covariance: str) -> None:
    channels = series.values.shape[1]
    if covariance not in ("diagonal", "full"):
        raise InputError(f"covariance must be 'diagonal' or 'full', not {covariance!r}")
    if not 1 <= k <= MAX_STATES:
        raise InputError(f"k must be between 1 and {MAX_STATES}, not {k}")
    if covariance == "full" and k * channels**2 > MAX_COVARIANCE_ENTRIES:
        raise InputError(
            f"{k} full covariances of {channels} columns are too large; use covariance 'diagonal' or fewer columns"
        )
    steps = len(series.values)
    if steps * k * (k + channels * (channels if covariance == "full" else 3)) > MAX_WORK:
        raise InputError(
            f"{k} states on {steps:,} steps of {channels:,} columns would take hours. "
            "Lower k, or fit hmm_model on a stretch and label the rest with cluster_predict"
        )


def _passes(model: Model, series: SeriesSet) -> Passes:
    """The model may have come from a user's table, and the kernels check no bounds."""
    states, channels = len(model.means), series.values.shape[1]
    if model.means.shape != (states, channels):
        raise InputError(f"the model has {model.means.shape[-1]} columns and the series {channels}; pass the same ones")
    if not (
        1 <= states <= MAX_STATES
        and model.initial.shape == (states,)
        and model.transitions.shape == (states, states)
        and model.covariances.shape in ((states, channels), (states, channels, channels))
    ):
        raise InputError(f"the model needs 1 to {MAX_STATES} states, each with all its parameters; pass all its rows")
    variances = model.covariances if model.covariances.ndim == 2 else model.covariances.diagonal(axis1=1, axis2=2)
    if not (
        all(np.isfinite(part).all() for part in (model.initial, model.transitions, model.means, model.covariances))
        and all(((part >= 0) & (part <= 1)).all() for part in (model.initial, model.transitions))
        and (variances > 0).all()
    ):
        raise InputError("the model needs finite means, probabilities from 0 to 1 and variances above 0; fit it again")
    try:
        return Passes(model)
    except np.linalg.LinAlgError:
        raise InputError("a covariance of the model is not positive definite; fit it again") from None
