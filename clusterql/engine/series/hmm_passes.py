"""The passes of a Gaussian hidden Markov model over its steps: forward, backward and Viterbi (Rabiner 1989).

Each works through blocks of steps, so that its arrays stay in cache and a long series can be interrupted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.gaussians import Densities, as_columns, log_ratios
from clusterql.engine.gaussians_kernels import vectorized
from clusterql.engine.jit import lean_kernel
from clusterql.engine.series.collection import SeriesSet

# With these floors no step has probability 0, and no product is a slow denormal number.
LEAST_PROBABILITY = 1e-60
LEAST_LOG_RATIO = -250.0  # of a state's density to the step's highest


@dataclass(frozen=True)
class Model:
    initial: Floats  # (states,)
    transitions: Floats  # (from, to); rows sum to 1
    means: Floats  # (states, channels)
    covariances: Floats  # (states, channels) if diagonal, else (states, channels, channels)


@dataclass(frozen=True)
class Steps:
    """The steps of all series, end to end."""

    columns: Floats  # (channels, steps)
    opens: Bools  # (steps,), true at the first step of a series

    @classmethod
    def of(cls, series: SeriesSet) -> "Steps":
        opens = np.zeros(len(series.values), dtype=np.bool_)
        opens[series.offsets[:-1]] = True
        return cls(as_columns(series.values), opens)

    def __len__(self) -> int:
        return len(self.opens)

    def stretches(self, count: int, length: int, random: np.random.Generator) -> tuple["Steps", Ints]:
        """A stretch from each of `count` equal parts, as a series of its own; and the positions of their steps."""
        part = len(self) / count
        firsts = (np.arange(count) * part + random.uniform(0, part - length, count)).astype(np.int64)
        chosen = (firsts[:, None] + np.arange(length)).ravel()
        opens = self.opens[chosen]
        opens[::length] = True
        return Steps(self.columns.take(chosen, axis=1), opens), chosen

    def blocks(self, states: int, full: bool) -> list[tuple[int, int]]:
        work_per_step = states * (4 * states + len(self.columns) ** (2 if full else 1))
        # Not a power of two, at which the rows of a block would compete for the same cache lines.
        return runtime.blocks(len(self), min(max(400_000_000 // work_per_step, 1000), 8200))


class Passes:
    """One model, ready to run over any steps."""

    def __init__(self, model: Model) -> None:
        self.states = len(model.means)
        self.full = model.covariances.ndim == 3
        self.densities = Densities.of(model.means, model.covariances)
        self.initial = np.maximum(model.initial, LEAST_PROBABILITY, dtype=np.float64)
        self.transitions = np.maximum(model.transitions, LEAST_PROBABILITY, dtype=np.float64, order="C")

    @cached_property
    def arrivals(self) -> Floats:
        """The transitions as (to, from)."""
        return self.transitions.T.copy()

    def _log_ratios(self, steps: Steps, start: int, stop: int) -> tuple[Floats, Floats]:
        """Log densities (states, steps) less each step's highest, and that highest."""
        logs = self.densities.log(steps.columns, start, stop)
        return logs, log_ratios(logs, LEAST_LOG_RATIO)

    def forward(self, steps: Steps, start: int, stop: int, belief: Floats) -> tuple[Floats, Floats, Floats]:
        """Scaled densities, filtered state probabilities, and each step's log probability given those before it.

        `belief` comes in as the state probabilities of the step before `start`, and leaves as those of the last step.
        """
        ratios, highest = self._log_ratios(steps, start, stop)
        np.exp(ratios, out=ratios)
        filtered, scales = np.empty((stop - start, self.states)), np.empty(stop - start)
        _forward(ratios, steps.opens[start:stop], self.initial, self.arrivals, belief, filtered, scales)
        return ratios, filtered, highest + np.log(scales)

    def smooth(self, steps: Steps, start: int, stop: int, margin: int) -> tuple[Floats, Floats, float]:
        """Posteriors (states, steps), expected transitions into these steps, and their log-likelihood.

        They are conditioned on `margin` further steps at each end and not on the whole series, which lets the blocks of
        one series run side by side. A chain forgets at an exponential rate, so little is lost.
        """
        first, last = max(start - margin, 0), min(stop + margin, len(steps))
        ratios, filtered, logs = self.forward(steps, first, last, np.full(self.states, 1 / self.states))
        posteriors, flows = np.empty((self.states, stop - start)), np.zeros((self.states, self.states))
        scratch = np.ones((2, self.states))
        _backward(
            ratios, steps.opens[first:last], self.transitions, filtered, start - first, scratch, posteriors, flows
        )
        return posteriors, flows * self.transitions, float(logs[start - first : stop - first].sum())

    def log_likelihood(self, steps: Steps) -> float:
        belief, total = np.zeros(self.states), 0.0
        for start, stop in steps.blocks(self.states, self.full):
            runtime.checkpoint("scoring")
            total += float(self.forward(steps, start, stop, belief)[2].sum())
        return total

    def shortfalls(self, steps: Steps, path: Labels, best: Labels) -> Floats:
        """By how much each stretch where `path` leaves `best` lowers its log probability."""
        apart = path != best
        touched = apart | np.roll(apart, 1)  # the move back counts too
        log_initial, log_transitions = np.log(self.initial), np.log(self.transitions)
        losses = []
        for start, stop in steps.blocks(self.states, self.full):
            runtime.checkpoint("comparing paths")
            at = start + np.flatnonzero(touched[start:stop])
            logs = self.densities.log(steps.columns.take(at, axis=1), 0, len(at))
            better, worse = (
                logs[labels[at], np.arange(len(at))]
                + np.where(steps.opens[at], log_initial[labels[at]], log_transitions[labels[at - 1], labels[at]])
                for labels in (best, path)
            )
            losses.append(better - worse)
        stretches = np.cumsum(~np.roll(apart, 1)[touched])
        return np.bincount(stretches, np.concatenate(losses)).astype(np.float64)

    def viterbi(self, steps: Steps) -> Labels:
        """The most probable state of every step, exactly. There are at most 256 states."""
        blocks = steps.blocks(self.states, self.full)
        log_initial, log_arrivals = np.log(self.initial), np.log(self.arrivals)
        scores, sources = np.zeros((2, self.states)), np.empty((len(steps), self.states), dtype=np.uint8)
        for start, stop in blocks:
            runtime.checkpoint("decoding")
            logs = self._log_ratios(steps, start, stop)[0]
            _extend_paths(logs, steps.opens[start:stop], log_initial, log_arrivals, scores, sources[start:stop])
        labels, state = np.empty(len(steps), dtype=np.int32), int(scores[0].argmax())
        for start, stop in reversed(blocks):
            runtime.checkpoint("decoding")
            state = _trace_back(sources[start:stop], state, labels[start:stop])
        return labels


