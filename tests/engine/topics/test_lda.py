import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.lda import from_labels, lda, log_likelihood, predict
from clusterql.errors import InputError
from tests import data
from tests.engine.topics.admixtures import draw, likeness, matrix_of, real, select, subjects
from tests.engine.topics.cosines import corpus_of


def perplexity(model, corpus):
    total, words = log_likelihood(model, corpus)
    return np.exp(-total / words)


@pytest.mark.parametrize(("k", "mixing"), [(3, 0.5), (10, 3.0), (40, 1.0)])
def test_recovers_planted_topics_and_shares(k, mixing):
    topics = subjects(k)
    counts, shares = draw(topics, 80 * k, mixing=mixing)
    fit = lda(corpus_of(counts), k)
    alike = likeness(topics, fit.model)
    assert alike.max(axis=1).min() > 0.95
    assert abs(fit.memberships[:, alike.argmax(axis=1)] - shares).sum(axis=1).mean() < 0.35
    assert (np.diff(fit.trace) > 0).all()


def test_shares_are_the_mode_that_a_general_optimizer_finds():
    counts = draw(subjects(4, 200), 100, mixing=3)[0]
    fit = lda(corpus_of(counts), 4, alpha=0.3)
    table = matrix_of(fit.model)
    for row, shares in zip(counts[:10], fit.memberships, strict=False):
        best = minimize(lambda x, row=row: -row @ np.log(softmax(x) @ table) - 0.3 * np.log(softmax(x)).sum(), [0] * 4)
        assert shares == pytest.approx(softmax(best.x), abs=0.005)


def test_topics_are_a_fixed_point_of_plain_em():
    counts = draw(subjects(4, 200), 100, mixing=2)[0]
    counts = counts[:, counts.any(axis=0)]
    fit = lda(corpus_of(counts), 4, beta=0.1, tolerance=1e-7)
    table = matrix_of(fit.model)
    expected = table * (fit.memberships.T @ (counts / (fit.memberships @ table))) + 0.1
    assert table.sum(axis=1) == pytest.approx(1)
    assert table == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=2e-4)


def test_from_labels_smooths_each_clusters_counts():
    model = from_labels(corpus_of([[2, 0, 0], [1, 1, 0], [0, 4, 0], [0, 0, 9]]), np.array([0, 0, 1, -1]), beta=0.5)
    assert matrix_of(model)[:, :2] == pytest.approx(np.array([[0.7, 0.3], [0.1, 0.9]]))
    assert model.terms.tolist() == [0, 1, 1]


def test_predict_depends_on_neither_the_other_documents_nor_the_topics_order():
    corpus = corpus_of(draw(subjects(5), 200, mixing=2)[0])
    fit, rows, order = lda(corpus, 5), np.array([150, 3, 77]), np.array([3, 0, 4, 2, 1])
    assert np.array_equal(
        predict(select(fit.model, order), corpus.take(rows)).memberships, fit.memberships[rows][:, order]
    )
    assert predict(select(fit.model, order[:2]), corpus).memberships.sum(axis=1) == pytest.approx(1)


def test_unknown_terms_are_left_out():
    model = lda(corpus_of([[5, 1, 0, 0], [0, 1, 5, 0]]), 2).model
    shares = predict(model, corpus_of([[3, 0, 0, 0], [3, 0, 0, 50], [0, 0, 0, 2]])).memberships
    assert np.array_equal(shares[0], shares[1])
    assert shares[2] == pytest.approx(0.5)
    assert log_likelihood(model, corpus_of([[0, 0, 0, 2]])) == (0, 0)


@pytest.mark.parametrize("k", [3, 8])
def test_held_out_perplexity_is_least_at_the_planted_k(k):
    topics = subjects(k)
    train, test = (corpus_of(draw(topics, 600, mixing=1, seed=seed)[0]) for seed in (0, 1))
    assert min([k - 1, k, k + 2, 2 * k, 4 * k], key=lambda tried: perplexity(lda(train, tried).model, test)) == k


