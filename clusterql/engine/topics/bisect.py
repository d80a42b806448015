"""Repeated bisection of documents (Zhao and Karypis 2002, with their criterion I2).

Documents are vectors of length 1, and the objective is the sum over clusters of the length of the cluster's sum. The
cluster whose split gains most is split, again and again. Then documents move across clusters, which mends early cuts.
"""

from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics import weighting
from clusterql.engine.topics.bisect_moves import centroids_of, refine
from clusterql.engine.topics.bisect_split import Split, best_splits
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.inverted_index import nearest
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.sparse import Rows, as_topics, groups_of, products, rows_of

MAX_WORK = 10**14  # cells x clusters: most of an hour for each search of the centroids
MAX_RESTARTS = 10_000
MAX_RANKED = 10**8  # documents x top


@dataclass(frozen=True)
class Assignment:
    labels: Labels
    similarity: Floats  # the cosine to the centroid; NaN for label -1


@dataclass(frozen=True)
class Bisection(Assignment):
    model: Topics
    trace: Floats  # the objective after each round of refinement


def bisect(
    corpus: Corpus,
    k: int | None = None,
    *,
    min_gain: float | None = None,
    idf: bool = True,
    start: Labels | Topics | None = None,
    seed: int = 0,
    restarts: int | None = None,
) -> Bisection:
    if k is None and min_gain is None:
        min_gain = 1.0
    k = min(k or len(corpus), len(corpus))
    factors = weighting.for_fitting(corpus, idf)
    documents = weighting.vectors(corpus, factors)
    kept = np.flatnonzero(documents.total(documents.values))
    usable = documents if len(kept) == len(corpus) else weighting.vectors(corpus.take(kept), factors)
    found = np.zeros(len(kept), np.int32)
    clusters = [np.arange(len(kept))]
    heap: list[tuple[float, int, Ints, Split]] = []
    while True:
        for members, split in zip(clusters, best_splits(usable, clusters, seed % 2**64, restarts or 32), strict=True):
            heappush(heap, (-split.gain, int(members[0]), members, split))
        if len(heap) >= k or -heap[0][0] <= (min_gain or 0):
            break
        clusters = list(heappop(heap)[3].halves)
    for label, entry in enumerate(heap):
        found[entry[2]] = label
    found, lengths = refine(usable, found, 30)
    labels = np.full(len(corpus), -1, np.int32)
    labels[kept] = found
    dots, lengths = products(documents, groups_of(labels, len(lengths)), documents, labels, np.arange(len(labels)))
    similarity = np.where(labels < 0, np.nan, np.minimum(dots / lengths[labels], 1))
    return Bisection(labels, similarity, _model(corpus, documents, labels, factors), np.array([lengths.sum()]))


def from_labels(corpus: Corpus, labels: Labels, *, idf: bool = True) -> Topics:
    """The centroids of any labelling, in which -1 is no label."""
    factors = weighting.for_fitting(corpus, idf)
    return _model(corpus, weighting.vectors(corpus, factors), labels, factors)


def predict(model: Topics, corpus: Corpus) -> Assignment:
    """The nearest centroid, or -1 where none shares a term."""
    labels, similarity = (column[:, 0] for column in _nearest(model, corpus, 1))
    return Assignment(labels, np.where(labels < 0, np.nan, similarity))


def rank(model: Topics, corpus: Corpus, top: int) -> tuple[Ints, Labels, Ints, Floats]:
    """(document, cluster, rank from 1, cosine) for each document's `top` nearest centroids with a cosine above 0."""
    labels, similarity = _nearest(model, corpus, top)
    listed = labels >= 0
    items, places = np.nonzero(listed)
    return items, labels[listed], places + 1, similarity[listed]


def _nearest(model: Topics, corpus: Corpus, top: int) -> tuple[Labels, Floats]:
    centroids = rows_of(model.offsets, model.terms, model.weights, len(model.idf))
    return nearest(weighting.vectors(corpus, model.idf), centroids, top)


def _model(corpus: Corpus, documents: Rows, labels: Labels, idf: Floats) -> Topics:
    return as_topics(centroids_of(documents, labels)[0], np.flatnonzero(corpus.frequencies), idf)
