"""EM for models in which each document mixes topics.

A round gives each word to the topics in proportion to (the document's count in the topic + alpha) times (the term's
count in the topic + beta) / (the topic's size + terms * beta). That finds a mode of the posterior, and has the form of
collapsed inference (Asuncion, Welling, Smyth and Teh 2009, "On smoothing and inference for topic models").
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics.admixture_model import LEAST_WEIGHT, infer
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.sketch import FEW, Sketch
from clusterql.engine.topics.tables import padded
from clusterql.engine.topics.words import TINY_PRIOR, Words
from clusterql.errors import InputError

MAX_PRIOR = 1e6
_ITERATIONS = 200
_TOLERANCES = (3e-4, 3e-3)  # by default
_NOISE = 0.2  # over the root of the number of words: smaller gains per word fit the sample and not the topics
_REACH = 6  # times a round's gain: about the most that all later rounds add
_FULL_ROUNDS = 4  # on all of a large corpus, after its sample has settled
_FIRST_STEPS = 12
_STEPS = 3  # updates of a document's shares in a round
_CALM = 2e-3
_BLUR = 0.1  # of a start's counts are spread over all topics, since EM is slow to raise a count from nothing
_SAMPLE = 20_000  # documents, and 100 for each topic, on which a cold start is made
_BLOCK_CELLS = 1 << 22
_STARTS = 4
_START_WORK = 400_000_000  # cells x topics, summed over the default starts


def check_priors(**priors: float | None) -> None:
    for name, value in priors.items():
        if value is not None and not TINY_PRIOR <= value <= MAX_PRIOR:
            raise InputError(
                f"{name} is {value}. Give a value from {TINY_PRIOR:f} to {MAX_PRIOR:,.0f}, or leave it out."
            )


@dataclass(frozen=True)
class Run:
    counts: Floats  # float32 (terms, k): expected words
    shares: Floats  # float32 (documents, k, padded): expected words plus the prior
    prior: Floats
    trace: tuple[float, ...]

    @property
    def k(self) -> int:
        return len(self.prior)

    @property
    def labels(self) -> Labels:
        return self.shares.argmax(axis=1).astype(np.int32)


@dataclass(frozen=True)
class Trainer:
    words: Words
    alpha: float | None  # for each topic. None is 1 / k
    beta: float
    max_iterations: int | None
    tolerance: float  # the gain per word at which a run ends

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        k: int,
        alpha: float | None,
        beta: float,
        max_iterations: int | None,
        tolerance: float | None,
    ) -> Self:
        words = Words.to_learn(corpus, min(k, len(corpus)))
        if tolerance is None:
            tolerance = float(np.clip(_NOISE / np.sqrt(words.sizes.sum()), *_TOLERANCES))
        return cls(words, alpha, beta, max_iterations, tolerance)

    @property
    def enough(self) -> float:
        return self.tolerance * float(self.words.sizes.sum())

    def prior(self, k: int) -> Floats:
        return even_prior(k, self.alpha)

    def next_prior(self, shares: Floats, prior: Floats) -> Floats:
        return prior

    def table(self, counts: Floats) -> Floats:
        """The M-step."""
        table = padded(*counts.shape)
        sizes = counts.sum(axis=0, dtype=np.float64) + self.beta * len(counts)
        table[:, : len(sizes)] = np.maximum((counts + np.float32(self.beta)) / sizes.astype(np.float32), LEAST_WEIGHT)
        return table

    def round(self, table: Floats, shares: Floats, prior: Floats) -> tuple[float, Floats]:
        """Updates `shares`. Returns the log of the posterior, less a constant, and the new counts."""
        k = len(prior)
        likelihood, counts = self.words.expect(table, prior, shares, _STEPS, _CALM, learn=True)
        objective = likelihood + self.beta * np.log(table[:, :k]).sum(dtype=np.float64)
        for first, last in runtime.blocks(len(shares), 1 + _BLOCK_CELLS // k):
            runtime.checkpoint()
            some = shares[first:last, :k]
            objective += (prior * np.log(some / some.sum(axis=1, keepdims=True)).sum(axis=0, dtype=np.float64)).sum()
        return float(objective), counts

    def run(self, table: Floats, k: int, shares: Floats | None = None, goal: float = -np.inf) -> Run:
        """EM from a table of topics. It takes `shares` over, and gives up once the `goal` is out of reach."""
        prior, enough = self.prior(k), self.enough
        shares = self.words.even_shares(k) if shares is None else shares
        rounds = self.max_iterations or _ITERATIONS
        trace: list[float] = []
        while True:
            runtime.checkpoint(f"{k} topics, round {len(trace) + 1}")
            objective, counts = self.round(table, shares, prior)
            prior = self.next_prior(shares, prior)
            trace.append(objective)
            gain = abs(objective - trace[-2]) if len(trace) > 1 else np.inf
            if len(trace) >= rounds or gain <= enough or objective + _REACH * gain < goal:
                return Run(counts, shares, prior, tuple(trace))
            table = self.table(counts)

    def resume(self, table: Floats, k: int, goal: float = -np.inf) -> Run:
        """EM from topics that are already good, and that shares which lag behind would spoil."""
        return self.run(table, k, infer(self.words, table, self.prior(k), _FIRST_STEPS), goal)

    def from_labels(self, labels: Ints, k: int) -> Run:
        return self.run(self.table(blurred(self.words.tally(labels, k))), k)

    def scout(self, k: int) -> Self:
        """On a sample, if the corpus is large."""
        return replace(self, words=self.words.some(self.words.sample(max(_SAMPLE, 100 * k))))

    def adopt(self, scout: Self, run: Run) -> Run:
        if scout.words is self.words:
            return run
        return replace(self, max_iterations=self.max_iterations or _FULL_ROUNDS).resume(scout.table(run.counts), run.k)

    def cold(self, k: int, seed: int, restarts: int | None) -> Run:
        """EM from the best of several sketches."""
        if k == 1:
            return self.from_labels(np.zeros(len(self.words), np.int32), k)
        sketch, work = Sketch.of(self.words), len(self.words.terms) * max(k, 32)
        # Bisection tries each split many times, and with few documents for each topic all starts end alike.
        useful = 1 if k > FEW else max(1, min(_STARTS, len(self.words) // (2 * k)))
        starts = restarts or min(useful, max(2, _START_WORK // work))

        def start(number: int) -> tuple[float, Labels]:
            return sketch.partition(k, np.random.default_rng([seed % 2**64, number]))

        found = runtime.spread(start, range(starts), threaded=work > 1_000_000)
        return self.from_labels(max(found, key=lambda partition: partition[0])[1], k)


def even_prior(k: int, alpha: float | None) -> Floats:
    return np.full(k, 1 / k if alpha is None else float(alpha))


def blurred(counts: Floats) -> Floats:
    sizes = counts.sum(axis=0)
    return (1 - _BLUR) * counts + _BLUR * counts.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
