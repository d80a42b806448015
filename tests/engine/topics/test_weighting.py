import numpy as np
from numpy.testing import assert_allclose

from clusterql.engine.topics.weighting import idf, unit
from tests.engine.topics.cosines import corpus_of, on_subjects, tfidf


def test_matches_the_definition():
    counts = on_subjects(np.arange(50) % 5)
    corpus = corpus_of(counts)
    assert_allclose(unit(corpus, idf(corpus)), tfidf(counts)[counts > 0], rtol=1e-12)


def test_terms_in_every_document_or_in_none_weigh_nothing():
    corpus = corpus_of([[1, 0, 0], [2, 5, 0]])
    assert_allclose(idf(corpus), [0, np.log(2), 0])
    assert unit(corpus, idf(corpus)).tolist() == [0, 0, 1]


def test_extreme_weights_stay_in_range():
    corpus = corpus_of([[0, 1.2e308, 1.6e308], [0, 3e-310, 4e-310], [1e308, 3e-300, 4e-300]])
    for factor in 1e-300, 9.0, 1e300:
        assert_allclose(unit(corpus, np.array([0, factor, factor])), [0.6, 0.8, 0.6, 0.8, 0, 0.6, 0.8])
