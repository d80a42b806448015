"""Tipping a model so that chosen documents get chosen labels.

A label is always the largest share under the model, so a label that must hold has to be put into the model. The words
of a document that has the wrong one count more and more for the wanted topic, as in a perceptron. A model has far more
weights than there are close calls, so a slight change is enough.
"""

from collections.abc import Callable

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Labels
from clusterql.engine.topics.admixture_model import assign
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.words import Words, present
from clusterql.engine.vectors.memberships import Soft

# A label's support is its share over the document's largest.
_CLOSE_CALL = 0.5
_DOUBTFUL = 0.05
_REFUTED = 0.01
_DOUBTS = 0.001  # the part of a fit's own labels that may be doubtful under their clusters' word frequencies
_DRIFT = 0.1  # and the part that EM from them may change
_LEAD = 0.15  # a lead in shares below which a document is watched
_FIRST_PUSH = 0.05
_GROWTH = 1.5
_MOST_PUSH = 1000
_CHECKS = 12
_PUSHES = 30


def close_calls(start: Labels, soft: Soft) -> Labels:
    """For each document, the topic that most of its earlier cluster has, if that is a close call, and else -1."""
    rows, k = np.flatnonzero(start >= 0), soft.memberships.shape[1]
    votes = np.bincount(start[rows] * np.int64(k) + soft.labels[rows], minlength=(start.max() + 1) * k).reshape(-1, k)
    heirs = np.append(votes.argmax(axis=1), -1).astype(np.int32)[start]
    return np.where(_support(soft.memberships, heirs) >= _CLOSE_CALL, heirs, -1)


def standing(start: Labels, first_shares: Floats, soft: Soft) -> Labels:
    """All of `start`, if it looks like a fit's result on these documents, and else the close calls.

    Labels do not determine their model, so EM from them ends near it and not on it. `first_shares` are under the
    clusters' own word frequencies, by which a document whose text has changed stands out.
    """
    support = _support(first_shares, start)[start >= 0]
    if (support < _DOUBTFUL).mean() > _DOUBTS or (soft.labels != start)[start >= 0].mean() > _DRIFT:
        return close_calls(start, soft)
    return np.where(_support(first_shares, start) >= _REFUTED, start, -1)


def _support(shares: Floats, labels: Labels) -> Floats:
    return np.asarray(shares[np.arange(len(labels)), labels] / shares.max(axis=1))


def one_each(soft: Soft) -> Labels:
    """A document for each topic, and -1 for the rest. One with none takes its best that another topic can spare."""
    k = soft.memberships.shape[1]
    wanted = np.full(len(soft.labels), -1, np.int32)
    for topic in np.argsort(~present(soft.labels, k), kind="stable"):
        own = soft.labels == topic
        wanted[np.where(wanted < 0, soft.memberships[:, topic] + own, -1).argmax()] = topic
    return wanted


def held(
    words: Words, counts: Floats, store: Callable[[Floats], Topics], model: Topics, soft: Soft, wanted: Labels
) -> tuple[Topics, Soft]:
    """The model with the fewest unwanted labels, and its result. `model` is `store(counts)`, and gave `soft`."""

    def misses(labels: Labels, wanted: Labels) -> Bools:
        return (wanted >= 0) & (labels != wanted)

    pushes, best = np.zeros(len(words)), (model, soft)
    for _ in range(_CHECKS):
        wrong = misses(soft.labels, wanted)
        if not wrong.any() or pushes.max() > _MOST_PUSH:
            break
        runners_up = np.partition(soft.memberships, -2, axis=1)[:, -2]
        rows = np.flatnonzero(wrong | (pushes > 0) | ((wanted >= 0) & (soft.probability - runners_up < _LEAD)))
        watched, wrong = words.some(rows), wrong[rows]
        for _ in range(_PUSHES):
            pushes[rows[wrong]] = _GROWTH * pushes[rows[wrong]] + _FIRST_PUSH
            pushed = np.where(pushes[rows] > 0, wanted[rows], -1)
            model = store(counts + watched.tally(pushed, len(model), pushes[rows]))
            wrong = misses(assign(model, watched).labels, wanted[rows])
            if not wrong.any() or pushes.max() > _MOST_PUSH:
                break
        soft = assign(model, words)
        if misses(soft.labels, wanted).sum() < misses(best[1].labels, wanted).sum():
            best = model, soft
    return best
