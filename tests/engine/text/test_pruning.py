from collections import Counter

import pytest

from clusterql.engine.text import pruning
from clusterql.engine.text.pruning import onto, prune
from clusterql.errors import InputError
from tests import data
from tests.engine.text.support import bags_of, corpus_of


def test_limits_on_real_text(monkeypatch):
    monkeypatch.setattr(pruning, "_BLOCK_CELLS", 1000)
    corpus = corpus_of(data.columns("reuters_r8")["text"][:400])
    bags = bags_of(corpus)
    frequencies = Counter(term for bag in bags for term in bag)
    allowed = [term for term, frequency in frequencies.items() if 3 <= frequency <= 100]
    kept = set(sorted(allowed, key=lambda term: (-frequencies[term], term))[:500])
    pruned = prune(corpus, min_documents=3, max_share=0.25, max_terms=500)
    assert pruned.vocabulary == sorted(kept)
    assert bags_of(pruned) == [{term: count for term, count in bag.items() if term in kept} for bag in bags]


@pytest.mark.parametrize("size", range(1, 7))
def test_a_few_documents_keep_every_term(size):
    corpus = corpus_of([f"cat w{number}" for number in range(size)])
    assert bags_of(prune(corpus)) == bags_of(corpus)


@pytest.mark.parametrize("size", [30, 600])
def test_a_subjects_word_stays_and_boilerplate_goes(size):
    texts = [f"ticket {'refund' if number % 3 else 'login'} w{number}" for number in range(size)]
    vocabulary = prune(corpus_of(texts + [""] * size)).vocabulary
    assert {"refund", "login", "ticket"} & set(vocabulary) == {"refund", "login"}
    assert ("w1" in vocabulary) == (size == 30)


@pytest.mark.parametrize(
    "texts",
    [["cat dog"] * 600, [f"w{number}" for number in range(600)], ["cat"] * 540 + [f"w{n}" for n in range(60)]],
)
def test_defaults_give_way_rather_than_empty_the_documents(texts):
    assert prune(corpus_of(texts)).lengths.all()


def test_the_users_limits_do_not_give_way():
    assert bags_of(prune(corpus_of(["cat", "cat", "dog"]), min_documents=2)) == [{"cat": 1}, {"cat": 1}, {}]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"min_documents": 4}, "min_documents := 4 removed every term: the commonest is in 3 of the 3"),
        ({"max_share": 0.1}, "max_share := 0.1 removed every term: the rarest is in 1 of"),
        ({"min_documents": 2, "max_share": 0.5}, "Raise max_share or lower min_documents"),
    ],
)
def test_the_error_names_the_filter(limits, message):
    with pytest.raises(InputError, match=message):
        prune(corpus_of(["cat", "cat", "cat dog"]), **limits)


def test_onto():
    corpus = corpus_of(["cat cat zebra", "ant", "dog cat", ""])
    moved = onto(corpus, ["bee", "cat", "dog", "eel"])
    assert moved.vocabulary == ["bee", "cat", "dog", "eel"]
    assert bags_of(moved) == [{"cat": 2}, {}, {"cat": 1, "dog": 1}, {}]
    assert bags_of(onto(corpus, [])) == [{}] * 4
