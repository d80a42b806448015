"""EM for models in which each document mixes topics.

A round gives each word to the topics in proportion to (the document's count in the topic + alpha) times (the term's
count in the topic + beta) / (the topic's size + terms * beta). That finds a mode of the posterior, and has the form of
collapsed inference (Asuncion, Welling, Smyth and Teh 2009, "On smoothing and inference for topic models").
"""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics.admixture_model import LEAST_WEIGHT, infer
from clusterql.engine.topics.admixture_passes import padded
from clusterql.engine.topics.sketch import Sketch
from clusterql.engine.topics.words import Words

_STEPS = 3  # updates of a document's shares in a round
_CALM = 2e-3
_BLUR = 0.1  # of a start's counts are spread over all topics, since EM is slow to raise a count from nothing
_SAMPLE = 20_000  # documents, and 100 for each topic, on which a cold start is made
_STARTS = 4
_START_WORK = 400_000_000  # cells x topics, summed over the default starts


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
    max_iterations: int
    tolerance: float  # the gain per word at which a run ends

    def prior(self, k: int) -> Floats:
        return np.full(k, 1 / k if self.alpha is None else self.alpha)

    def table(self, counts: Floats) -> Floats:
        """The M-step."""
        table = padded(*counts.shape)
        sizes = counts.sum(axis=0, dtype=np.float64) + self.beta * len(counts)
        table[:, : len(sizes)] = np.maximum((counts + np.float32(self.beta)) / sizes.astype(np.float32), LEAST_WEIGHT)
        return table

    def round(self, table: Floats, shares: Floats, prior: Floats) -> tuple[float, Floats, Floats]:
        """Updates `shares`. Returns the log of the posterior, less a constant, then the new counts and prior."""
        k = len(prior)
        likelihood, counts = self.words.expect(table, prior, shares, _STEPS, _CALM, learn=True)
        mixes = np.log(shares[:, :k] / shares.sum(axis=1, keepdims=True)).sum(axis=0, dtype=np.float64)
        return likelihood + (prior * mixes).sum() + self.beta * np.log(table[:, :k]).sum(dtype=float), counts, prior

    def run(self, table: Floats, k: int, shares: Floats | None = None) -> Run:
        """EM from a table of topics. It takes `shares` over."""
        prior, enough = self.prior(k), self.tolerance * self.words.sizes.sum()
        shares = self.words.even_shares(k) if shares is None else shares
        trace: list[float] = []
        while True:
            runtime.checkpoint(f"{k} topics, round {len(trace) + 1}")
            objective, counts, prior = self.round(table, shares, prior)
            trace.append(objective)
            if len(trace) >= self.max_iterations or (len(trace) > 1 and trace[-1] - trace[-2] < enough):
                return Run(counts, shares, prior, tuple(trace))
            table = self.table(counts)

    def resume(self, table: Floats, k: int) -> Run:
        """EM from topics that are already good, and that shares which lag behind would spoil."""
        return self.run(table, k, infer(self.words, table, self.prior(k)))

    def from_labels(self, labels: Ints, k: int) -> Run:
        return self.run(self.table(blurred(self.words.tally(labels, k))), k)

    def cold(self, k: int, seed: int, restarts: int | None) -> Run:
        """EM from the best of several sketches. A large corpus is first fitted on a sample."""
        scout = replace(self, words=self.words.some(self.words.sample(max(_SAMPLE, 100 * k))))
        sketch, work = Sketch.of(scout.words), len(scout.words.terms) * max(k, 32)
        starts = restarts or max(2, min(_STARTS, _START_WORK // work))

        def start(number: int) -> tuple[float, Labels]:
            return sketch.partition(k, np.random.default_rng([seed % 2**64, number]))

        found = runtime.parallel(start, range(starts)) if work > 1_000_000 else list(map(start, range(starts)))
        run = scout.from_labels(max(found, key=lambda partition: partition[0])[1], k)
        return run if scout.words is self.words else self.resume(scout.table(run.counts), k)


def blurred(counts: Floats) -> Floats:
    sizes = counts.sum(axis=0)
    return (1 - _BLUR) * counts + _BLUR * counts.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
