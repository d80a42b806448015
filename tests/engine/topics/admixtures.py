"""Corpora drawn from LDA's own generative story, for the tests of lda, plsa and hdp."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from clusterql.engine.text.counting import count_texts
from clusterql.engine.text.pruning import prune
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.topics.model import Topics
from tests import data


def subjects(k, terms=1000, seed=0):
    return np.random.default_rng([seed, 1]).dirichlet(np.full(terms, 0.05), k)


def draw(topics, documents, length=80, mixing=0.5, seed=0, sizes=None):
    """Counts, and each document's shares. `mixing` is the Dirichlet prior's total."""
    random = np.random.default_rng([seed, 2])
    sizes = np.ones(len(topics)) if sizes is None else np.asarray(sizes)
    shares = random.dirichlet(mixing * sizes / sizes.sum(), documents)
    return random.multinomial(1 + random.poisson(length, documents), shares @ topics), shares


def matrix_of(model):
    table = np.repeat(model.floor[:, None], len(model.idf), axis=1)
    table[np.repeat(np.arange(len(model)), np.diff(model.offsets)), model.terms] = model.weights
    return table


def likeness(topics, model):
    """Cosines, (topics, the model's)."""
    return cosine_similarity(topics, matrix_of(model))


def select(model, rows, terms=None):
    """The model with those rows, and with only the terms that a mask allows."""
    cells = [np.arange(*model.offsets[row : row + 2]) for row in rows]
    cells = [own if terms is None else own[terms[model.terms[own]]] for own in cells]
    offsets, cells = np.cumsum([0, *map(len, cells)]), np.concatenate(cells)
    return Topics(offsets, model.terms[cells], model.weights[cells], model.floor[rows], model.prior[rows], model.idf)


@cache
def real(name):
    """A data set's corpus and classes."""
    if name == "livedoor_news":
        pytest.importorskip("sudachipy")
    columns = data.columns(name)
    corpus = prune(count_texts(Utf8.of(list(columns["text"]))))
    rows = np.flatnonzero(corpus.lengths)
    return corpus.take(rows), columns["label"][rows]
