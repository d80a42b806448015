"""Pulls a period's documents toward the last period's, by borrowing those that it no longer has."""

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.change.smoothing import UPHEAVAL, Past, evenly, persistence, to_borrow
from clusterql.engine.text.pruning import onto
from clusterql.engine.topics import bisect
from clusterql.engine.topics.corpus import Corpus


def smooth_documents(corpus: Corpus, keys: Ints | None, past: Past[Corpus], weight: float | None) -> Corpus | None:
    """`corpus`, followed by the borrowed documents in its vocabulary. None where the past is no guide."""
    before = onto(past.data, corpus.vocabulary)
    usable = (before.lengths > 0) & (past.labels >= 0)
    if not usable.any():
        return None
    if weight is None:
        held = _persistence(corpus, before.take(np.flatnonzero(usable)), past.labels[usable])
        if held < UPHEAVAL:
            return None
        weight = held / 2  # at most as much as the period itself
    usable[past.shared(keys)[1]] = False
    borrowed = before.take(evenly(np.flatnonzero(usable), to_borrow(weight, len(corpus))))
    return Corpus(
        np.concatenate([corpus.offsets, corpus.offsets[-1] + borrowed.offsets[1:]]),
        np.concatenate([corpus.terms, borrowed.terms]),
        np.concatenate([corpus.counts, borrowed.counts]),
        corpus.vocabulary,
    )


def _persistence(now: Corpus, then: Corpus, labels: Ints) -> float:
    """How near the new documents are to the old clusters, against old documents that did not shape them."""
    if len(then) < 4:
        return 1.0
    shaping, spare = np.arange(0, len(then), 2), np.arange(1, len(then), 2)
    clusters = np.unique(labels[shaping], return_inverse=True)[1].astype(np.int32)
    centroids = bisect.from_labels(then.take(shaping), clusters)
    fits = (np.nan_to_num(bisect.predict(centroids, part).similarity).mean() for part in (now, then.take(spare)))
    return persistence(*fits)