@vectorized
def _forward(
    ratios: Floats, opens: Bools, initial: Floats, arrivals: Floats, belief: Floats, filtered: Floats, scales: Floats
) -> None:
    states, length = ratios.shape
    for step in range(length):
        scale = 0.0
        for state in range(states):
            predicted = 0.0
            for source in range(states):
                predicted += belief[source] * arrivals[state, source]
            joint = (initial[state] if opens[step] else predicted) * ratios[state, step]
            filtered[step, state] = joint
            scale += joint
        scales[step] = scale
        inverse = 1 / scale
        for state in range(states):
            belief[state] = filtered[step, state] = filtered[step, state] * inverse
            ratios[state, step] *= inverse


@vectorized
def _backward(
    ratios: Floats,
    opens: Bools,
    transitions: Floats,
    filtered: Floats,
    first: int,
    scratch: Floats,
    posteriors: Floats,
    flows: Floats,
) -> None:
    """Fill `posteriors` from step `first` on. `flows` sums the expected transitions, over their probabilities."""
    states, length = ratios.shape
    future, evidence = scratch[0], scratch[1]
    for step in range(length - 1, first - 1, -1):
        counted = step - first < posteriors.shape[1]
        for state in range(states):
            evidence[state] = future[state] * ratios[state, step]
            if counted:
                posteriors[state, np.uint64(step - first)] = future[state] * filtered[step, state]
        if opens[step] or step == 0:
            for state in range(states):
                future[state] = 1.0
            continue
        for source in range(states):
            total, share = 0.0, filtered[np.uint64(step - 1), source] if counted else 0.0
            for state in range(states):
                total += transitions[source, state] * evidence[state]
                flows[source, state] += share * evidence[state]
            future[source] = total


@lean_kernel
def _extend_paths(
    logs: Floats, opens: Bools, log_initial: Floats, log_arrivals: Floats, scores: Floats, sources: Ints
) -> None:
    """scores[0] holds the log probability of the best path into each state, less that of the best of all."""
    states, length = logs.shape
    for step in range(length):
        top = -np.inf
        for state in range(states):
            best, best_source = -np.inf, 0
            for source in range(states):
                score = scores[0, source] + (log_initial[state] if opens[step] else log_arrivals[state, source])
                best_source = source if score > best else best_source
                best = score if score > best else best
            sources[step, state] = best_source
            scores[1, state] = best + logs[state, step]
            top = max(top, scores[1, state])
        for state in range(states):
            scores[0, state] = scores[1, state] - top


@lean_kernel
def _trace_back(sources: Ints, state: int, labels: Labels) -> int:
    for step in range(len(labels) - 1, -1, -1):
        labels[step] = state
        state = sources[step, state]
    return state
