"""A mixture of Gaussians on points that stay on the workers.

It takes every step of `gmm`, on the same sample. Only the passes over all points go to the workers, which answer with
each component's moments.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.gaussians import SPREAD_SAMPLE, Densities, Moments, as_columns, centre_and_spread
from clusterql.engine.parts import Parts, PartsFit, collect, derive
from clusterql.engine.runtime import Held
from clusterql.engine.vectors import gmm
from clusterql.engine.vectors.centroids import evenly
from clusterql.engine.vectors.gmm_model import most_probable
from clusterql.engine.vectors.gmm_moves import pooled
from clusterql.engine.vectors.gmm_training import Components, Frame, Trainer, check


def fit(
    points: Parts,
    k: int,
    *,
    covariance: str = "full",
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int = gmm.MAX_ITERATIONS,
    tolerance: float = gmm.TOLERANCE,
) -> PartsFit:
    """As `gmm`, whose limits hold for each part."""
    frame = _frame(points, covariance, k)
    trainer = _Trainer(np.empty((len(frame.scale), 0)), covariance, max_iterations, tolerance, points, frame, [])
    rows = gmm.scouted(trainer, k)
    if rows.step == 1 or not frame.varying.any():  # the sample is all there is to see
        settings: dict[str, Any] = {"restarts": restarts, "max_iterations": max_iterations, "tolerance": tolerance}
        few = gmm.gmm(points[rows], k, covariance=covariance, seed=seed, **settings)
        model, trace = few.model, few.trace
    else:
        trainer.held.extend(derive(partial(_columns, frame), points.held))
        run = gmm.train(trainer, frame, k, seed, restarts, None)
        model, trace = frame.mixture(run.components), frame.trace(run)
    while True:
        sizes, first_rows = points.census(partial(most_probable, model), len(model.weights))
        if sizes.all():
            return PartsFit(model, trace, sizes, first_rows)
        model = model.select(np.flatnonzero(sizes))


def _frame(points: Parts, covariance: str, k: int) -> Frame:
    """That of `Frame.of`."""
    lows, highs = np.array(collect(_extent, points.held), np.float64).swapaxes(0, 1)
    extents = np.column_stack([lows.min(axis=0), highs.max(axis=0)])
    varying = extents[:, 0] < extents[:, 1]
    check(points.longest, len(varying), covariance, k)
    sample = as_columns(points[evenly(len(points), SPREAD_SAMPLE)])
    centre = sample[:, 0].copy()
    if not varying.any():
        return Frame(varying, centre, np.empty(0))
    half_ranges = centre_and_spread(extents[varying])[1]
    centre[varying], spread = centre_and_spread(sample[varying])
    # Where nearly all of a channel's sample is one value, the spread is that of all the points.
    if (flat := spread == [channel.std() for channel in sample[varying]]).any():
        means, variances = np.array(collect(_mean_and_variance, points.held)).swapaxes(0, 1)
        mean = partial(np.average, axis=0, weights=np.diff(points.edges))
        spread[flat] = np.sqrt(mean(variances + (means - mean(means)) ** 2))[varying][flat]
    return Frame.scaled(varying, centre, np.maximum(spread, 2e-12 * half_ranges), covariance)


@dataclass(frozen=True)
class _Assignment:
    """Stands for the labels that `components` give to all the points."""

    trainer: "_Trainer"
    components: Components

    def __len__(self) -> int:
        return len(self.trainer)

    def __getitem__(self, rows: slice) -> Labels:
        return self.trainer.on(rows).labels(self.components)

    def max(self) -> int:
        return len(self.components.means) - 1


@dataclass(frozen=True)
class _Trainer(Trainer):
    """Its `columns` have no points. Those are in `held`."""

    points: Parts
    frame: Frame
    held: list[Held]

    def __len__(self) -> int:
        return len(self.points)

    def on(self, rows: slice) -> Any:
        return Trainer(_columns(self.frame, self.points[rows]), self.covariance, self.rounds, self.tolerance)

    def expect(self, densities: Densities) -> tuple[Moments, float]:
        runtime.checkpoint("fitting the mixture")
        moments, objectives = zip(*collect(partial(_expect, self.covariance, densities), self.held), strict=True)
        return reduce(add, moments), sum(objectives)

    def labels(self, components: Components) -> Any:
        return _Assignment(self, components)

    def moments(self, labels: Any) -> Moments:
        """Of the labels in use."""
        parts = collect(partial(_moments, self.covariance, labels.components), self.held)
        by_label = ([p[c : c + 1] for p in parts if p.counts[c : c + 1].any()] for c in range(labels.max() + 1))
        wholes = [vars(reduce(pooled, found)).values() for found in by_label if found]
        return Moments(*map(np.concatenate, zip(*wholes, strict=True)))


def _extent(points: Floats) -> tuple[Floats, Floats]:
    return points.min(axis=0), points.max(axis=0)


def _mean_and_variance(points: Floats) -> tuple[Floats, Floats]:
    return points.mean(axis=0, dtype=np.float64), points.var(axis=0, dtype=np.float64)


def _columns(frame: Frame, points: Floats) -> Floats:
    return frame.place(as_columns(points[:, frame.varying]))


def _trainer(covariance: str, columns: Floats) -> Trainer:
    """An array that has travelled may be read-only, which would compile the kernels again."""
    return Trainer(np.require(columns, requirements="W"), covariance, 0, 0.0)


def _expect(covariance: str, densities: Densities, columns: Floats) -> tuple[Moments, float]:
    return _trainer(covariance, columns).expect(densities)


def _moments(covariance: str, components: Components, columns: Floats) -> Moments:
    trainer = _trainer(covariance, columns)
    return trainer.moments(trainer.labels(components))
