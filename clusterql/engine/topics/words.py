"""A corpus in the form that the kernels of lda, plsa and hdp read, and a pass over it on all threads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.text.rows import row_blocks, row_totals
from clusterql.engine.topics.admixture_passes import expect
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.tables import padded
from clusterql.engine.vectors.memberships import MAX_MEMBERSHIPS
from clusterql.errors import InputError

MAX_TOPICS = 5_000  # every two are weighed for a merge
MAX_WEIGHTS = 200_000_000  # topics x terms: 0.8 GB for each of a handful of tables
TINY_PRIOR = 1e-6  # stands in for none: a share of 0 could never recover, and subnormal ones are slow

_COUNTS = (2.0**-30, 2.0**32)  # what float32 can carry through a pass
_BLOCK_WORK = 1 << 21  # cells x topics
_SHARD_CELLS = 25  # for each term, from which a shard repays a table of its own
_SHARDS = 8


def check_size(documents: int, terms: int, k: int) -> None:
    for size, limit, what in (terms, MAX_WEIGHTS, "terms"), (documents, MAX_MEMBERSHIPS, "documents"):
        if size * k > limit:
            raise InputError(
                f"{k:,} topics of {size:,} {what} need {size * k:,} numbers, and the limit is {limit:,}. "
                f"Ask for fewer topics, keep fewer {what}, or use bisect."
            )
    if k > MAX_TOPICS:
        raise InputError(f"{k:,} topics would take too long. Ask for at most {MAX_TOPICS:,}, or use bisect.")


def _unit(corpus: Corpus) -> float:
    """What to multiply counts by: 1, unless they are on a scale that the priors would drown or float32 would lose."""
    if corpus.counts.min() >= 1 / 16 and corpus.counts.max() <= _COUNTS[1]:
        return 1.0
    typical = float(np.log2(corpus.counts).mean())
    return 1.0 if -4 <= typical <= 24 else 2.0 ** min(-round(typical), 1000)


@dataclass(frozen=True)
class Words(Corpus):
    """Counts are float32, and terms are positions in `known`. A document may be empty."""

    known: Ints  # positions in the vocabulary
    factors: Floats  # by term of the vocabulary: what its counts were multiplied by

    @staticmethod
    def to_learn(corpus: Corpus, k: int) -> "Words":
        return Words.of(corpus, corpus.frequencies > 0, np.full(len(corpus.vocabulary), _unit(corpus)), k)

    @staticmethod
    def of(corpus: Corpus, known: Bools, factors: Floats, k: int) -> "Words":
        """Without the terms that are not `known`, and only if there is room for k topics."""
        check_size(len(corpus), int(known.sum()), k)
        with np.errstate(over="ignore"):
            counts = corpus.counts * factors[corpus.terms]
        runtime.checkpoint("reading the documents")
        counts = np.clip(counts, *_COUNTS, out=counts).astype(np.float32)
        terms = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)[corpus.terms]
        runtime.checkpoint("reading the documents")
        offsets = np.array(corpus.offsets, np.int64)
        return Words(offsets, terms, counts, corpus.vocabulary, np.flatnonzero(known), factors).only(terms >= 0)

    def only(self, cells: Bools) -> "Words":
        if cells.all():
            return self
        offsets = self.offsets - np.searchsorted(np.flatnonzero(~cells), self.offsets)
        return replace(self, offsets=offsets, terms=self.terms[cells], counts=self.counts[cells])

    def some(self, documents: Ints) -> "Words":
        if len(documents) == len(self):
            return self
        part = self.take(documents)
        return Words(part.offsets, part.terms, part.counts, self.vocabulary, self.known, self.factors)

    def sample(self, most: int) -> Ints:
        """The positions of at most that many documents, always the same ones."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).permutation(len(self))[:most])

    @cached_property
    def totals(self) -> Floats:
        """Words by term."""
        return np.bincount(self.terms, self.counts, len(self.known)).astype(np.float64)

    @cached_property
    def sizes(self) -> Floats:
        """Words by document."""
        return self.by_document(self.counts)

    @cached_property
    def distinct(self) -> int:
        """Documents that differ in more than length, told by a random projection."""
        projections = self.by_document(np.random.default_rng(0).random(len(self.known))[self.terms] * self.counts)
        return 1 + int((np.diff(np.sort(projections / self.sizes)) > 1e-12).sum())

    def by_document(self, values: Floats) -> Floats:
        """Sums of a value for each cell."""
        runtime.checkpoint()
        return row_totals(self.offsets, values)

    def tally(self, labels: Ints, k: int, weights: Floats | None = None) -> Floats:
        """(terms, k): the counts of each cluster's documents, which may be weighted. -1 is no cluster."""
        rows = np.flatnonzero(labels >= 0)
        part = self.some(rows)
        counts = part.counts if weights is None else part.counts * np.repeat(weights[rows], part.lengths)
        cells = part.terms * np.int64(k) + np.repeat(labels[rows], part.lengths)
        return np.bincount(cells, counts, len(self.known) * k).reshape(-1, k).astype(np.float32)

    def blocks(self, width: int) -> list[tuple[int, int]]:
        """Runs of documents that take a few milliseconds for each step."""
        return row_blocks(self.offsets, max(1, _BLOCK_WORK // width))

    def even_shares(self, k: int) -> Floats:
        shares = padded(len(self), k)
        shares[:, :k] = np.maximum(self.sizes / k, TINY_PRIOR)[:, None]
        return shares

    def expect(
        self, table: Floats, prior: Floats, shares: Floats, steps: int, calm: float, learn: bool = False
    ) -> tuple[float, Floats]:
        """Update `shares` in place. Returns the log-likelihood and, to `learn`, the expected counts (terms, topics)."""
        k, blocks = len(prior), self.blocks(table.shape[1])
        lanes = padded(1, k)[0]
        lanes[:k] = np.maximum(prior, TINY_PRIOR)
        sizes, shards = self.sizes, len(blocks)
        if learn:
            repaid = max(2, len(self.terms) // (_SHARD_CELLS * len(table)))
            shards = max(1, min(shards, repaid, _SHARDS, 2 * MAX_WEIGHTS // table.size))
            shards -= shards % 2 * (shards > 1)  # an odd one would leave a thread idle

        def visit(shard: int) -> tuple[float, Floats]:
            total, credit = 0.0, padded(len(table) * learn, k)
            for start, stop in blocks[shard::shards]:
                runtime.checkpoint("assigning words to topics")
                offsets, mixes = self.offsets[start : stop + 1], shares[start:stop]
                likely, ratios = np.empty((2, offsets[-1] - offsets[0]), np.float32)
                expect(offsets, self.terms, self.counts, table, lanes, mixes, steps, calm, credit, likely, ratios)
                total += (np.log(likely) * self.counts[offsets[0] : offsets[-1]]).sum(dtype=np.float64)
                total -= (np.log(mixes.sum(axis=1, dtype=np.float64)) * sizes[start:stop]).sum()
            return total, credit

        totals, (credit, *others) = zip(*runtime.parallel(visit, range(shards)), strict=True)
        for other in others:
            credit += other
        return float(sum(totals)), credit[:, :k] * table[: len(credit), :k]


def present(labels: Labels, k: int) -> Bools:
    """Which of k clusters have a document."""
    return np.bincount(labels + 1, minlength=k + 1)[1:] > 0
