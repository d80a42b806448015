from collections import Counter
from math import log, log1p

import numpy as np
import pytest

from clusterql.engine.text.counting import count_texts
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.topics.keywords import cluster_keywords, top_terms
from clusterql.engine.topics.model import Topics
from tests import data
from tests.engine.text.support import bags_of, corpus_of


def listed(ranked, vocabulary):
    return [(c, rank, vocabulary[term]) for c, rank, term in zip(ranked.cluster, ranked.rank, ranked.term, strict=True)]


def test_top_terms_break_ties_by_term_and_skip_zeros():
    terms, weights = np.array([0, 1, 2, 3, 1, 2], np.int32), np.array([0.2, 0.2, 0.4, 0.2, 0, 1])
    model = Topics(np.array([0, 4, 4, 6]), terms, weights, np.zeros(3), np.zeros(3), np.ones(4))
    top = top_terms(model, 3)
    assert listed(top, "abcd") == [(0, 1, "c"), (0, 2, "a"), (0, 3, "b"), (2, 1, "c")]
    assert top.weight.tolist() == [0.4, 0.2, 0.2, 1]
    assert len(top_terms(model, 2**63).term) == 5


def test_keywords_of_real_classes():
    table = data.columns("reuters_r8")
    names, labels = np.unique(table["label"][::4], return_inverse=True)
    corpus = count_texts(Utf8.of(table["text"][::4]))
    classes, whole = [Counter() for _ in names], Counter()
    for label, bag in zip(labels, bags_of(corpus), strict=True):
        for counter in (classes[label], whole):
            counter.update({term: log1p(count) for term, count in bag.items()})
    keywords, total = cluster_keywords(corpus, labels.astype(np.int32), 5), whole.total()
    for label, counter in enumerate(classes):
        size = counter.total()
        weights = {term: count / size * log(count / size * total / whole[term]) for term, count in counter.items()}
        found = keywords.cluster == label
        assert keywords.weight[found] == pytest.approx(sorted(weights.values(), reverse=True)[:5])
        assert keywords.weight[found] == pytest.approx([weights[corpus.vocabulary[t]] for t in keywords.term[found]])
    assert (list(names).index("crude"), 1, "oil") in listed(keywords, corpus.vocabulary)


def test_a_word_of_all_clusters_comes_last():
    corpus = corpus_of(["ticket ticket ticket refund", "ticket ticket ticket login", ""])
    keywords = cluster_keywords(corpus, np.arange(3, dtype=np.int32), 5)
    assert listed(keywords, corpus.vocabulary) == [
        (0, 1, "refund"),
        (0, 2, "ticket"),
        (1, 1, "login"),
        (1, 2, "ticket"),
    ]
    assert keywords.weight[1] == 0


def test_a_lone_cluster_lists_its_commonest_words():
    corpus = corpus_of(["cat dog", "dog"])
    keywords = cluster_keywords(corpus, np.zeros(2, np.int32), 5)
    assert listed(keywords, corpus.vocabulary) == [(0, 1, "dog"), (0, 2, "cat")]
    assert not len(cluster_keywords(corpus_of([""]), np.zeros(1, np.int32), 5).term)


def test_ten_thousand_clusters():
    corpus = corpus_of([f"ticket w{number:04}" for number in range(10_000)])
    keywords = cluster_keywords(corpus, np.arange(10_000, dtype=np.int32), 1)
    assert listed(keywords, corpus.vocabulary) == [(number, 1, f"w{number:04}") for number in range(10_000)]
