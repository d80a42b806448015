"""Repeated bisection of documents (Zhao and Karypis 2002, with their criterion I2).

Documents are vectors of length 1, and the objective is the sum over clusters of the length of the cluster's sum. The
cluster whose split gains most is split, again and again. Then documents move across clusters, which mends early cuts.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics.bisect_search import Search
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.inverted_index import nearest
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.sparse import each_alone, products, rows_of, summed
from clusterql.engine.topics.weighting import Weighted, vectors
from clusterql.engine.vectors.centroids import checked_labels
from clusterql.errors import InputError

MAX_WORK = 5 * 10**13  # cells x clusters: a search of the centroids would take over ten minutes
MAX_RESTARTS = 10_000
MAX_RANKED = 10**8  # documents x top: several GB


@dataclass(frozen=True)
class Assignment:
    labels: Labels
    similarity: Floats  # the cosine to the centroid; NaN for label -1


@dataclass(frozen=True)
class Bisection(Assignment):
    model: Topics
    trace: Floats  # the objective after the splits, and after each round of refinement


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
    """Split until there are k clusters, or no split gains `min_gain`.

    Equal documents are never parted, so there may be fewer than k clusters. A document that idf zeroes gets label -1.
    `restarts` counts the tries at each split.
    """
    if min_gain is not None and not min_gain >= 0:
        raise InputError(f"min_gain is {min_gain}. Give 0 or more.")
    k = len(corpus) if k is None else min(k, len(corpus))
    check_request(corpus, k, start, restarts)
    if not min_gain:
        _check_work(corpus, k)
    weighted = Weighted.of(corpus, idf)
    documents, kept = weighted.documents, weighted.kept
    search = Search(documents, min(k, len(kept)), min_gain or 0, seed % 2**64, restarts or Search.tries)
    if isinstance(start, Topics):
        start = predict(replace(start, idf=weighted.idf), corpus).labels
    found = search.resize(np.zeros(len(kept), np.int32) if start is None else start[kept])
    _check_work(corpus, int(found.max()) + 1)
    found, centroids = search.settle(found)

    cosines = products(centroids, each_alone(centroids.height), documents, found, np.arange(len(found)))[0]
    labels, similarity = np.full(len(corpus), -1, np.int32), np.full(len(corpus), np.nan)
    labels[kept], similarity[kept] = found, np.minimum(cosines, 1)
    return Bisection(labels, similarity, weighted.model(centroids), np.array(search.trace))


def from_labels(corpus: Corpus, labels: Labels, *, idf: bool = True) -> Topics:
    """The centroids of any labelling, in which -1 is no label."""
    labels, weighted = checked_labels(labels, len(corpus)), Weighted.of(corpus, idf)
    sums = summed(weighted.documents, labels[weighted.kept], int(labels.max()) + 1)
    return weighted.model(sums.divided(sums.lengths()))


def predict(model: Topics, corpus: Corpus) -> Assignment:
    """The nearest centroid, or -1 where none shares a term."""
    labels, similarity = _nearest(model, corpus, 1)
    return Assignment(labels[:, 0], np.where(labels < 0, np.nan, similarity)[:, 0])


class Ranked(NamedTuple):
    items: Ints
    labels: Labels
    rank: Ints  # from 1
    similarity: Floats


def rank(model: Topics, corpus: Corpus, top: int) -> Ranked:
    """Each document's `top` nearest centroids with a cosine above 0."""
    labels, similarity = _nearest(model, corpus, top)
    listed = labels >= 0
    items, places = np.nonzero(listed)
    return Ranked(items, labels[listed], places + 1, similarity[listed])


def check_request(corpus: Corpus, k: int, start: Labels | Topics | None, restarts: int | None) -> None:
    if k < 1:
        raise InputError(f"k is {k}. Ask for at least 1 cluster.")
    if restarts is not None and not 1 <= restarts <= MAX_RESTARTS:
        raise InputError(f"restarts is {restarts}. Give a number from 1 to {MAX_RESTARTS:,}, or leave it out.")
    if isinstance(start, np.ndarray) and start.shape != (len(corpus),):
        raise InputError("The earlier labels do not fit these documents. Give one for each, and -1 for a new one.")


def _check_work(corpus: Corpus, k: int) -> None:
    if len(corpus.terms) * k > MAX_WORK:
        raise InputError(
            f"Comparing {len(corpus):,} documents with {k:,} clusters would take too long. "
            "Use fewer clusters, or fewer documents at a time."
        )


def _nearest(model: Topics, corpus: Corpus, top: int) -> tuple[Labels, Floats]:
    if top < 1:
        raise InputError(f"top is {top}. Give at least 1.")
    top = min(top, len(model))
    if top > 1 and len(corpus) * top > MAX_RANKED:
        raise InputError(
            f"The {top:,} nearest clusters of {len(corpus):,} documents are more than {MAX_RANKED:,} rows. "
            "Lower top, or predict fewer documents at a time."
        )
    _check_work(corpus, len(model))
    if not top:
        return np.full((len(corpus), 1), -1, np.int32), np.zeros((len(corpus), 1))
    centroids = rows_of(model.offsets, model.terms, model.weights, len(model.idf))
    labels, similarity = nearest(vectors(corpus, model.idf), centroids, top)
    similarity[(similarity > 1) & (similarity < 1 + 1e-9)] = 1  # rounding, unlike a centroid that is too long
    return labels, similarity
