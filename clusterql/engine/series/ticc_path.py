"""The states of greatest likelihood under a penalty for each switch (Hallac et al. 2017, section 4.1).

The paper scores whole windows. Here a window that overhangs the end of a segment or of a series counts with the part
that lies inside. So every step gets a state, and windows that straddle a switch neither shift it nor earn a state of
their own. By the chain rule a step's share of its windows is its mean log density given 0, 1, ... steps before it, of
which it has no more than its age: the steps since its segment began.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.gaussians import Densities
from clusterql.engine.gaussians_kernels import LEAST_LOG_DENSITY
from clusterql.engine.jit import lean_kernel
from clusterql.engine.series.hmm_passes import Steps

BLOCK_CELLS = 2**17  # of the largest array of a block of steps
THREADED_FROM = 2**24  # multiplications in all blocks
BLOCKS_AT_ONCE = 16


@dataclass(frozen=True)
class Path:
    labels: Labels
    score: float  # the log-likelihood, less the penalties


class Predictors:
    """Each state's density of a step given those before it, from its covariance of a window."""

    def __init__(self, means: Floats, covariances: Floats) -> None:
        self.states, self.channels = means.shape
        self.window = covariances.shape[1] // self.channels
        shape = (self.states, self.window, self.channels)
        whiteners = Densities.of(np.tile(means, self.window), covariances).whiteners
        logs = np.log(whiteners.diagonal(axis1=1, axis2=2) / (2 * np.pi) ** 0.5)
        self.log_peaks = logs.reshape(shape).sum(axis=2)  # (states, order)
        # For each order, rows that turn (1, the step, the step before, ...) into independent standard errors.
        self.rows = []
        for order in range(self.window):
            weights = whiteners.reshape(*shape, *shape[1:])[:, order, :, order::-1]
            offsets = -np.einsum("sclj,sj->sc", weights, means)
            self.rows.append(np.column_stack([offsets.ravel(), weights.reshape(offsets.size, -1)]))

    def squared_errors(self, columns: Floats, start: int, stop: int) -> Floats:
        """Shaped (order, states, steps). Those of an order above a step's age mean nothing."""
        stacked = np.zeros((1 + self.window * self.channels, stop - start))
        stacked[0] = 1
        squares = np.empty((self.window, self.states, stop - start))
        for order, rows in enumerate(self.rows):
            if (first := max(start, order)) < stop:
                lagged = stacked[1 + order * self.channels :][: self.channels]
                lagged[:, first - start :] = columns[:, first - order : stop - order]
            errors = (rows @ stacked[: rows.shape[1]]).reshape(self.states, self.channels, -1)
            np.einsum("sct,sct->st", errors, errors, out=squares[order])
        return squares


def best_path(predictors: Predictors, steps: Steps, switch_penalty: float) -> Path:
    states, window, channels = predictors.states, predictors.window, predictors.channels
    blocks = runtime.blocks(
        len(steps), max(200, BLOCK_CELLS // max(states * channels, window * channels, states * window))
    )
    threaded = len(steps) * states * (window * channels) ** 2 >= THREADED_FROM
    scores, starts = np.full((states, window), -np.inf), np.zeros(states, np.int64)
    leaders, leads, total = np.empty((len(steps), 2, 2), np.int64), np.zeros(2), 0.0

    def measure(block: tuple[int, int]) -> Floats:
        return predictors.squared_errors(steps.columns, *block)

    for first, last in runtime.blocks(len(blocks), BLOCKS_AT_ONCE):
        runtime.checkpoint("labelling steps")
        wave = blocks[first:last]
        measured = runtime.parallel(measure, wave) if threaded else map(measure, wave)
        for (start, _), squares in zip(wave, measured, strict=True):
            total += _extend_paths(
                squares, predictors.log_peaks, steps.opens, start, float(switch_penalty), scores, starts, leads, leaders
            )
    labels = np.empty(len(steps), np.int32)
    _trace_back(leaders, steps.opens, labels)
    return Path(labels, total)


@lean_kernel
def _extend_paths(
    squares: Floats,
    log_peaks: Floats,
    opens: Bools,
    first: int,
    penalty: float,
    scores: Floats,
    starts: Ints,
    leads: Floats,
    leaders: Ints,
) -> float:
    """Go on through a block of steps, and return what the best path gains.

    `scores` has the best path into each state and age, and `starts` where the segment of the last age began.
    `leads` has the scores of the two best states, and `leaders[step]` each one's number and the start of its segment.
    """
    window, states, length = squares.shape
    total, oldest = 0.0, window - 1
    for offset in range(length):
        step = first + offset
        top, runner_up = leads[0], leads[1]
        leads[0] = leads[1] = -np.inf
        for state in range(states):
            fresh = opens[step]
            entry = 0.0 if fresh else (runner_up if state == leaders[step - 1, 0, 0] else top) - top - penalty
            best, best_start, earlier_orders = -np.inf, step, 0.0
            for age in range(window):
                held = -np.inf if fresh else scores[state, age] - top
                start = step - age
                if age == oldest:
                    if held >= entry:
                        entry, start = held, starts[state]
                    starts[state] = start
                log = log_peaks[state, age] - 0.5 * squares[age, state, offset]
                log = log if log > LEAST_LOG_DENSITY else LEAST_LOG_DENSITY  # a NaN from overflow too
                score = scores[state, age] = entry + (earlier_orders + (window - age) * log) / window
                if score >= best and score > -np.inf:
                    best, best_start = score, start
                earlier_orders += log
                entry = held
            if state == 0 or best > leads[0]:
                leads[1], leads[0] = leads[0], best
                leaders[step, 1, 0], leaders[step, 1, 1] = leaders[step, 0, 0], leaders[step, 0, 1]
                leaders[step, 0, 0], leaders[step, 0, 1] = state, best_start
            elif state == 1 or best > leads[1]:
                leads[1] = best
                leaders[step, 1, 0], leaders[step, 1, 1] = state, best_start
        total += leads[0]
    return total


@lean_kernel
def _trace_back(leaders: Ints, opens: Bools, labels: Labels) -> None:
    state, start = -1, len(labels)
    for step in range(len(labels) - 1, -1, -1):
        if step < start:
            rank = 1 if leaders[step, 0, 0] == state and not opens[step + 1] else 0
            state, start = leaders[step, rank, 0], leaders[step, rank, 1]
        labels[step] = state
