"""A mixture of Gaussians, by maximum likelihood (Dempster, Laird and Rubin 1977, "Maximum likelihood from incomplete
data via the EM algorithm").

Starts are compared on a sample. The best is fitted to all rows, and then components are merged and split where that
clearly gains.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.vectors.centroids import checked_labels, evenly
from clusterql.engine.vectors.gmm_model import Mixture, fitted, log_likelihood, predict
from clusterql.engine.vectors.gmm_moves import Moves, at_most, climb, improve
from clusterql.engine.vectors.gmm_training import Frame, Run, Trainer
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.engine.vectors.memberships import SoftFit
from clusterql.engine.vectors.nearest import nearest
from clusterql.engine.vectors.seeding import plus_plus

__all__ = ["Mixture", "free_parameters", "from_labels", "gmm", "log_likelihood", "predict"]

MAX_ITERATIONS, TOLERANCE = 200, 1e-4
_SAMPLE_ROWS = 4096
_STARTS = 5
_START_COMPONENTS = 160  # summed over the default starts
_LEAST_ROWS_PER_CHANNEL = 2  # of each component, for more than one default start
_START_WORK = 1_000_000_000  # a round's multiply-adds, summed over the default starts
_MARGIN = 2e-3  # log-likelihood per point that a move, or another start, must gain
_SCOUT_TOLERANCE = 1e-3


def gmm(
    points: Floats,
    k: int,
    *,
    covariance: str = "full",
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
    start: Labels | None = None,
) -> SoftFit[Mixture]:
    """At most k components: one that is the most probable for no point is dropped.

    A run of EM ends once a round adds less than `tolerance` per point to the log-likelihood, which `trace` holds.
    """
    frame, columns = Frame.of(points, covariance, k)
    run = train(Trainer(columns, covariance, max_iterations, tolerance), frame, k, seed, restarts, start)
    return fitted(frame.mixture(run.components), points, frame.trace(run))


def scouted(trainer: Trainer, k: int) -> slice:
    """The rows on which starts and moves are compared."""
    return evenly(len(trainer), max(_SAMPLE_ROWS, k * max(64, 16 * len(trainer.columns) * trainer.full)))


def train(trainer: Trainer, frame: Frame, k: int, seed: int, restarts: int | None, start: Labels | None) -> Run:
    k = min(k, len(trainer))
    rows = scouted(trainer, k)
    scout = trainer.on(rows).unrounded()
    if start is None:
        labels = _cold_start(trainer, scout, frame, k, seed, restarts)
    else:
        labels = at_most(k, trainer, checked_labels(start, len(trainer)))
    return improve(trainer, scout, rows, labels, partial(_proposals, k), _MARGIN)


def from_labels(points: Floats, labels: Labels, *, covariance: str = "full", **settings: Any) -> Mixture:
    """Each cluster's share, mean and covariance. Points labelled -1 are left out."""
    labels = checked_labels(labels, len(points))
    frame, columns = Frame.of(points, covariance, int(labels.max()) + 1)
    trainer = Trainer(columns, covariance, 0, 0.0)
    return frame.mixture(trainer.maximize(trainer.moments(labels)))


def free_parameters(model: Mixture, *, covariance: str = "full", **settings: Any) -> int:
    k, d = len(model.weights), model.varying
    triangle = d * (d + 1) // 2
    return k - 1 + k * d + {"full": k * triangle, "tied": triangle, "diagonal": k * d, "spherical": k}[covariance]


def _cold_start(trainer: Trainer, scout: Trainer, frame: Frame, k: int, seed: int, restarts: int | None) -> Labels:
    """k-means in the points' own units, then k-means++ seeds in scaled ones. By default, until two starts agree."""
    scaled = np.ascontiguousarray(scout.columns.T)
    units = frame.scale / frame.scale.max() if len(frame.scale) else 1.0
    labels = kmeans(scaled * units, k, seed=seed, restarts=1).labels
    others = (restarts or _default_starts(scout, k)) - 1
    if others < 1 and scout is trainer:
        return labels
    hasty, random = (
        replace(scout, tolerance=max(scout.tolerance, _SCOUT_TOLERANCE)),
        np.random.default_rng(seed % 2**64),
    )

    def score(run: Run) -> float:
        flattery = scout.optimism(np.bincount(run.labels) * 1.0).sum() if scout.covariance == "full" else 0.0
        return (run.objective - flattery) / len(scout)

    def attempt(seeds: Ints) -> Run:
        return hasty.run(hasty.start(nearest(scaled, scaled[seeds])[0]))

    best = hasty.run(hasty.start(labels))
    for run in runtime.spread(attempt, (plus_plus(scaled, k, random) for _ in range(others))):
        gain = score(run) - score(best)
        if gain > _MARGIN:
            best = run
        elif gain > -_MARGIN and restarts is None:
            break
    if scout is trainer:
        return best.labels
    return trainer.labels(climb(scout, best, partial(_proposals, k), _MARGIN).components)


def _default_starts(scout: Trainer, k: int) -> int:
    if scout.covariance == "full" and len(scout) < _LEAST_ROWS_PER_CHANNEL * k * len(scout.columns):
        return 1  # each component fits whichever rows it starts with, so likelihood cannot tell starts apart
    # Among many components a start's luck averages out, and moves do more.
    return min(_STARTS, max(2, _START_COMPONENTS // k), _START_WORK // scout.work(k))


def _proposals(k: int, trainer: Trainer, labels: Labels) -> Iterator[Labels]:
    """Splits while components are missing, and else a split paid for by a merge."""
    if np.count_nonzero(np.bincount(labels)) == k < 3:  # a merge and a split take three
        return
    moves = Moves.of(trainer, labels)
    if moves.k < k and moves.splits:
        yield moves.apply([cluster for _, cluster in moves.splits[: k - moves.k]], [])
        return
    for gain, cluster in moves.splits[:2]:
        loss, one, other = next((merge for merge in moves.merges if cluster not in merge[1:]), (-np.inf, 0, 0))
        if gain + loss > 0:
            yield moves.apply([cluster], [(one, other)])
