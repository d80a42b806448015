"""The terms that describe each cluster."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.text.rows import offsets_of, rows_of
from clusterql.engine.topics import sparse
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics

_ROUNDING = 1e-12


@dataclass(frozen=True)
class RankedTerms:
    """A row for each cluster and rank, in that order."""

    offsets: Ints  # where each cluster's rows start
    term: Labels  # positions in the vocabulary
    weight: Floats

    @property
    def cluster(self) -> Ints:
        return rows_of(self.offsets)

    @property
    def rank(self) -> Ints:
        """From 1."""
        return np.arange(1, len(self.term) + 1) - self.offsets[self.cluster]


def top_terms(model: Topics, n: int) -> RankedTerms:
    """The n heaviest of the terms that each cluster lists with a weight above 0."""
    listed = sparse.rows_of(model.offsets, model.terms, model.weights, len(model.idf))
    if not model.weights.all():
        listed = listed.only(model.weights > 0)
    return _heaviest(listed, n)


def cluster_keywords(corpus: Corpus, labels: Labels, n: int) -> RankedTerms:
    """A term weighs p ln(p / q), where p is its share of the cluster's words and q its share of all words.

    That is its part in the divergence of the cluster from the corpus (Tomokiyo and Hurst 2003), so a word that all
    clusters use alike weighs nothing, and one that the cluster uses less than the others is not listed. A word that a
    document has c times counts ln(1 + c), or one long document would speak for its cluster. A lone cluster has nothing
    to differ from, and its terms weigh p.
    """
    documents = sparse.rows_of(corpus.offsets, corpus.terms, np.log1p(corpus.counts), len(corpus.vocabulary))
    merged = sparse.summed(documents, labels, int(labels.max()) + 1)
    sizes = merged.total(merged.values)
    weights = merged.divided(sizes).values
    if np.count_nonzero(sizes) > 1:
        lift = np.log(weights / (np.bincount(merged.terms, merged.values) / sizes.sum())[merged.terms])
        weights = weights * np.where(abs(lift) < _ROUNDING, 0, lift)
    return _heaviest(merged._replace(values=weights).only(weights >= 0), n)


def _heaviest(rows: sparse.Rows, n: int) -> RankedTerms:
    """Terms ascend within a row, so a stable sort breaks ties by term."""
    offsets, terms, weights, _ = rows
    n = min(n, len(terms))
    ranked = offsets_of(np.minimum(rows.sizes, n))
    top = RankedTerms(ranked, np.empty(ranked[-1], np.int32), np.empty(ranked[-1]))

    def rank(block: tuple[int, int]) -> None:
        for cluster in range(*block):
            own, places = slice(*offsets[cluster : cluster + 2]), slice(*ranked[cluster : cluster + 2])
            row = weights[own]
            cells = np.flatnonzero(row >= np.partition(row, -n)[-n]) if len(row) > n else np.arange(len(row))
            cells = cells[np.argsort(-row[cells], kind="stable")[:n]]
            top.term[places], top.weight[places] = terms[own][cells], row[cells]

    runtime.parallel(rank, sparse.tasks(rows.sizes + 100, sparse.TASK_CELLS // 4))
    return top
