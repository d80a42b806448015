"""The search for a good start: short runs of EM from several k-means partitions, on a sample of windows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.gaussians import LEAST_VARIANCE
from clusterql.engine.series.hmm_moves import best_move
from clusterql.engine.series.hmm_passes import Model, Passes
from clusterql.engine.series.hmm_training import Trainer, in_order_of_appearance
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.errors import InputError

WINDOW = 40
WINDOWS_PER_STATE = 25
WINDOWS_PER_CHANNEL = 12
LEAST_WINDOWS = 125
SMOOTHING = (1, 9, 33)  # widths in steps; states that overlap but last long only show in a moving average
ROUNDS = 12
TOLERANCE = 3e-3
DRIFTING = (0.6, 0.9)  # autocorrelations between which the blur sets in
LEAST_STAYS = 50  # pairs of steps below which an autocorrelation is noise
BRIEF_UP_TO = 1000  # steps; such series come by the thousand
THREADED_FROM = 20_000  # values times states in the sample; with fewer, threads only queue for the interpreter


class Drift(NamedTuple):
    """How series wander within their states.

    A hidden Markov model takes deviations from a state's mean to be independent. Where they persist from step to step,
    as sensors' do, there are far fewer observations than steps, and the likeliest states are thin slices of the drift
    and not the regimes.
    """

    blur: float = 0.0  # the variance to add to every state, in squared spreads
    persistence: float = (
        0.0  # the deviations' correlation from one step to the next, in the channel where it is highest
    )


def drift(whole: Trainer, k: int) -> Drift:
    """Drift shows as autocorrelation in k-means residuals.

    The blur is the drifting channels' residual variance, shared out over all channels. No seed enters, since a warm
    start must find the same.
    """
    if len(whole.steps) <= LEAST_STAYS:
        return Drift()
    trainer = _sample(whole, k, np.random.default_rng(0))
    points = trainer.points(np.arange(len(trainer.steps)))
    partition = kmeans(points, k, restarts=1, max_iterations=10)
    residuals = points - partition.centroids[partition.labels]
    stays = np.flatnonzero((np.diff(partition.labels) == 0) & ~trainer.steps.opens[1:])
    if len(stays) < LEAST_STAYS:
        return Drift()
    earlier, later = residuals[stays], residuals[stays + 1]
    variances = (earlier**2 + later**2).mean(axis=0) / 2
    correlations = (earlier * later).mean(axis=0) / np.maximum(variances, 1e-30)
    drifting = np.interp(correlations, DRIFTING, (0, 1)) * variances
    blur = drifting.sum() / max(np.count_nonzero(whole.spread), 1)
    return Drift(float(blur), float(correlations[variances > LEAST_VARIANCE].max(initial=0)))


def search(whole: Trainer, k: int, seed: int, restarts: int | None) -> Model:
    """The best of `restarts` short fits."""
    random = np.random.default_rng(seed % 2**64)
    trainer = _sample(whole, k, random)
    points = trainer.points(np.arange(len(trainer.steps)))
    brief = restarts is None and len(points) <= BRIEF_UP_TO
    restarts = restarts or (3 if brief else 9)

    def partition(job: tuple[int, int]) -> Labels:
        number, attempt_seed = job
        features = moving_average(points, min(SMOOTHING[number % len(SMOOTHING)], len(points) // (4 * k) + 1))
        return in_order_of_appearance(kmeans(features, k, seed=attempt_seed, restarts=1, max_iterations=10).labels)[0]

    jobs, threaded = enumerate(random.integers(2**31, size=restarts).tolist()), points.size * k >= THREADED_FROM
    distinct = {labels.tobytes(): labels for labels in runtime.spread(partition, jobs, threaded=threaded)}
    fits = runtime.spread(partial(trial, trainer), distinct.values(), threaded=threaded)
    model, score = max(fits, key=lambda fit: fit[1])
    for _ in range(0 if brief else k):  # on a sample, even a move that promises nothing is cheap to try
        moved = best_move(trainer, in_order_of_appearance(Passes(model).viterbi(trainer.steps))[0], k, -np.inf)
        if moved is None:
            break
        rival, rival_score = trial(trainer, moved)
        if rival_score <= score + TOLERANCE * len(points):
            break
        model, score = rival, rival_score
    return model


def largest_states(start: Labels, steps: int, k: int) -> Labels:
    """Earlier labels with few enough states to merge down to k, since each merge takes a pass over all steps."""
    labels = np.array(start, dtype=np.int32)
    if labels.shape != (steps,) or labels.min() < -1 or not 0 <= labels.max() < steps:
        raise InputError("start needs one label for each step, from 0 up or -1, and at least one that is not -1")
    sizes = np.bincount(labels + 1)
    kept = np.zeros(len(sizes), dtype=np.bool_)
    kept[np.argsort(-sizes[1:], kind="stable")[: k + 16] + 1] = True
    return in_order_of_appearance(np.where(kept[labels + 1], labels, np.int32(-1)))[0]


def trial(trainer: Trainer, labels: Labels) -> tuple[Model, float]:
    """A short run of EM from these labels, and the log-likelihood that it reaches."""
    model, trace = trainer.train(trainer.model_of(labels), ROUNDS, TOLERANCE)
    return model, trace[-1]


def _sample(whole: Trainer, k: int, random: np.random.Generator) -> Trainer:
    steps = whole.steps
    count = max(LEAST_WINDOWS, WINDOWS_PER_STATE * k, min(WINDOWS_PER_CHANNEL * len(steps.columns), 4 * LEAST_WINDOWS))
    if len(steps) < 1.5 * WINDOW * count:
        return whole
    return replace(whole, steps=steps.stretches(count, WINDOW, random)[0])


def moving_average(points: Floats, width: int) -> Floats:
    if width == 1:
        return points
    sums = points.take(np.arange(-(width // 2) - 1, len(points) + (width - 1) // 2), axis=0, mode="clip").cumsum(axis=0)
    return (sums[width:] - sums[:-width]) / width