def test_perplexity_of_one_even_topic_is_the_number_of_terms():
    corpus = corpus_of(np.full((4, 50), 2.5))
    assert perplexity(lda(corpus, 1).model, corpus) == pytest.approx(50, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_gives_k_topics_up_to_the_number_of_distinct_documents(seed):
    counts = draw(subjects(2, 300), 12, length=15, seed=seed)[0]
    corpus = corpus_of(np.repeat(counts, 3, axis=0))
    assert [len(lda(corpus, k, seed=seed).model) for k in (1, 5, 12, 10**9)] == [1, 5, 12, 12]


@pytest.mark.parametrize("distinct", [35, 45])
def test_many_topics_of_repeated_documents(distinct):
    """Bisection, which starts them, parts no equal documents and so leaves some of its clusters empty."""
    corpus = corpus_of(np.repeat(draw(subjects(40), distinct, length=30)[0], 3, axis=0))
    fit = lda(corpus, 40)
    assert len(fit.model) == min(distinct, 40)
    assert np.array_equal(fit.labels, fit.labels[::3].repeat(3))


@pytest.mark.parametrize("settings", [{"alpha": -1}, {"alpha": np.nan}, {"beta": 0}, {"beta": 1e30}])
def test_refuses_bad_priors(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        lda(corpus_of([[1, 2]]), 1, **settings)


def test_refuses_a_model_that_would_not_fit_in_memory():
    corpus = Corpus(np.arange(30_001), np.arange(30_000, dtype=np.int32), np.ones(30_000), [""] * 30_000)
    with pytest.raises(InputError, match="fewer topics"):
        lda(corpus, 10_000)


def test_a_large_corpus_is_fitted_beyond_its_sample():
    topics = subjects(4, 100)
    counts, shares = draw(topics, 21_000, length=15, mixing=0.1)
    fit = lda(corpus_of(counts), 4)
    assert likeness(topics, fit.model).max(axis=1).min() > 0.99
    assert ami(shares.argmax(axis=1), fit.labels) > 0.85


@pytest.mark.parametrize(
    ("name", "k", "least"), [("newsgroups", 20, 0.5), ("reuters_r8", 8, 0.5), ("livedoor_news", 9, 0.55)]
)
def test_real_documents(name, k, least):
    corpus, truth = real(name)
    fit = lda(corpus, k)
    assert len(fit.model) == k
    assert ami(truth, fit.labels) > least
    assert np.array_equal(lda(corpus, k, start=fit.labels).labels, fit.labels)


def test_does_no_worse_than_the_published_gensim_fit():
    """Its test AMI is 0.377, its u_mass -2.61, and 2 to the power of minus its bound per word is 590.8."""
    stem = pytest.importorskip("Stemmer").Stemmer("english").stemWords
    gensim = pytest.importorskip("gensim")
    posts = data.columns("newsgroups")
    train, test = np.split(np.random.default_rng(0).permutation(len(posts["text"])), [10_000])

    def tokens(text):
        return stem([word for word in re.findall("[a-z]{4,}", text.lower()) if word not in ENGLISH_STOP_WORDS])

    counts = CountVectorizer(analyzer=tokens, min_df=15, max_df=0.5).fit_transform(posts["text"]).sorted_indices()
    corpus = replace(
        corpus_of([[1] * counts.shape[1]]), offsets=counts.indptr, terms=counts.indices, counts=counts.data
    )
    model = lda(corpus.take(train), 20).model
    assert ami(posts["label"][test], predict(model, corpus.take(test)).labels) > 0.377
    assert 2 ** np.log(perplexity(model, corpus.take(test))) < 590.8
    bags = list(gensim.matutils.Sparse2Corpus(counts[train], documents_columns=False))
    names = gensim.corpora.Dictionary.from_corpus(bags)
    tops = np.argsort(-matrix_of(model))[:, :20].astype(str).tolist()
    assert (
        gensim.models.CoherenceModel(topics=tops, corpus=bags, dictionary=names, coherence="u_mass").get_coherence()
        > -2.61
    )
