from collections import Counter

import numpy as np
import pytest

from clusterql.engine.text import counting
from clusterql.engine.text.counting import count, count_texts
from clusterql.engine.text.tokens import Tokens
from clusterql.engine.text.utf8 import Utf8
from clusterql.errors import InputError
from tests import data
from tests.engine.text.support import bags_of, terms_of


def test_counts_are_those_of_the_tokens(monkeypatch):
    monkeypatch.setattr(counting, "_BLOCK_TOKENS", 1000)
    texts = ["", *data.columns("reuters_r8")["text"][:300], "the", ""]
    assert bags_of(count_texts(Utf8.of(texts))) == list(map(Counter, terms_of(texts)))


@pytest.mark.parametrize("texts", [[], [""], ["the", "?"]])
def test_no_terms(texts):
    assert bags_of(count_texts(Utf8.of(texts))) == [{}] * len(texts)


def test_weights_add_up_and_zeros_vanish():
    tokens = Tokens(np.array([0, 4, 4, 5]), np.array([2, 0, 2, 1, 1], np.int32), ["a", "b", "c"])
    assert bags_of(count(tokens, np.array([0.5, 3, 0.25, 0, 0]))) == [{"a": 3, "c": 0.75}, {}, {}]
    assert bags_of(count(tokens, np.zeros(5))) == [{}, {}, {}]


def test_terms_of_a_large_vocabulary_come_in_order():
    terms = np.array([299_999, 4096, 0, 4095, 64, 63, 4096, 262_144, 5], np.int32)
    corpus = count(Tokens(np.array([0, 7, 7, 9]), terms, [""] * 300_000))
    assert corpus.offsets.tolist() == [0, 6, 6, 8]
    assert corpus.terms.tolist() == [0, 63, 64, 4095, 4096, 299_999, 5, 262_144]
    assert corpus.counts.tolist() == [1, 1, 1, 1, 2, 1, 1, 1]


def test_the_order_of_repeats_does_not_change_a_bit():
    random = np.random.default_rng(0)
    terms, weights, order = random.integers(3, size=200, dtype=np.int32), random.random(200), random.permutation(200)
    one, other = (count(Tokens(np.array([0, 200]), terms[at], "abc"), weights[at]) for at in (order, slice(None)))
    assert bags_of(one) == bags_of(other)
    assert one.counts == pytest.approx(np.bincount(terms, weights))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weights(weight):
    with pytest.raises(InputError, match="finite and not negative"):
        count(Tokens(np.array([0, 2]), np.zeros(2, np.int32), ["a"]), np.array([2.0, weight]))
