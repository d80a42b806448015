"""Baum-Welch re-estimation of a Gaussian hidden Markov model (Baum et al. 1970; Rabiner 1989).

Where states overlap, EM creeps, and SQUAREM (Varadhan and Roland 2008) leaps ahead along its path.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.gaussians import Moments, Ridge
from clusterql.engine.jit import kernel
from clusterql.engine.series.hmm_passes import Model, Passes, Steps

PSEUDOCOUNT = 1e-3  # nothing is impossible, and a state that is never left still has a row that sums to 1
MARGIN = 200  # steps that a block reads beyond each of its ends
BLOCKS_AT_ONCE = 256  # bounds the memory that their counts take


@dataclass(frozen=True)
class Counts:
    """All that the M step needs to know of the steps."""

    openings: Floats  # (states,)
    flows: Floats  # (from, to)
    moments: Moments
    log_likelihood: float = 0.0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.openings + other.openings,
            self.flows + other.flows,
            self.moments + other.moments,
            self.log_likelihood + other.log_likelihood,
        )


@dataclass(frozen=True)
class Trainer:
    """Fits models to one set of steps."""

    steps: Steps
    centre: Floats  # (channels,)
    spread: Floats  # (channels,)
    full: bool
    blur: float = 0.0  # see `Ridge.of`

    @cached_property
    def ridge(self) -> Ridge:
        return Ridge.of(self.spread, self.blur)

    @cached_property
    def units(self) -> Floats:
        return np.where(self.spread > 0, self.spread, 1.0)

    def points(self, indices: Ints) -> Floats:
        """Steps as rows, in units that suit k-means."""
        return (self.steps.columns.T[indices] - self.centre) / self.units

    def expect(self, model: Model) -> Counts:
        passes, steps = Passes(model), self.steps

        def count_block(block: tuple[int, int]) -> Counts:
            start, stop = block
            posteriors, flows, log_likelihood = passes.smooth(steps, start, stop, MARGIN)
            moments = Moments.of(steps.columns, start, posteriors, model.means, self.full)
            return Counts(posteriors.compress(steps.opens[start:stop], 1).sum(axis=1), flows, moments, log_likelihood)

        return self._sum_over_blocks(count_block, passes.states)

    def tally(self, labels: Labels) -> Counts:
        """The counts of a known path. Steps labelled -1 are left out."""
        states, steps = int(labels.max()) + 1, self.steps
        origins = np.tile(self.centre, (states, 1))

        def count_block(block: tuple[int, int]) -> Counts:
            start, stop = block
            members = (labels[start:stop] == np.arange(states, dtype=np.int32)[:, None]).astype(np.float64)
            first = max(start, 1)
            sources, targets = labels[first - 1 : stop - 1], labels[first:stop]
            moves = (sources * states + targets)[(sources >= 0) & (targets >= 0) & ~steps.opens[first:stop]]
            return Counts(
                members.compress(steps.opens[start:stop], 1).sum(axis=1),
                np.bincount(moves, minlength=states**2).reshape(states, states).astype(np.float64),
                Moments.of(steps.columns, start, members, origins, self.full),
            )

        return self._sum_over_blocks(count_block, states)

    def maximize(self, counts: Counts, pseudocount: float = PSEUDOCOUNT) -> Model:
        initial, transitions = normalized(counts.openings + pseudocount), normalized(counts.flows + pseudocount)
        return Model(initial, transitions, *self.gaussians(counts.moments))

    def gaussians(self, moments: Moments) -> tuple[Floats, Floats]:
        return moments.estimate(self.ridge)

    def model_of(self, labels: Labels) -> Model:
        """A start for EM. It allows for moves that the path lacks, since EM is slow to revive them."""
        return self.maximize(self.tally(labels), pseudocount=0.1)

    def train(self, model: Model, rounds: int, tolerance: float) -> tuple[Model, list[float]]:
        """EM until a round gains less than `tolerance` per step. Gives the log-likelihood before each round too."""
        trace: list[float] = []
        recent = [model]  # each but the first is the plain EM update of the one before
        reach = 4.0
        while len(trace) < rounds:
            runtime.checkpoint(f"round {len(trace) + 1}")
            counts = None
            if len(recent) == 3:
                leap, length = self._extrapolate(recent, reach)
                recent = recent[-1:]
                if leap is not None:
                    trial = self.expect(leap)
                    if trial.log_likelihood >= trace[-1] + 0.5 * (trace[-1] - trace[-2]):  # as a plain round would
                        counts, recent, reach = trial, [], max(reach, 2 * length)
                    else:
                        reach = max(2.0, length / 2)
            counts = counts or self.expect(recent[-1])
            recent.append(self.maximize(counts))
            trace.append(counts.log_likelihood)
            if _has_converged(trace, tolerance * len(self.steps)):
                break
        return recent[-1], trace

    def _extrapolate(self, recent: list[Model], reach: float) -> tuple[Model | None, float]:
        """Where three successive models are heading (SQUAREM), and the step length, unless they are nearly there.

        It works on square roots, whose squares are valid parameters wherever the leap lands.
        """
        first, second, third = map(self._roots, recent)
        move, turn = second - first, third - 2 * second + first
        speed, bend = float((move * move).sum()), float((turn * turn).sum())
        length = min((speed / bend) ** 0.5, reach) if bend > 0 else 0.0
        if length < 1.5:
            return None, length
        landing, states = first + 2 * length * move + length**2 * turn, len(first)
        gaussians = landing[:, states:].reshape(states, len(self.units), -1) * self.units[:, None]
        means, roots = gaussians[:, :, 0].copy(), gaussians[:, :, 1:]
        covariances = roots @ roots.mT if self.full else roots[:, :, 0] ** 2
        variances = np.einsum("kii->ki", covariances) if self.full else covariances
        variances += 1e-9 * (variances + 1e-3 * self.units**2)
        return Model(recent[-1].initial, normalized(landing[:, :states] ** 2 + 1e-30), means, covariances), length

    def _roots(self, model: Model) -> Floats:
        """A row for each state: the roots of its transitions, then each channel's mean and row of the covariance's."""
        roots = np.linalg.cholesky(model.covariances) if self.full else np.sqrt(model.covariances)[:, :, None]
        gaussians = np.concatenate([model.means[:, :, None], roots], axis=2) / self.units[:, None]
        return np.concatenate([np.sqrt(model.transitions), gaussians.reshape(len(roots), -1)], axis=1)

    def _sum_over_blocks(self, count_block: Callable[[tuple[int, int]], Counts], states: int) -> Counts:
        blocks = self.steps.blocks(states, self.full)
        if len(blocks) == 1:
            return count_block(blocks[0])
        totals: list[Counts] = []
        for start, stop in runtime.blocks(len(blocks), BLOCKS_AT_ONCE):
            first, *rest = totals + runtime.parallel(count_block, blocks[start:stop])
            totals = [sum(rest, first)]
        return totals[0]


def _has_converged(trace: list[float], least_gain: float) -> bool:
    """A small gain counts only if the gains fall steeply, or if a whole cycle with its leap gained as little."""
    gains = [abs(later - earlier) for earlier, later in pairwise(trace[-4:])]  # a prior can make the likelihood fall
    if not gains or gains[-1] >= least_gain:
        return False
    steep = gains[-1] <= (least_gain if len(gains) == 1 else max(least_gain, gains[-2])) / 50
    return steep or (len(gains) == 3 and sum(gains) < least_gain)


def normalized(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


def in_order_of_appearance(labels: Labels) -> tuple[Labels, Ints]:
    """Labels renumbered without gaps, so that equal partitions are equal arrays, and the old number of each new one."""
    numbers = np.full(labels.max() + 1, -1, dtype=np.int32)
    renumbered = np.array(labels, dtype=np.int32)
    used = _renumber(renumbered, numbers)
    return renumbered, np.argsort(numbers)[len(numbers) - used :]


@kernel
def _renumber(labels: Labels, numbers: Labels) -> int:
    used = 0
    for step in range(len(labels)):
        label = labels[step]
        if label >= 0:
            if numbers[label] < 0:
                numbers[label] = used
                used += 1
            labels[step] = numbers[label]
    return used
