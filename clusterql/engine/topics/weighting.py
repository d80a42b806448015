"""TF-IDF: a term counts for more the fewer documents hold it (Spärck Jones 1972)."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, unsigned
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.sparse import Rows, cells_of, frozen, rows_of, tasks


def idf(corpus: Corpus) -> Floats:
    """ln(N / df) by term, and 0 for a term that is in no document."""
    frequencies = corpus.frequencies
    return np.log(len(corpus) / np.maximum(frequencies, 1), out=np.zeros(len(frequencies)), where=frequencies > 0)


def unit(corpus: Corpus, idf: Floats) -> Floats:
    """The cells times their term's `idf`, with each document scaled to length 1, or left at 0."""
    counts = rows_of(corpus.offsets, corpus.terms, corpus.counts, len(idf))
    factors, values = frozen(idf, np.float64), np.zeros(len(corpus.terms))
    runtime.parallel(lambda task: _scale(counts, factors, *task, values), tasks(counts.sizes))
    return values


def vectors(corpus: Corpus, idf: Floats) -> Rows:
    return rows_of(corpus.offsets, corpus.terms, unit(corpus, idf), len(idf))


@dataclass(frozen=True)
class Weighted:
    """What a method is fitted to."""

    idf: Floats  # ones if none was wanted, or if it would zero every document
    kept: Ints  # the documents that are not zeroed
    documents: Rows  # those, each of length 1
    known: Ints  # the terms that some document holds

    @staticmethod
    def of(corpus: Corpus, with_idf: bool = True) -> "Weighted":
        factors, known = idf(corpus), np.flatnonzero(corpus.frequencies)
        if not (with_idf and factors.any()):
            factors = np.ones(len(factors))
        documents = vectors(corpus, factors)
        kept = np.flatnonzero(documents.total(documents.values))
        return Weighted(factors, kept, documents if len(kept) == len(corpus) else documents.take(kept), known)

    def model(self, rows: Rows) -> Topics:
        """The first row also lists, at weight 0, the known terms that are in no row."""
        offsets, terms, weights, width = rows
        listed = np.zeros(width, np.bool_)
        listed[terms] = True
        missing = self.known[~listed[self.known]]
        if len(missing):
            places = np.searchsorted(terms[: offsets[1]], missing)
            terms, weights = np.insert(terms, places, missing), np.insert(weights, places, 0)
            offsets = np.append(0, offsets[1:] + len(missing))
        return Topics(offsets, terms, weights, np.zeros(rows.height), np.zeros(rows.height), self.idf)


@lean_kernel
def _scale(counts: Rows, idf: Floats, first: int, stop: int, values: Floats) -> None:
    """Dividing by the largest count, and again by the largest product, keeps products and squares in range."""
    for document in range(first, stop):
        most = largest = square = 0.0
        for cell in cells_of(counts, document):
            if idf[unsigned(counts.terms[cell])] != 0:
                most = max(most, counts.values[cell])
        if most == 0:
            continue
        for cell in cells_of(counts, document):
            values[cell] = min(counts.values[cell] / most, 1.0) * idf[unsigned(counts.terms[cell])]
            largest = max(largest, abs(values[cell]))
        for cell in cells_of(counts, document):
            values[cell] /= largest
            square += values[cell] * values[cell]
        for cell in cells_of(counts, document):
            values[cell] /= np.sqrt(square)
