from itertools import pairwise

from clusterql.engine.text.counting import count_texts
from clusterql.engine.text.tokens import tokenize
from clusterql.engine.text.utf8 import Utf8


def lists_of(tokens):
    return [[tokens.vocabulary[term] for term in tokens.terms[a:b]] for a, b in pairwise(tokens.offsets)]


def terms_of(texts, **settings):
    return lists_of(tokenize(Utf8.of(texts), **settings))


def corpus_of(texts):
    """Of the words as they stand."""
    return count_texts(Utf8.of(texts), language="none")


def bags_of(corpus):
    """A dict for each document, after a check of what a corpus promises."""
    assert list(corpus.vocabulary) == sorted(set(corpus.vocabulary))
    assert (corpus.offsets.dtype, corpus.terms.dtype, corpus.counts.dtype) == ("int64", "int32", "float64")
    assert (corpus.counts > 0).all()
    rows = lists_of(corpus)
    assert all(row == sorted(set(row)) for row in rows)
    return [
        dict(zip(row, corpus.counts[start:], strict=False)) for row, start in zip(rows, corpus.offsets, strict=False)
    ]
