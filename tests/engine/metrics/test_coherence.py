from itertools import combinations
from math import log

import numpy as np
import pytest

from clusterql.engine.metrics import coherence as module
from clusterql.engine.metrics.coherence import coherence
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError
from tests import data
from tests.engine.text.support import corpus_of, lists_of


@pytest.fixture(scope="module")
def sample():
    corpus = corpus_of(data.columns("reuters_r8")["text"][:500])
    common, random = np.argsort(-corpus.frequencies)[:400], np.random.default_rng(0)
    return corpus, [random.choice(common, 10, replace=False) for _ in range(30)]


def test_u_mass_is_gensims(sample):
    gensim = pytest.importorskip("gensim")
    corpus, top = sample
    dictionary = gensim.corpora.Dictionary(lists_of(corpus))
    model = gensim.models.CoherenceModel(
        topics=[[corpus.vocabulary[term] for term in terms] for terms in top],
        corpus=list(map(dictionary.doc2bow, lists_of(corpus))),
        dictionary=dictionary,
        coherence="u_mass",
    )
    assert coherence(top, corpus)[0] == pytest.approx(model.get_coherence_per_topic(), abs=1e-10)


def test_npmi_against_sets(sample, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_STEPS", 5000)
    corpus, top = sample
    documents = list(map(set, lists_of(corpus)))

    def share(*terms):
        words = {corpus.vocabulary[term] for term in terms}
        return sum(words <= document for document in documents) / len(documents)

    def npmi(a, b):
        return log(share(a) * share(b)) / log(share(a, b)) - 1 if share(a, b) else -1

    top = [terms[: 2 + cluster % 9] for cluster, terms in enumerate(top)]
    expected = [np.mean([npmi(*pair) for pair in combinations(terms, 2)]) for terms in top]
    assert coherence(top, corpus)[1] == pytest.approx(expected, abs=1e-12)


def test_terms_in_every_document_or_in_none():
    corpus = Corpus(np.array([0, 3, 6]), np.array([0, 1, 2, 0, 1, 3], np.int32), np.ones(6), "abcde")
    top = [[0, 1], [2, 3], [4, 0, -1, 2], [0, 2], [0, 4], []]
    u_mass, npmi = coherence([np.array(terms, np.int32) for terms in top], corpus)
    assert npmi == pytest.approx([1, -1, 0, 0, np.nan, np.nan], nan_ok=True)
    assert u_mass == pytest.approx([0, log(2e-12), log(0.5), log(0.5), np.nan, np.nan], nan_ok=True, abs=1e-9)


@pytest.mark.parametrize("texts", [[], [""]])
def test_no_terms_at_all(texts):
    assert np.isnan(coherence([np.array([-1, -1])], corpus_of(texts))).all()
    assert coherence([], corpus_of(texts))[0].shape == (0,)


def test_too_many_pairs():
    with pytest.raises(InputError, match="fewer terms"):
        coherence([np.arange(7000)], corpus_of([" ".join(map(str, range(7000)))]))
