from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.corpora import planted
from clusterql.engine import runtime
from clusterql.engine.topics import bisect_moves, bisect_split, sparse
from clusterql.engine.topics.bisect import bisect, from_labels, predict, rank
from clusterql.errors import InputError
from tests.engine.topics.cosines import (
    awkward,
    corpus_of,
    model_of,
    on_subjects,
    real,
    same_partition,
    tfidf,
    unit_rows,
    weights_of,
)

GENRES = ["classical", "hiphop", "jazz", "metal", "pop", "reggae", "rnb", "rock", "world"]


def tastes(*people):
    return corpus_of([[person.get(genre, 0) for genre in GENRES] for person in people])


def objective(vectors, labels):
    return sum(np.linalg.norm(vectors[labels == label].sum(axis=0)) for label in set(labels))


def test_the_published_example():
    corpus = tastes(
        {"pop": 10, "rnb": 6, "rock": 4},
        {"jazz": 8, "reggae": 9},
        {"classical": 4, "world": 4},
        {"jazz": 9, "metal": 2, "reggae": 6},
        {"pop": 4, "rock": 3, "hiphop": 3},
        {"classical": 8, "rock": 1},
    )
    fit = bisect(corpus, 3, idf=False)
    assert same_partition(fit.labels, np.array([0, 1, 2, 1, 0, 2]))
    assert_allclose(fit.similarity, [0.928261, 0.987737, 0.922401, 0.987737, 0.928262, 0.922401], atol=1e-6)
    assert_allclose(weights_of(fit.model)[fit.labels[1], [2, 5, 3]], [0.750476, 0.654458, 0.0920378], atol=1e-6)
    items, _, ranks, cosines = rank(fit.model, corpus, 3)
    assert items[ranks > 1].tolist() == [0, 4, 5]
    assert_allclose(cosines[ranks > 1], [0.0218138, 0.034592, 0.0560497], atol=1e-7)
    items, _, _, cosines = rank(fit.model, tastes({"pop": 5, "jazz": 7, "rock": 4}, {"world": 6, "classical": 3}), 20)
    assert items.tolist() == [0, 0, 0, 1]
    assert_allclose(cosines, [0.615543, 0.55375, 0.0283486, 0.754793], atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_split_is_the_best_of_all(seed):
    counts = np.random.default_rng(seed).poisson(0.7, (9, 12)) + np.eye(9, 12)
    vectors = unit_rows(counts)
    best = max(objective(vectors, np.array([0, *sides])) for sides in product([0, 1], repeat=8))
    assert bisect(corpus_of(counts), 2, idf=False).trace[-1] == pytest.approx(best)


def test_no_single_move_gains():
    counts = on_subjects(np.arange(60) % 7)
    vectors, fit = tfidf(counts), bisect(corpus_of(counts), 3)
    assert objective(vectors, fit.labels) == pytest.approx(fit.trace[-1])
    for document, label in product(range(60), range(3)):
        assert objective(vectors, np.where(np.arange(60) == document, label, fit.labels)) < fit.trace[-1] + 1e-8


def test_min_gain():
    truth = np.arange(120) % 6
    corpus = corpus_of(on_subjects(truth))
    assert same_partition(bisect(corpus, min_gain=2).labels, truth)
    assert len(bisect(corpus, 4, min_gain=2).model) == 4
    assert len(bisect(corpus, min_gain=100).model) == 1
    assert len(bisect(corpus, min_gain=0).model) == 120


def test_documents_that_idf_zeroes():
    fit = bisect(corpus_of([[1, 0, 0], [1, 2, 0], [1, 0, 3]]), 3)
    assert fit.labels.tolist() == [-1, 0, 1]
    assert_allclose(fit.similarity, [np.nan, 1, 1])
    for counts in [[1, 2]], [[1, 2]] * 3000:
        fit = bisect(corpus_of(counts), 4)
        assert not fit.labels.any()
        assert_allclose(fit.similarity, 1)


@pytest.mark.parametrize("sample", [2**21, 100])
def test_one_odd_document_among_equal_ones_is_found(sample, monkeypatch):
    monkeypatch.setattr(bisect_split, "_SAMPLE_CELLS", sample)
    labels = bisect(corpus_of([[1, 2]] * 5000 + [[1, 3]]), 5, idf=False).labels
    assert labels.tolist() == [0] * 5000 + [1]


@pytest.mark.parametrize("seed", range(60))
def test_awkward_corpora(seed):
    counts, k = awkward(seed)
    corpus = corpus_of(counts)
    fit = bisect(corpus, k)
    vectors, kept = unit_rows(counts * fit.model.idf), fit.labels >= 0
    assert_array_equal(kept, vectors.any(axis=1))
    assert len(fit.model) == min(k, len(np.unique(vectors[kept].round(9), axis=0)))
    sums = np.array([vectors[fit.labels == label].sum(axis=0) for label in range(len(fit.model))])
    assert_allclose(weights_of(fit.model), unit_rows(sums), atol=1e-12)
    assert set(fit.model.terms) == set(corpus.terms)
    assert_array_equal(predict(fit.model, corpus).labels, fit.labels)
    assert_allclose(predict(fit.model, corpus).similarity, fit.similarity)
    assert (np.diff(fit.trace) > 0).all()


def test_the_ways_of_large_corpora_find_the_same_subjects(monkeypatch):
    monkeypatch.setattr(bisect_split, "_SAMPLE_CELLS", 8000)
    monkeypatch.setattr(bisect_moves, "_EXACT_WORK", 0)
    monkeypatch.setattr(sparse, "_LONG", 5000)
    truth = np.arange(600) % 12
    assert same_partition(bisect(corpus_of(on_subjects(truth)), 12).labels, truth)


def test_many_clusters_on_any_number_of_threads():
    made = planted(8000, 200)
    corpus, answers = made.corpus(), []
    for threads in 1, 3:
        with runtime.using(runtime.Runtime(threads=threads)):
            fit = bisect(corpus, 200)
            answers.append((fit.labels, fit.similarity, fit.model.weights, *rank(fit.model, corpus, 5)))
    for one, other in zip(*answers, strict=True):
        assert_array_equal(one, other)
    assert adjusted_mutual_info_score(made.labels, fit.labels) > 0.9


@pytest.mark.parametrize(("clusters", "top"), [(1, 1), (33, 1), (170, 20), (40, 100), (1500, 7)])
def test_rank_is_the_dense_product(clusters, top):
    random = np.random.default_rng(clusters)
    chances = 1 / np.arange(2, 2002) ** 0.9
    counts = random.random((200, 2000)) * (random.random((200, 2000)) < chances)
    counts[:, -1] = 1  # in no centroid, but part of each length
    weights = random.normal(1, 1, (clusters, 2000)) * (random.random((clusters, 2000)) < chances)
    weights[:, 1000:-1] = random.random((clusters, 999)) * 1e-3 * (clusters > 1000)  # too many cells for one tile
    weights[:, -1] = 0
    model = model_of(weights, random.random(2000))
    cosines = unit_rows(counts * model.idf) @ weights.T
    order = np.argsort(-cosines, axis=1, kind="stable")[:, :top]
    rows, places = np.nonzero(np.take_along_axis(cosines, order, 1) > 0)
    items, labels, ranks, similarity = rank(model, corpus_of(counts), top)
    assert_array_equal([items, labels, ranks], [rows, order[rows, places], places + 1])
    assert_allclose(similarity, cosines[items, labels], rtol=1e-9)


def test_ties_tiny_products_and_no_shared_term():
    model = model_of([[1, 0, 0]] * 5 + [[0, 1e-60, 0]], np.ones(3))
    corpus = corpus_of([[1, 0, 0], [0, 1e-60, 1], [0, 0, 1]])
    assert rank(model, corpus, 2)[1].tolist() == [0, 1, 5]
    assert predict(model, corpus).labels.tolist() == [0, 5, -1]
    assert_allclose(predict(model, corpus).similarity, [1, 1e-120, np.nan])
    assert predict(model_of(np.zeros((0, 3)), np.ones(3)), corpus).labels.tolist() == [-1] * 3


def test_from_labels_leaves_out_the_unlabelled_but_knows_their_terms():
    counts = np.array([[1, 2, 0, 0], [0, 0, 5, 0], [3, 0, 0, 1], [0, 1, 0, 1.0]])
    model, vectors = from_labels(corpus_of(counts), np.array([0, -1, 1, 0])), tfidf(counts)
    assert_allclose(weights_of(model), unit_rows(np.array([vectors[0] + vectors[3], vectors[2]])))
    assert model.terms.tolist() == [0, 1, 2, 3, 0, 3]


def test_bad_requests_are_refused():
    corpus = corpus_of(np.eye(3))
    for settings in {"k": 0}, {"min_gain": np.nan}, {"restarts": 10**6}, {"start": np.zeros(2, np.int32)}:
        with pytest.raises(InputError):
            bisect(corpus, **settings)
    many = replace(corpus, offsets=np.arange(20_001), terms=np.zeros(20_000, np.int32), counts=np.ones(20_000))
    with pytest.raises(InputError, match="Lower top"):
        rank(model_of(np.ones((6000, 3)), np.ones(3)), many, 6000)


def test_newsgroups():
    corpus, truth = real("newsgroups")
    fit = bisect(corpus, 20)
    assert adjusted_mutual_info_score(truth, fit.labels) >= 0.54
    assert_array_equal(predict(fit.model, corpus).labels, fit.labels)
    assert_array_equal(bisect(corpus, 20, start=fit.labels).labels, fit.labels)
