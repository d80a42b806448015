"""Alternating non-negative least squares, by coordinate descent (HALS: Cichocki and Phan 2009) with extrapolation (Ang
and Gillis 2019).

Documents are about `loadings` (documents, k) times the transpose of `topics` (terms, k). With one factor fixed, each
row of the other is a small problem of its own, so one kernel serves both. Factors are float32, padded to whole vectors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.labels import argsort, positions
from clusterql.engine.lanes import LANES, add_squared_gap, below, load, multiply_add, spread, store, where_less
from clusterql.engine.topics.sparse import Rows, frozen, rows_of
from clusterql.engine.topics.tables import padded, weighted_rows

_TASK_WORK = 2**24
_SWEEPS = 2
_MOST_SWEEPS = 300
_CALM = 1e-6  # of a row's length: a sweep that changes it by less is the last
_LEAST = 1e-12  # smaller values are 0, since subnormal products are slow
_NUDGE_ROUNDS = 25
_NUDGE_LOSS = 0.002  # of what the topics explain
_NEAR = 0.75  # of a document's largest loading


@dataclass(frozen=True)
class Matrix:
    offsets: Ints
    columns: Labels
    values: Floats

    @staticmethod
    def of(offsets: Ints, columns: Ints, values: Floats) -> "Matrix":
        return Matrix(frozen(offsets, np.int64), frozen(columns, np.int32), frozen(values, np.float32))

    def solve(self, fixed: Floats, k: int, free: Floats, sweeps: int = _MOST_SWEEPS, *, scored: bool = True) -> float:
        """Improve `free` in place. If `scored`, returns the matrix's squared norm less the squared error."""
        gram, width = _gram(fixed, k), fixed.shape[1]

        def solve_some(task: tuple[int, int]) -> float:
            offsets, room = self.offsets[task[0] : task[1] + 1], padded(2 * k + width // LANES, LANES)
            scratch = room[2 * k :].ravel(), room[:k], room[k : 2 * k]
            return _solve(offsets, self.columns, self.values, fixed, gram, sweeps, scored, free[task[0] :], *scratch)

        # A task takes whole batches of rows, since a lane that is left empty costs as much as any.
        work = len(self.columns) * width // (len(free) + 1) + k * k * min(sweeps, 20) // 4
        return sum(
            runtime.parallel(solve_some, runtime.blocks(len(free), (_TASK_WORK // (work * LANES + 1) + 1) * LANES))
        )


@dataclass(frozen=True)
class Factors:
    topics: Floats  # (terms, k padded), each of length 1 or 0
    k: int
    trace: list[float]  # the squared error after each round


@dataclass(frozen=True)
class Trainer:
    documents: Rows
    by_document: Matrix
    by_term: Matrix
    max_iterations: int

    @staticmethod
    def of(documents: Rows, known: Ints, max_iterations: int) -> "Trainer":
        """Its terms are positions in `known`."""
        documents = rows_of(documents.offsets, positions(known, documents.terms), documents.values, len(known))
        order, owners = argsort(documents.terms), np.repeat(np.arange(documents.height), documents.sizes)
        offsets = np.cumsum(np.bincount(documents.terms + 1, minlength=documents.width + 1))
        by_term = Matrix.of(offsets, owners[order], documents.values[order])
        return Trainer(documents, Matrix.of(*documents[:3]), by_term, max_iterations)

    def train(self, labels: Labels, tolerance: float) -> Factors:
        """From the clusters' centroids, until a round explains less than a share `tolerance` more."""
        count, k = len(labels), int(labels.max()) + 1
        loadings, topics = padded(count, k), padded(len(self.by_term.offsets) - 1, k)
        loadings[np.arange(count), labels] = labels >= 0
        self.by_term.solve(loadings, k, topics, 1, scored=False)
        explained = self.by_document.solve(topics, k, loadings, _SWEEPS)
        trace, trial, momentum = [count - explained], padded(len(topics), k), 0.0
        last = topics.copy()
        for _ in range(self.max_iterations):
            runtime.checkpoint("factorizing")
            self.by_term.solve(loadings, k, topics, _SWEEPS, scored=False)
            _extrapolate(topics.ravel(), last.ravel(), momentum, trial.ravel())
            reached = self.by_document.solve(trial, k, loadings, _SWEEPS)
            if reached < explained and momentum:
                trial[:], momentum = topics, 0.0
                reached = self.by_document.solve(trial, k, loadings, _SWEEPS)
            topics, trial, gain, explained = trial, topics, reached - explained, reached
            trace.append(max(count - explained, 0.0))
            if gain <= tolerance * explained:
                break
            momentum += (0.9 - momentum) / 4
        return Factors(_normalized(topics, k), k, trace)

    def nudge(self, factors: Factors, wanted: Labels) -> Factors:
        """Topics that explain nearly as much, under which the documents that miss their `wanted` label by little get
        it. If none are found, the factors as they were.

        This is the relaxation method for linear inequalities (Motzkin and Schoenberg 1954): a little of each stray is
        added to its topic, which in so many dimensions hardly disturbs the others.
        """
        topics, count = factors.topics, len(wanted)
        loadings, everyone = padded(count, factors.k), np.arange(count)
        least = (1 - _NUDGE_LOSS) * (count - factors.trace[-1])
        for _ in range(_NUDGE_ROUNDS):
            if self.by_document.solve(topics, factors.k, loadings) < least:
                break
            best = loadings.argmax(axis=1)
            largest, own = loadings[everyone, best], loadings[everyone, wanted]
            strays = np.flatnonzero((wanted >= 0) & (best != wanted) & (own > _NEAR * largest))
            if not len(strays):
                return Factors(topics, factors.k, factors.trace)
            steps, part = (1.002 * largest - own)[strays], self.documents.take(strays)
            topics = topics.copy()
            cells = part.terms, np.repeat(wanted[strays], part.sizes)
            np.add.at(topics, cells, (part.values * np.repeat(steps, part.sizes)).astype(np.float32))
            topics = _normalized(topics, factors.k)
        return factors


def _normalized(topics: Floats, k: int) -> Floats:
    lengths = np.ones(topics.shape[1], np.float32)
    lengths[:k] = np.sqrt(_gram(topics, k).diagonal())
    return np.divide(topics, np.where(lengths > 0, lengths, 1), out=padded(*topics.shape))


def _gram(factor: Floats, k: int) -> Floats:
    """Summed over blocks in float64, since the error is a small difference of large sums. BLAS has one thread."""
    total = np.zeros((k, k))
    for start, stop in runtime.blocks(len(factor), 1024):
        runtime.checkpoint()
        block = factor[start:stop, :k]
        total += block.T @ block
    return total.astype(np.float32)


@lean_kernel
def _extrapolate(new: Floats, last: Floats, momentum: float, ahead: Floats) -> None:
    for place in range(len(new)):
        ahead[place] = max(new[place] + np.float32(momentum) * (new[place] - last[place]), np.float32(0))
        last[place] = new[place]


@lean_kernel
def _solve(
    offsets: Ints,
    columns: Labels,
    values: Floats,
    fixed: Floats,
    gram: Floats,
    sweeps: int,
    scored: bool,
    free: Floats,
    product: Floats,
    targets: Floats,
    solutions: Floats,
) -> float:
    """Rows go through the descent LANES at a time: `targets` and `solutions` are (k, LANES)."""
    explained, k = 0.0, len(targets)
    for batch in range(0, len(offsets) - 1, LANES):
        rows = min(LANES, len(offsets) - 1 - batch)
        for lane in range(rows):
            first, stop = offsets[batch + lane], offsets[batch + lane + 1]
            for slot in range(len(product) // LANES):
                store(product, slot, weighted_rows(columns[first:stop], values[first:stop], fixed, slot))
            for topic in range(k):
                targets[topic, lane], solutions[topic, lane] = product[topic], free[batch + lane, topic]
        _descend(gram, sweeps, scored, targets, solutions, product)
        for lane in range(rows):
            explained += product[lane]
            for topic in range(k):
                free[batch + lane, topic] = solutions[topic, lane]
    return explained


@lean_step
def _residual(gram: Floats, topic: int, targets: Floats, solutions: Floats) -> Any:
    """Two sums in turn hide the latency of each."""
    even, odd, k = load(targets, topic), spread(np.float32(0)), len(targets)
    for other in range(1, k, 2):
        even = multiply_add(spread(-gram[topic, other - 1]), load(solutions, other - 1), even)
        odd = multiply_add(spread(-gram[topic, other]), load(solutions, other), odd)
    if k % 2:
        even = multiply_add(spread(-gram[topic, k - 1]), load(solutions, k - 1), even)
    return multiply_add(spread(np.float32(1)), even, odd)


@lean_step
def _descend(gram: Floats, sweeps: int, scored: bool, targets: Floats, solutions: Floats, explained: Floats) -> None:
    """A lane stops once it is calm, so its result does not depend on the other lanes."""
    zero, one, least = spread(np.float32(0)), spread(np.float32(1)), spread(np.float32(_LEAST))
    live = one
    for _ in range(sweeps):
        moved = size = zero
        for topic in range(len(targets)):
            old, usable = load(solutions, topic), gram[topic, topic] > 0
            rate = multiply_add(live, spread(np.float32(1 / gram[topic, topic] if usable else 0)), zero)
            new = multiply_add(rate, _residual(gram, topic, targets, solutions), old if usable else zero)
            new = where_less(new, least, zero, new)
            store(solutions, topic, new)
            moved, size = add_squared_gap(moved, new, old), multiply_add(new, new, size)
        live = where_less(multiply_add(spread(np.float32(_CALM**2)), size, zero), moved, one, zero)
        if not below(zero, live):
            break
    total = zero
    for topic in range(len(targets) * scored):
        both = multiply_add(one, load(targets, topic), _residual(gram, topic, targets, solutions))
        total = multiply_add(load(solutions, topic), both, total)
    store(explained, 0, total)
