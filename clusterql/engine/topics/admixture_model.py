"""What lda, plsa and hdp do with a model: store it, infer new documents' topics, and score them."""

from dataclasses import replace

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.tables import padded
from clusterql.engine.topics.words import Words
from clusterql.engine.vectors.memberships import Soft

LEAST_WEIGHT = 1e-18  # keeps a pass's ratios within float32

_STEPS = 60
_CALM = 1e-3
_NEGLIGIBLE = 0.1  # of beta: a count below it is not stored


def stored(words: Words, counts: Floats, prior: Floats, beta: float) -> Topics:
    """The model of `counts` (terms, topics), whose rows are first scaled to the terms' totals: see `accounts_for`."""
    largest = counts.max(axis=1, keepdims=True)
    listed = (counts >= np.minimum(_NEGLIGIBLE * beta, largest)) | (counts == counts.max(axis=0))
    topics, terms = np.nonzero(listed.T)
    kept = counts[terms, topics].astype(np.float64) + 1e-30
    kept *= (words.totals / np.bincount(terms, kept))[terms]
    sizes = np.bincount(topics, kept) + beta * len(counts)
    return Topics(
        np.searchsorted(topics, np.arange(len(prior) + 1)),
        words.known[terms].astype(np.int32),
        (kept + beta) / sizes[topics],
        beta / sizes,
        np.array(prior, np.float64),
        words.factors,
    )


def accounts_for(model: Topics, words: Words, beta: float) -> bool:
    """Whether the model was fitted to these very words: the counts behind its weights add up to each term's total."""
    if not (model.floor > 0).all():
        return False
    counts = beta * (model.weights / model.floor[_rows(model)] - 1)
    totals = np.bincount(model.terms, counts, len(words.vocabulary))
    # A term that has gone from the corpus took its counts out of the model, whose topics then fall short of 1.
    sums = np.bincount(_rows(model), model.weights - model.floor[_rows(model)], len(model))
    whole = np.allclose(sums + model.floor * len(words.known), 1, rtol=0, atol=1e-9)
    return whole and np.allclose(totals[words.known], words.totals, rtol=1e-9, atol=1e-9 * beta)


def dense(model: Topics, terms: Ints, order: Ints) -> Floats:
    """The weights of some of the vocabulary's `terms`, padded, with the topics in `order`."""
    table = padded(len(terms), len(model))
    table[:, : len(model)] = np.maximum(model.floor[order], LEAST_WEIGHT)
    places = np.full(len(model.idf), -1)
    places[terms] = np.arange(len(terms))
    rows = places[model.terms]
    wanted = rows >= 0
    table[rows[wanted], np.argsort(order)[_rows(model)[wanted]]] = np.maximum(model.weights[wanted], LEAST_WEIGHT)
    return table


def canonical(model: Topics) -> Ints:
    """An order of the topics that keeps ties and rounding from depending on how they are numbered."""
    signature = np.bincount(_rows(model), model.weights * np.sqrt(model.terms + 1.0), len(model))
    return np.lexsort((signature, model.prior, model.floor))


def infer(words: Words, table: Floats, prior: Floats, steps: int = _STEPS) -> Floats:
    """Each document's shares, from its own words alone."""
    shares = words.even_shares(len(prior))
    words.expect(table, prior, shares, steps, _CALM)
    return shares


def assign(model: Topics, words: Words) -> Soft:
    order = canonical(model)
    shares = infer(words, dense(model, words.known, order), model.prior[order])[:, : len(model)]
    labels = order[shares.argmax(axis=1)].astype(np.int32)
    memberships = np.take(shares, np.argsort(order), axis=1) / shares.sum(axis=1, dtype=np.float64)[:, None]
    return Soft(labels, memberships[np.arange(len(labels)), labels], memberships)


def predict(model: Topics, corpus: Corpus) -> Soft:
    """Terms that the model does not know are left out. A document with no other gets the prior's shares."""
    return assign(model, _known_words(model, corpus))


def log_likelihood(model: Topics, corpus: Corpus) -> tuple[float, float]:
    """The total, and the number of words that it is over, by document completion.

    Each word that the model knows falls into one of two halves by the toss of a coin. The first half gives the
    document's shares, and the second is scored under them. Shares fitted to the scored words would favour a larger k.
    """
    words, order = _known_words(model, corpus), canonical(model)
    if not len(words.terms):
        return 0.0, 0.0
    random = np.random.default_rng(0)
    fractions, wholes = np.modf(words.counts)
    held = (random.binomial(wholes.astype(np.int64), 0.5) + fractions * (random.random(len(wholes)) < 0.5)).astype("f4")
    if not held.any():
        held = words.counts
    seen, scored = (replace(words, counts=half).only(half > 0) for half in (words.counts - held, held))
    table, prior = dense(model, words.known, order), model.prior[order]
    return scored.expect(table, prior, infer(seen, table, prior), 0, 0.0)[0], float(scored.sizes.sum())


def described(corpus: Corpus, labels: Labels, prior: Floats, beta: float) -> Topics:
    """A topic for each cluster, from the words of its documents."""
    rows = np.flatnonzero(labels >= 0)
    words = Words.to_learn(corpus.take(rows), len(prior))
    return stored(words, words.tally(labels[rows], len(prior)), prior, beta)


def _known_words(model: Topics, corpus: Corpus) -> Words:
    known = (np.bincount(model.terms, minlength=len(corpus.vocabulary)) > 0) & (corpus.frequencies > 0)
    return Words.of(corpus, known, model.idf, len(model))


def _rows(model: Topics) -> Ints:
    return np.repeat(np.arange(len(model)), np.diff(model.offsets))
