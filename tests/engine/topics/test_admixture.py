"""What lda, plsa and hdp all promise."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine import runtime
from clusterql.engine.topics.admixture_model import log_likelihood, predict
from clusterql.engine.topics.hdp import hdp
from clusterql.engine.topics.lda import from_labels, lda
from clusterql.engine.topics.plsa import plsa
from tests.engine.topics.admixtures import draw, likeness, matrix_of, select, subjects
from tests.engine.topics.cosines import corpus_of


@pytest.fixture(params=[lda, plsa, lambda corpus, k, **settings: hdp(corpus, **settings)], ids=["lda", "plsa", "hdp"])
def method(request):
    return request.param


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_any_corpus_gets_a_sound_result(method, seed):
    random = np.random.default_rng(seed)
    rows, terms, k = (int(random.choice(sizes)) for sizes in ([1, 2, 5, 30], [1, 3, 100], [1, 2, 7, 40]))
    counts = random.poisson(0.3, (rows, terms)) + np.eye(terms)[random.integers(terms, size=rows)]
    scales = [1, random.random(counts.shape) + 0.01, 1e300, 1e-300, 10 ** random.uniform(-200, 200, counts.shape), 1]
    corpus = corpus_of((counts * scales[seed % 6])[random.integers(rows, size=rows)])
    fit = method(corpus, k, seed=seed)
    assert np.array_equal(np.unique(fit.labels), np.arange(len(fit.model)))
    assert fit.memberships.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(fit.probability, fit.memberships.max(axis=1))
    assert np.array_equal(predict(fit.model, corpus).memberships, fit.memberships)
    assert matrix_of(fit.model)[:, corpus.frequencies > 0].sum(axis=1) == pytest.approx(1)
    assert np.isfinite([*fit.trace, *log_likelihood(fit.model, corpus)]).all()


@pytest.mark.parametrize("scale", [0.3, 1e-9, 1e200])
def test_counts_may_be_on_any_scale(method, scale):
    counts, shares = draw(subjects(3), 150, mixing=0.05)
    assert ami(shares.argmax(axis=1), method(corpus_of(counts * scale), 3).labels) > 0.9


def test_thirty_short_documents(method):
    truth = np.arange(30) % 3
    random = np.random.default_rng(0)
    counts = [np.bincount(12 * subject + random.integers(14, size=6), minlength=38) for subject in truth]
    assert ami(truth, method(corpus_of(counts), 3).labels) == pytest.approx(1)


def test_threads_change_nothing(method):
    corpus, fits = corpus_of(draw(subjects(5), 3000, length=150)[0]), []
    for threads in 1, 3:
        with runtime.using(runtime.Runtime(threads)):
            fits.append(method(corpus, 5))
    assert np.array_equal(fits[0].memberships, fits[1].memberships)
    assert np.array_equal(fits[0].trace, fits[1].trace)


def test_its_own_result_is_kept(method):
    corpus = corpus_of(draw(subjects(6), 800, length=30, mixing=3)[0])
    fit = method(corpus, 6)
    order = np.arange(len(fit.model))[::-1]
    assert np.array_equal(method(corpus, 6, start=fit.labels).labels, fit.labels)
    again = method(corpus, 6, start=select(fit.model, order))
    assert np.array_equal(again.memberships, fit.memberships[:, order])


def test_a_model_of_poor_labels_is_not_kept(method):
    counts, shares = draw(subjects(4), 300, mixing=0.1)
    corpus, labels = corpus_of(counts), np.arange(300, dtype=np.int32) % 4
    for start in labels, from_labels(corpus, labels):
        assert ami(shares.argmax(axis=1), method(corpus, 4, start=start).labels) > 0.9


def test_changed_and_new_documents_find_their_topics(method):
    counts = draw(subjects(4), 400, mixing=0.05)[0]
    labels = method(corpus_of(counts), 4).labels
    rows = np.arange(400)
    rows[0] = np.argmax(labels != labels[0])
    start = np.where(np.arange(400) < 390, labels, -1)
    assert np.array_equal(method(corpus_of(counts[rows]), 4, start=start).labels, labels[rows])


def test_labels_that_join_two_subjects_and_split_another_are_mended(method):
    counts, shares = draw(subjects(5), 400, mixing=0.05)
    truth = shares.argmax(axis=1)
    start = np.where(truth == 4, 3, np.where((truth == 0) & (np.arange(400) % 2 == 0), 4, truth))
    assert ami(truth, method(corpus_of(counts), 5, start=start).labels) > 0.95


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([0, 1, 2, 3], [0, 1, 2, 4]),
        ([0, 1, 2], [0, 1, 2, 4]),
        ([0, 1, 2, 3], [0, 1, 2, 3, 4]),
        ([0, 1, 2, 3], [0, 1, 2]),
    ],
    ids=["one died", "two were alike", "one more", "one fewer"],
)
@pytest.mark.parametrize("seed", range(3))
def test_next_week_keeps_its_topics_and_finds_the_new_one(method, before, after, seed):
    topics = subjects(5, seed=seed)
    old, new = (corpus_of(draw(topics[own], 150, seed=seed + week)[0]) for week, own in enumerate((before, after)))
    start = select(lda(old, 4).model, np.arange(4), new.frequencies > 0)
    model = method(new, len(after), start=start).model
    assert len(model) == len(after)
    assert likeness(topics[after], model).max(axis=1).min() > 0.9


def test_a_start_that_knows_no_term_does_no_harm(method):
    counts, shares = draw(subjects(3), 150, mixing=0.05)
    corpus = corpus_of(counts)
    start = select(lda(corpus, 3).model, np.arange(3), np.zeros(1000, np.bool_))
    assert ami(shares.argmax(axis=1), method(corpus, 3, start=start).labels) > 0.9


def test_a_chain_of_updates_stays_as_good_as_a_fresh_fit():
    corpus = corpus_of(draw(subjects(8), 1500, mixing=1)[0])
    fit = lda(corpus.take(np.arange(1000)), 8)
    for first in range(10, 501, 10):
        window, earlier = corpus.take(np.arange(first, first + 1000)), fit
        fit = lda(window, 8, start=earlier.model)
        assert ami(earlier.labels[10:], fit.labels[:-10]) > 0.97
    assert fit.trace[-1] > 1.005 * lda(window, 8).trace[-1]


def test_read_only_arrays_are_accepted(method):
    corpus = corpus_of(draw(subjects(3), 60)[0])
    frozen = {name: np.broadcast_to(array, array.shape) for name, array in vars(corpus).items() if name != "vocabulary"}
    assert np.array_equal(method(replace(corpus, **frozen), 3).labels, method(corpus, 3).labels)
