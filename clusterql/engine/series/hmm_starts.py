"""The search for a good start: short runs of EM from several k-means partitions, on a sample of windows."""

from dataclasses import replace

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.series.hmm_moves import best_move
from clusterql.engine.series.hmm_passes import Model, Passes, Steps
from clusterql.engine.series.hmm_training import Trainer, in_order_of_appearance
from clusterql.engine.vectors.kmeans import kmeans

WINDOW = 40
WINDOWS_PER_STATE = 25
LEAST_WINDOWS = 125
SMOOTHING = (1, 9, 33)  # widths in steps; states that overlap but last long only show in a moving average
ROUNDS = 12
TOLERANCE = 1e-3
THREADED_FROM = 20_000  # values times states in the sample; with fewer, threads only queue for the interpreter


def search(whole: Trainer, k: int, seed: int, restarts: int | None) -> Model:
    """The best of `restarts` short fits."""
    random = np.random.default_rng(seed)
    trainer = replace(whole, steps=_windows(whole.steps, max(LEAST_WINDOWS, WINDOWS_PER_STATE * k), random))
    points = trainer.points(np.arange(len(trainer.steps)))
    if restarts is None:
        restarts = 3 if len(points) <= 1000 else 9

    def attempt(job: tuple[int, int]) -> tuple[Model, list[float]]:
        number, attempt_seed = job
        features = _moving_average(points, min(SMOOTHING[number % len(SMOOTHING)], len(points) // (4 * k) + 1))
        labels = kmeans(features, k, seed=attempt_seed, restarts=1, max_iterations=10).labels
        return trainer.train(trainer.model_of(labels), ROUNDS, TOLERANCE)

    jobs = list(enumerate(random.integers(2**31, size=restarts).tolist()))
    fits = runtime.parallel(attempt, jobs) if points.size * k >= THREADED_FROM else map(attempt, jobs)
    model, trace = max(fits, key=lambda fit: fit[1][-1])
    for _ in range(k):
        moved = best_move(trainer, in_order_of_appearance(Passes(model).viterbi(trainer.steps))[0], k, -np.inf)
        if moved is None:
            break
        rival, rival_trace = trainer.train(trainer.model_of(moved), ROUNDS, TOLERANCE)
        if rival_trace[-1] <= trace[-1] + TOLERANCE * len(points):
            break
        model, trace = rival, rival_trace
    return model


def _windows(steps: Steps, count: int, random: np.random.Generator) -> Steps:
    """One window from each of `count` equal stretches. Each counts as a series of its own."""
    stretch = len(steps) / count
    if stretch < 1.5 * WINDOW:
        return steps
    firsts = (np.arange(count) * stretch + random.uniform(0, stretch - WINDOW, count)).astype(np.int64)
    chosen = (firsts[:, None] + np.arange(WINDOW)).ravel()
    opens = steps.opens[chosen]
    opens[::WINDOW] = True
    return Steps(steps.columns.take(chosen, axis=1), opens)


def _moving_average(points: Floats, width: int) -> Floats:
    if width == 1:
        return points
    sums = np.cumsum(np.pad(points, ((width // 2 + 1, (width - 1) // 2), (0, 0)), mode="edge"), axis=0)
    return (sums[width:] - sums[:-width]) / width
