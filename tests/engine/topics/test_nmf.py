import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.corpora import planted
from clusterql.engine import runtime
from clusterql.engine.topics.nmf import from_labels, nmf, predict
from clusterql.errors import InputError
from tests.engine.topics.cosines import (
    awkward,
    corpus_of,
    model_of,
    on_subjects,
    real,
    same_partition,
    tfidf,
    weights_of,
)


@pytest.mark.parametrize("k", [5, 40])
def test_memberships_are_non_negative_least_squares(k):
    counts = on_subjects(np.arange(200) % 20) + on_subjects(np.arange(200) % 7, seed=1)
    fit = nmf(corpus_of(counts), k)
    loadings, errors = zip(*(nnls(weights_of(fit.model).T, vector) for vector in tfidf(counts)), strict=True)
    assert_allclose(fit.memberships, loadings / np.sum(loadings, axis=1, keepdims=True), atol=1e-4)
    assert fit.trace[-1] == pytest.approx(np.square(errors).sum(), rel=1e-3)
    assert (np.diff(fit.trace) < 1e-4).all()


def test_the_error_is_that_of_scikit_learn():
    truth = np.arange(300) % 6
    counts = on_subjects(truth)
    fit = nmf(corpus_of(counts), 6, restarts=2)
    assert fit.trace[-1] == pytest.approx(NMF(6, random_state=0).fit(tfidf(counts)).reconstruction_err_ ** 2, rel=1e-4)
    assert same_partition(fit.labels, truth)
    assert_array_equal(predict(from_labels(corpus_of(counts), truth), corpus_of(counts)).labels, truth)


@pytest.mark.parametrize("seed", range(60))
def test_awkward_corpora(seed):
    counts, k = awkward(seed)
    corpus = corpus_of(counts)
    fit = nmf(corpus, k)
    kept = fit.labels >= 0
    assert set(fit.labels[kept]) == set(range(len(fit.model)))
    assert 1 <= len(fit.model) <= k
    assert_allclose(fit.memberships[kept].sum(axis=1), 1)
    assert_array_equal(fit.probability[kept], fit.memberships[kept].max(axis=1))
    assert_allclose(np.linalg.norm(weights_of(fit.model), axis=1), 1)
    assert set(fit.model.terms) == set(corpus.terms)
    assert_array_equal(predict(fit.model, corpus).memberships, fit.memberships)


def test_a_document_without_loadings_has_no_label():
    soft = predict(model_of([[1, 0, 0], [0, 1, 0]], np.ones(3)), corpus_of([[1, 3, 0], [0, 0, 1]]))
    assert soft.labels.tolist() == [1, -1]
    assert_allclose(soft.memberships, [[0.25, 0.75], [np.nan, np.nan]], rtol=1e-6)


def test_predictions_depend_on_neither_threads_nor_other_documents():
    corpus, fits = planted(4000, 10).corpus(), []
    for threads in 1, 3:
        with runtime.using(runtime.Runtime(threads=threads)):
            fits.append(nmf(corpus, 10))
    assert_array_equal(fits[0].memberships, fits[1].memberships)
    assert_array_equal(predict(fits[0].model, corpus.take(np.array([77, 5]))).memberships, fits[0].memberships[[77, 5]])


def test_bad_requests_are_refused():
    for settings in {"k": 0}, {"k": 2, "max_iterations": 0}, {"k": 2, "tolerance": -1}, {"k": 2, "restarts": 0}:
        with pytest.raises(InputError):
            nmf(corpus_of(np.eye(3)), **settings)
    with pytest.raises(InputError, match="would take hours"):
        nmf(corpus_of(np.ones((41_000, 1))), 5_000)
    with pytest.raises(InputError, match="at most 5,000"):
        nmf(corpus_of(np.ones((12_000, 1))), 12_000)


def test_newsgroups():
    corpus, truth = real("newsgroups")
    fit = nmf(corpus, 20)
    assert adjusted_mutual_info_score(truth, fit.labels) >= 0.45
    assert same_partition(nmf(corpus, 20, start=fit.labels).labels, fit.labels)
