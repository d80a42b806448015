"""Expectation-maximization for mixtures of Gaussians, on centred and scaled columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Labels
from clusterql.engine.gaussians import SPREAD_SAMPLE, Densities, Moments, Ridge, as_columns, centre_and_spread
from clusterql.engine.vectors.centroids import evenly, on_grid, until_steady, varying_columns
from clusterql.engine.vectors.gmm_model import CONSTANT_VARIANCE, Mixture, posterior, rows_at_once, weighted
from clusterql.engine.vectors.memberships import assign, block_rows, check_size, sorted_order
from clusterql.errors import InputError

COVARIANCES = ("full", "diagonal", "tied", "spherical")
MAX_COVARIANCE_ENTRIES = 20_000_000  # over all components
MAX_FULL_CHANNELS = 2048  # one factoring of a wider covariance takes seconds, and cannot be interrupted
MAX_WORK = 10**12  # multiply-adds in one round: minutes
_REFIT_WORK = 4_000_000_000  # a round's multiply-adds, summed over the refits
_WIDEST_STEP = 2.0  # that of an even flag; a rare one must still be able to mark a cluster
_HOPE = 100  # rounds for which a trial is trusted to keep up its pace
_BLOCKS_AT_ONCE = 32  # whose moments are in memory together

Result = TypeVar("Result")


class Components(NamedTuple):
    means: Floats
    covariances: Floats
    log_weights: Floats


@dataclass(frozen=True)
class Run:
    components: Components
    labels: Labels
    trace: list[float]

    @property
    def objective(self) -> float:
        return self.trace[-1]


@dataclass(frozen=True)
class Frame:
    """From the points' columns to the trainer's: the varying ones, less `centre`, over `scale`."""

    varying: Bools
    centre: Floats  # of all columns
    scale: Floats  # of the varying ones

    @classmethod
    def of(cls, points: Floats, covariance: str, k: int) -> tuple["Frame", Floats]:
        """The frame, and the points in it as (channels, points)."""
        check(len(points), points.shape[1], covariance, k)  # the model has the constant columns too
        varying = varying_columns(points)
        columns = as_columns(points if varying.all() else points[:, varying])
        centre = points[0].astype(np.float64)
        centre[varying], spread = centre_and_spread(columns)
        if not spread.any():
            return cls(np.zeros_like(varying), centre, np.empty(0)), np.zeros_like(columns)
        frame = cls.scaled(varying, centre, spread, covariance)
        return frame, frame.place(columns)

    @classmethod
    def scaled(cls, varying: Bools, centre: Floats, spread: Floats, covariance: str) -> "Frame":
        scale = np.full_like(spread, np.sqrt(np.mean(spread**2))) if covariance == "spherical" else spread
        return cls(varying, centre, scale)

    def place(self, columns: Floats) -> Floats:
        """Move the varying `columns` into the frame, in place."""
        columns -= self.centre[self.varying, None]
        columns /= self.scale[:, None]
        return columns

    def mixture(self, components: Components) -> Mixture:
        """The model in the points' units."""
        k, places = len(components.means), np.flatnonzero(self.varying)
        centroids = np.tile(self.centre, (k, 1))
        centroids[:, places] += components.means * self.scale
        covariances = np.full(centroids.shape, CONSTANT_VARIANCE)
        if components.covariances.ndim == 2:
            covariances[:, places] = components.covariances * self.scale**2
        else:
            covariances = covariances[:, :, None] * np.eye(len(self.centre))
            covariances[:, places[:, None], places] = components.covariances * np.outer(self.scale, self.scale)
        weights = np.exp(components.log_weights)
        return Mixture(centroids, covariances, weights / weights.sum())

    def trace(self, run: Run) -> Floats:
        if not self.varying.any():
            return np.zeros(len(run.trace))
        return np.array(run.trace) - len(run.labels) * np.log(self.scale).sum()


