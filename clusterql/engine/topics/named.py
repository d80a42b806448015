"""A model together with its words, which lets it meet documents that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics


@dataclass(frozen=True)
class NamedTopics:
    model: Topics
    vocabulary: Sequence[str]

    @classmethod
    def of(cls, rows: Corpus, floor: Floats, prior: Floats, idf: Floats) -> "NamedTopics":
        return cls(Topics(rows.offsets, rows.terms, rows.counts, floor, prior, idf), rows.vocabulary)

    @property
    def rows(self) -> Corpus:
        """Each cluster as a document."""
        return Corpus(self.model.offsets, self.model.terms, self.model.weights, self.vocabulary)

    def select(self, clusters: Ints) -> "NamedTopics":
        model = self.model
        if np.array_equal(clusters, np.arange(len(model))):
            return self
        return self.of(self.rows.take(clusters), model.floor[clusters], model.prior[clusters], model.idf)

    def over(self, vocabulary: Sequence[str]) -> "NamedTopics":
        """The same clusters, cut down or widened to another sorted vocabulary. A new term has an idf of 1."""
        from clusterql.engine.text.pruning import onto

        known = dict(zip(self.vocabulary, self.model.idf.tolist(), strict=True))
        idf = np.array([known.get(term, 1.0) for term in vocabulary])
        return self.of(onto(self.rows, vocabulary), self.model.floor, self.model.prior, idf)

    def heaviest(self, count: int) -> Corpus:
        """`rows`, with that many terms of each."""
        from clusterql.engine.topics.keywords import top_terms

        top = top_terms(self.model, count)
        cells = np.lexsort((top.term, top.cluster))
        return Corpus(top.offsets, top.term[cells], top.weight[cells], self.vocabulary)

    def start_for(self, corpus: Corpus) -> Topics | None:
        """The clusters that share a term with `corpus`, for a warm start."""
        cut = self.over(corpus.vocabulary)
        alive = np.flatnonzero(cut.rows.lengths)
        return cut.select(alive).model if len(alive) else None
