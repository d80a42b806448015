"""Corpora and dense oracles for the tests of the methods that work on TF-IDF vectors."""

from functools import cache

import numpy as np

from clusterql.engine.labels import by_size
from clusterql.engine.text import counting, pruning
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from tests import data


def corpus_of(counts):
    counts = np.asarray(counts, float)
    rows, terms = np.nonzero(counts)
    offsets = np.searchsorted(rows, np.arange(len(counts) + 1))
    return Corpus(offsets, terms.astype(np.int32), counts[rows, terms], [f"t{i:05}" for i in range(counts.shape[1])])


def model_of(weights, idf):
    rows = corpus_of(weights)
    return Topics(rows.offsets, rows.terms, rows.counts, np.zeros(len(rows)), np.zeros(len(rows)), idf)


def weights_of(model):
    weights = np.zeros((len(model), len(model.idf)))
    weights[np.repeat(np.arange(len(model)), np.diff(model.offsets)), model.terms] = model.weights
    return weights


def unit_rows(matrix):
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1)


def tfidf(counts):
    return unit_rows(counts * np.log(len(counts) / np.maximum((counts > 0).sum(axis=0), 1)))


def on_subjects(labels, seed=0):
    """Counts of 40 words a document: half from its subject's 30 terms, of 600, and half from any."""
    random = np.random.default_rng(seed)
    own = np.asarray(labels)[:, None] * 30 + random.integers(30, size=(len(labels), 20))
    words = np.hstack([own, random.integers(600, size=own.shape)])
    return np.array([np.bincount(row, minlength=600) for row in words], float)


def awkward(seed):
    """A few documents over a few terms, with repeats, and a k that may be above their number."""
    random = np.random.default_rng(seed)
    rows, terms = random.integers(1, 25), random.integers(1, 12)
    counts = random.integers(3, size=(rows, terms)) * (random.random((rows, terms)) < random.random())
    counts[np.arange(rows), random.integers(terms, size=rows)] += 1
    return counts[random.integers(rows, size=rows) // 2] if seed % 3 == 0 else counts, int(random.integers(1, 9))


def same_partition(first, second):
    return np.array_equal(by_size(first)[1], by_size(second)[1])


@cache
def real(name):
    table = data.columns(name)
    corpus = pruning.prune(counting.count_texts(Utf8.of(list(table["text"]))))
    kept = np.flatnonzero(corpus.lengths)
    return corpus.take(kept), table["label"][kept]
