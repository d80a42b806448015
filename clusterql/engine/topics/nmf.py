"""Non-negative matrix factorization of TF-IDF vectors of length 1, by least squares (Lee and Seung 1999).

A run starts from the centroids of a hard clustering: repeated bisection, or the earlier labels. Documents that are
nearly tied keep the label that they started with. Runs are repeated from their own labels until those recur, which is
why starting from a result gives that result again.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.labels import by_size
from clusterql.engine.topics import bisect
from clusterql.engine.topics.admixture_model import canonical
from clusterql.engine.topics.bisect_moves import centroids_of
from clusterql.engine.topics.bisect_search import Search
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.nmf_factors import Factors, Matrix, Trainer
from clusterql.engine.topics.sparse import rows_of
from clusterql.engine.topics.tables import padded
from clusterql.engine.topics.weighting import Weighted, unit
from clusterql.engine.topics.words import check_size, present
from clusterql.engine.vectors.memberships import Soft, SoftFit
from clusterql.errors import InputError

MAX_WORK = 10**12  # (documents + terms) x k x k, the work of a sweep

_MAX_ITERATIONS = 200
_TOLERANCE = 2e-5
_MOST_RUNS = 20
_CLEAR = 1e-3  # of what the mean topic explains


@dataclass(frozen=True)
class _Run:
    labels: Labels  # of the documents that idf keeps
    model: Topics
    trace: list[float]


@one_blas_thread()
def nmf(
    corpus: Corpus,
    k: int,
    *,
    start: Labels | Topics | None = None,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
) -> SoftFit[Topics]:
    """A run ends once a round raises the explained sum of squares by less than a share `tolerance`. `trace` holds the
    squared error of the last run. Topics that are no document's strongest are dropped."""
    bisect.check_request(corpus, k, start, restarts)
    if max_iterations is not None and max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations}. Give at least 1.")
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"tolerance is {tolerance}. Give 0 or more.")
    _check_size(corpus, min(k, len(corpus)))
    weighted = Weighted.of(corpus)
    search = Search(weighted.documents, min(k, len(weighted.kept)), 0, seed % 2**64)
    trainer = Trainer.of(weighted.documents, weighted.known, max_iterations or _MAX_ITERATIONS)
    fitter = _Fitter(weighted, search, trainer, _TOLERANCE if tolerance is None else tolerance)
    if isinstance(start, Topics):
        start = predict(replace(start, idf=weighted.idf), corpus).labels
    run = fitter.fit(fitter.cold(restarts or 1) if start is None else start[weighted.kept])
    soft = predict(run.model, corpus)
    return SoftFit(soft.labels, soft.probability, soft.memberships, run.model, np.array(run.trace))


@one_blas_thread()
def predict(model: Topics, corpus: Corpus) -> Soft:
    """Memberships are a document's loadings, scaled to sum to 1. One that has none gets label -1 and NaN."""
    _check_size(corpus, len(model))
    return _assign(model, Matrix.of(corpus.offsets, corpus.terms, unit(corpus, model.idf)))


def from_labels(corpus: Corpus, labels: Labels, **settings: Any) -> Topics:
    """Each cluster's centroid is its topic."""
    return bisect.from_labels(corpus, labels)


def _check_size(corpus: Corpus, k: int) -> None:
    documents, terms = len(corpus), len(corpus.vocabulary)
    check_size(documents, terms, k)
    if (documents + terms) * k * k > MAX_WORK:
        raise InputError(
            f"nmf with {k:,} topics, {documents:,} documents and {terms:,} terms would take hours. "
            "Ask for fewer topics, or use bisect."
        )


def _assign(model: Topics, documents: Matrix) -> Soft:
    k, order = len(model), canonical(model)
    places = np.argsort(order)
    topics, loadings = padded(len(model.idf), k), padded(len(documents.offsets) - 1, k)
    topics[model.terms, np.repeat(places, np.diff(model.offsets))] = model.weights / (model.weights.max() or 1)
    documents.solve(topics, k, loadings)
    totals = loadings.sum(axis=1, dtype=np.float64)
    labels = np.where(totals > 0, order[loadings.argmax(axis=1)], -1).astype(np.int32)
    memberships = np.take(loadings, places, axis=1) / np.where(totals > 0, totals, np.nan)[:, None]
    return Soft(labels, memberships[np.arange(len(labels)), labels], memberships)


@dataclass(frozen=True)
class _Fitter:
    weighted: Weighted
    search: Search
    trainer: Trainer
    tolerance: float

    def cold(self, restarts: int) -> Labels:
        whole = np.zeros(len(self.weighted.kept), np.int32)
        searches = (replace(self.search, seed=(self.search.seed + i) % 2**64) for i in range(restarts))
        runs = (self._run(search.grow(whole)) for search in searches)
        return min(runs, key=lambda run: run.trace[-1]).labels

    def fit(self, labels: Labels) -> _Run:
        """Where merging two clusters and splitting a third clearly lowers the error, go on from there."""
        run = self._recur(labels)
        for _ in range(_MOST_RUNS):
            whole = self.search.resize(run.labels)
            regrouped = self.search.regroup(whole, *centroids_of(self.search.documents, whole))
            if np.array_equal(regrouped, whole):
                break
            error, trial = run.trace[-1], self._run(regrouped)
            enough = error - _CLEAR * (len(whole) - error) / self.search.k
            if trial.trace[-1] >= enough or (trial := self._recur(trial.labels)).trace[-1] >= enough:
                break
            run = trial
        return run

    def _recur(self, labels: Labels) -> _Run:
        """Run again and again from the last run's labels, until a run keeps those that it started from."""
        for _ in range(_MOST_RUNS):
            whole, old = self.search.resize(labels), labels >= 0
            factors = self.trainer.train(whole, self.tolerance)
            run = self._stored(self.trainer.nudge(factors, np.where(old, whole, -1)))
            if np.array_equal(by_size(run.labels[old])[1], by_size(labels[old])[1]):
                break
            labels = run.labels
        return run

    def _run(self, labels: Labels) -> _Run:
        return self._stored(self.trainer.train(labels, self.tolerance))

    def _stored(self, factors: Factors) -> _Run:
        topics, documents = factors.topics[:, : factors.k].T, self.weighted.documents
        matrix = Matrix.of(documents.offsets, documents.terms, self.trainer.by_document.values)
        while True:
            owners, places = np.nonzero(topics)
            offsets = np.searchsorted(owners, np.arange(len(topics) + 1))
            rows = rows_of(offsets, self.weighted.known[places], topics[owners, places], documents.width)
            model = self.weighted.model(rows.divided(rows.lengths()))
            labels = _assign(model, matrix).labels
            if (winners := present(labels, len(topics))).all():
                return _Run(labels, model, factors.trace)
            topics = topics[winners]