@dataclass(frozen=True)
class Trainer:
    """Maximum likelihood. A subclass with a prior overrides `maximize`, `fitness` and the objective."""

    columns: Floats  # (channels, points)
    covariance: str
    rounds: int
    tolerance: float  # per point
    grain: Floats | None = field(default=None, kw_only=True)  # the variance of each channel's rounding, if it counts

    def __len__(self) -> int:
        return self.columns.shape[1]

    @property
    def full(self) -> bool:
        return self.covariance in ("full", "tied")

    def work(self, k: int) -> int:
        """The multiply-adds of one round."""
        return _work(len(self), len(self.columns), self.full, k)

    def on(self, rows: slice) -> Self:
        return self if rows.step == 1 else replace(self, columns=np.ascontiguousarray(self.columns[:, rows]))

    def unrounded(self) -> Self:
        """Take each value of a column of few values to stand for the interval that rounds to it.

        Otherwise a component that sits on one value of a count or a flag gains more than any real cluster does.
        """
        gaps = np.diff(np.sort(self.columns[:, evenly(len(self), SPREAD_SAMPLE)], axis=1), axis=1)
        steps = gaps.min(axis=1, where=gaps > 1e-9, initial=_WIDEST_STEP)
        coarse = 2 * (gaps > 1e-9).sum(axis=1) < gaps.shape[1]
        return replace(self, grain=coarse * steps**2 / 12) if coarse.any() else self

    @cached_property
    def ridge(self) -> Ridge:
        return Ridge.of(np.ones(len(self.columns)), 0.0 if self.grain is None else self.grain)

    def components(self, means: Floats, covariances: Floats, log_weights: Floats) -> Components:
        """With a grain, a point's log density is the mean over its interval."""
        if self.grain is not None:
            precisions = np.einsum("kii->ki", np.linalg.inv(covariances)) if self.full else 1 / covariances
            log_weights = log_weights - 0.5 * (precisions * self.grain).sum(axis=1)
        return Components(means, covariances, log_weights)

    def maximize(self, moments: Moments) -> Components:
        means, covariances = moments.estimate(self.ridge)
        weights = np.maximum(moments.counts, 1e-10) / moments.counts.sum()
        if self.covariance == "tied":
            covariances[:] = np.einsum("k,kij->ij", weights, covariances)
        elif self.covariance == "spherical":
            covariances[:] = covariances.mean(axis=1, keepdims=True)
        return self.components(means, covariances, np.log(weights))

    def fitness(self, moments: Moments) -> Floats:
        """What each cluster adds to the objective under hard labels, up to a constant for each point."""
        covariances = moments.estimate(self.ridge)[1]
        if self.covariance == "spherical":
            covariances[:] = covariances.mean(axis=1, keepdims=True)
        counts = moments.counts
        return counts * (np.log(np.maximum(counts, 1)) - 0.5 * log_determinants(covariances)) - self.optimism(counts)

    def optimism(self, counts: Floats) -> Floats:
        """How much a full covariance flatters its own points, by AICc. It soars as their count nears the channels'."""
        channels = len(self.columns)
        return self.full * counts * channels * (channels + 3) / 2 / np.maximum(counts - channels - 2, 0.5)

    def weigh(self, logs: Floats) -> tuple[Floats, float]:
        """The shares of a block of points, and the block's part of the objective."""
        return posterior(logs)

    def objective(self, moments: Moments, parts: float) -> float:
        return parts

    def reported(self, components: Components, moments: Moments) -> Components:
        """The mixture that a run ends with, and that gives its labels."""
        return components

    def expect(self, densities: Densities) -> tuple[Moments, float]:
        def block(cut: tuple[int, int]) -> tuple[Moments, float]:
            shares, part = self.weigh(densities.log(self.columns, *cut))
            return Moments.of(self.columns, cut[0], shares, densities.means, self.full), part

        runtime.checkpoint("fitting the mixture")
        blocks = _in_waves(block, runtime.blocks(len(self), rows_at_once(densities)))
        moments, parts = next(blocks)
        for more, part in blocks:
            moments, parts = moments + more, parts + part
        return moments, self.objective(moments, parts)

    def labels(self, components: Components) -> Labels:
        densities = weighted(*components)
        order, size = np.arange(len(components.means)), rows_at_once(densities)
        return assign(lambda *cut: densities.log(self.columns, *cut), len(self), order, size, keep=False).labels

    def run(self, components: Components, goal: float = -np.inf) -> Run:
        """EM. It gives up early where the objective has no hope of reaching `goal`."""
        trace: list[float] = []
        while True:
            moments, objective = self.expect(weighted(*components))
            trace.append(objective)
            # The ridge on the covariances can make a round lose a little, well before the end.
            gain = abs(objective - trace[-2]) if len(trace) > 1 else np.inf
            if gain <= self.tolerance * len(self) or objective + _HOPE * gain < goal or len(trace) > self.rounds:
                components = self.reported(components, moments)
                return Run(components, self.labels(components), trace)
            components = self.maximize(moments)

    def moments(self, labels: Labels) -> Moments:
        """Of each label from 0 up, about its mean."""
        order = np.argsort(labels.astype(np.int16) if labels.max() < 2**15 else labels, kind="stable")
        bins, channels = np.add(labels, 1, dtype=np.intp), len(self.columns)
        sizes = np.bincount(bins)
        order, counts = order[sizes[0] :], sizes[1:].astype(np.float64)
        totals = np.array([np.bincount(bins, channel) for channel in self.columns])
        means = np.divide(totals.T[1:], np.maximum(counts, 1)[:, None], order="C")
        sums, products = np.zeros(means.shape), np.zeros((*means.shape, channels) if self.full else means.shape)

        def block(cut: tuple[int, int]) -> tuple[slice, Moments]:
            """In this order, a block meets few labels."""
            rows = order[slice(*cut)]
            owners = labels[rows]
            met = slice(owners[0], owners[-1] + 1)
            members = (owners == np.arange(met.start, met.stop)[:, None]).astype(np.float64)
            return met, Moments.of(self.columns.take(rows, axis=1), 0, members, means[met], self.full)

        size = min(block_rows(1, products[0].size), max(1024, len(order) // len(counts)))
        for met, part in _in_waves(block, runtime.blocks(len(order), size)):
            sums[met] += part.sums
            products[met] += part.products
        return Moments(means, counts, sums, products)

    def start(self, labels: Labels) -> Components:
        """The components of the labels in use, rounded so that a few points' changing sides leaves them the same."""
        moments = self.moments(labels)
        means, covariances, log_weights = self.maximize(moments[np.flatnonzero(moments.counts)])
        if self.full:
            factors = np.linalg.cholesky(covariances)
            thinnest = np.einsum("kii->ki", factors).min(axis=1, keepdims=True)
            factors = on_grid(factors, thinnest[:, :, None])
            means, covariances = on_grid(means, thinnest), factors @ factors.mT
        else:
            deviations = np.sqrt(covariances)
            means, covariances = on_grid(means, deviations), on_grid(deviations, deviations) ** 2
        order = sorted_order(means)
        return Components(means[order], covariances[order], on_grid(log_weights, 1.0)[order])

    def settle(self, labels: Labels) -> Run:
        """A run whose labels lead back to it."""
        work = self.work(int(labels.max()) + 1)
        return until_steady(labels, self.start, self.run, min(100, max(4, _REFIT_WORK // work)))


def _in_waves(task: Callable[[tuple[int, int]], Result], cuts: list[tuple[int, int]]) -> Iterator[Result]:
    for first in range(0, len(cuts), _BLOCKS_AT_ONCE):
        yield from runtime.parallel(task, cuts[first : first + _BLOCKS_AT_ONCE])


def log_determinants(covariances: Floats) -> Floats:
    channels = covariances.shape[1]
    return -2 * Densities.of(np.zeros((len(covariances), channels)), covariances).log_peaks - channels * math.log(
        math.tau
    )


def _work(rows: int, channels: int, full: bool, k: int) -> int:
    return (rows + channels * full) * k * (channels * (channels if full else 3) + 32)


def check(rows: int, channels: int, covariance: str, k: int) -> None:
    if covariance not in COVARIANCES:
        raise InputError(f"covariance is {covariance!r}. Give one of {', '.join(map(repr, COVARIANCES))}.")
    if k < 1:
        raise InputError(f"k is {k}. Ask for at least 1 cluster.")
    full, k = covariance in ("full", "tied"), min(k, rows)
    check_size(rows, k)
    too_wide = full and (channels > MAX_FULL_CHANNELS or k * channels**2 > MAX_COVARIANCE_ENTRIES)
    if too_wide or _work(rows, channels, full, k) > MAX_WORK:
        raise InputError(
            f"A mixture of {k:,} {covariance} covariances on {rows:,} rows of {channels:,} columns is too large. "
            f"Use {'covariance := ' + repr('diagonal') + ', ' if full else ''}fewer columns or fewer clusters."
            + ("" if too_wide else " Or fit with sample := 100000.")
        )
