"""Adding and removing topics, which EM cannot do. A sketch of the documents says where."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.topics.admixture_training import Run, Trainer, blurred
from clusterql.engine.topics.sketch import Sketch, merge_losses, merged
from clusterql.engine.topics.words import Words, present

_SAMPLE = 1500  # documents, and 30 for each topic, among which a new subject is sought for an old topic's place
_WIDE_SAMPLE = 20_000  # where there is a free place, for which a small subject will do
# How many times a merge's loss a birth must gain, lest small corpora trade topics by chance. A cold fit asks less, so
# that it leaves no trade for a warm start to make.
COLD, WARM = 1.5, 2.0
_ATTEMPTS = 8
_CLEAR = 4  # times the gain at which EM ends. A trade that adds less has only been given more rounds
_SPLITS = 8  # the topics of the most words, whose splits are tried
_LEAST_PART = 15  # documents. A handful of long ones always seem to gain by a topic of their own


@dataclass(frozen=True)
class Moves:
    trainer: Trainer
    run: Run
    seed: int
    wide: bool = True

    @cached_property
    def _rows(self) -> Ints:
        return self.trainer.words.sample(max(_WIDE_SAMPLE if self.wide else _SAMPLE, 30 * self.run.k))

    @cached_property
    def _words(self) -> Words:
        return self.trainer.words.some(self._rows)

    @cached_property
    def _labels(self) -> Labels:
        return self.run.labels[self._rows]

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch.of(self._words)

    @cached_property
    def _products(self) -> Floats:
        return self._sketch.products(self._labels, self.run.k)

    def births(self, count: int) -> tuple[Floats, Labels]:
        """The gains of the groups of documents that gain most as clusters of their own, and each document's group.

        The groups come from a fresh partition, so one may be half of a topic, or be spread over many.
        """
        many = min(self.run.k + count + self.run.k // 8, len(self._words))
        groups = self._sketch.partition(many, np.random.default_rng([self.seed % 2**64, self.run.k]))[1]
        gains = self._sketch.gains(self._labels, self.run.k, groups, many)
        best = np.argsort(-gains, kind="stable")[:count]
        numbers = np.full(many, -1, np.int32)
        numbers[best] = np.arange(len(best))
        return gains[best], numbers[groups]

    def grown(self, count: int) -> Run:
        return self._fitted(self._with(self.run.counts, self.births(count)[1]))

    def shrunk(self, count: int) -> Run:
        return self._fitted(self._merged(self.run.k - count))

    def kept(self, topics: Bools) -> Run:
        return self._fitted(self.run.counts[:, topics])

    def exchanged(self, worth: float) -> Run | None:
        """With the two closest topics merged and a new one in the free place, if that is clearly better."""
        if not 1 < self.run.k < len(self._words):
            return None
        goal = self.run.trace[-1] + _CLEAR * self.trainer.enough
        for propose in self._by_documents, self._by_words:
            if (counts := propose(worth)) is not None:
                run = self._fitted(counts, goal)
                if run.trace[-1] > goal and present(run.labels, run.k).all():
                    return run
        return None

    def _by_documents(self, worth: float) -> Floats | None:
        gains, groups = self.births(1)
        if gains[0] <= worth * merge_losses(self._products).min() + 1e-3:
            return None
        return self._with(self._merged(self.run.k - 1), groups)

    def _by_words(self, worth: float) -> Floats | None:
        """The sketch counts documents alike, and so misses a subject with few documents and many words."""
        if np.bincount(self._labels).max() < 2 * _LEAST_PART:
            return None
        k, tallies = self.run.k, self._words.tally(self._labels, self.run.k).T
        partners, alone = merge_losses(self._products).argmin(axis=1), _likelihoods(tallies)
        losses = alone + alone[partners] - _likelihoods(tallies + tallies[partners])
        gains, parted = np.zeros(k), np.zeros(len(self._labels), np.bool_)
        for topic in np.argsort(alone)[:_SPLITS]:
            if len(rows := np.flatnonzero(self._labels == topic)) >= 2 * _LEAST_PART:
                halves = Sketch(self._sketch.vectors.some(rows)).partition(2, np.random.default_rng(self.seed))[1]
                gains[topic] = _likelihoods(self._words.some(rows).tally(halves, 2).T).sum() - alone[topic]
                gains[topic] *= np.bincount(halves, minlength=2).min() >= _LEAST_PART
                parted[rows] = halves == 1
        split = gains.argmax()
        losses[(np.arange(k) == split) | (partners == split)] = np.inf
        # Here a split and a merge are measured alike, so a warm start asks only that the one outweigh the other.
        if gains[split] <= (worth / WARM) ** 0.5 * losses[gone := losses.argmin()] + 1e-3:
            return None
        counts = self.run.counts.copy()
        counts[:, partners[gone]] += counts[:, gone]
        return self._with(np.delete(counts, gone, axis=1), np.where(parted & (self._labels == split), 0, -1))

    def _merged(self, k: int) -> Floats:
        counts = np.zeros((k, len(self.run.counts)), np.float32)
        for topic, number in enumerate(merged(self._products.copy(), k)):
            counts[number] += self.run.counts[:, topic]
        return counts.T

    def _with(self, counts: Floats, groups: Labels) -> Floats:
        """Each group takes its part of each term from the topics that have it."""
        parts = self._words.tally(groups, int(groups.max()) + 1) / np.maximum(self._words.totals, 1e-30)[:, None]
        rest = np.maximum(1 - parts.sum(axis=1, keepdims=True), 0)
        return blurred(np.hstack([counts * rest, counts.sum(axis=1, keepdims=True) * parts]).astype(np.float32))

    def _fitted(self, counts: Floats, goal: float = -np.inf) -> Run:
        return self.trainer.resume(self.trainer.table(counts), counts.shape[1], goal)


def _likelihoods(tallies: Floats) -> Floats:
    """Of each row's words, under its own frequencies."""
    counts, sizes = tallies.astype(np.float64), tallies.sum(axis=1, dtype=np.float64)
    return (counts * np.log(np.maximum(counts, 1e-30))).sum(axis=1) - sizes * np.log(np.maximum(sizes, 1e-30))


def reshaped(trainer: Trainer, run: Run, k: int, seed: int, worth: float) -> Run:
    """The run with k topics, in which one that has no document, or is like another, has made way for a new subject."""
    for attempt in range(_ATTEMPTS):
        moves, alive = Moves(trainer, run, seed + attempt), present(run.labels, run.k)
        if not alive.all():
            run = moves.kept(alive)
            moves = Moves(trainer, run, seed + attempt)
        if run.k != k:
            run = moves.grown(k - run.k) if run.k < k else moves.shrunk(run.k - k)
        elif better := Moves(trainer, run, seed, wide=False).exchanged(worth):
            run = better
        else:
            break
    return run
