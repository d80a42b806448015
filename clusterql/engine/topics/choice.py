"""Scores models of documents, and chooses their number of topics on documents that are held out of the fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.metrics.coherence import coherence
from clusterql.engine.metrics.criteria import Scores
from clusterql.engine.text.pruning import onto
from clusterql.engine.topics import bisect
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.keywords import top_terms
from clusterql.engine.topics.model import Topics

LogLikelihood = Callable[[Topics, Corpus], tuple[float, float]]

_HELD_OUT = 5  # one document in so many
_LADDER = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_PATIENCE = 5  # steps of the ladder without a gain
_COHERENCE = 4  # 0.17 more NPMI is worth twice the gain in fit


class Trial(NamedTuple):
    k: int
    sse: float
    log_likelihood: float
    perplexity: float
    coherence: float

    @property
    def fit(self) -> float:
        return -self.sse if np.isnan(self.log_likelihood) else self.log_likelihood


def coherence_of(model: Topics, corpus: Corpus, n: int) -> tuple[Floats, Floats]:
    top = top_terms(model, n)
    return coherence(np.split(top.term, top.offsets[1:-1]), corpus)


def scores(model: Topics, corpus: Corpus, log_likelihood: LogLikelihood | None) -> Scores:
    """Without a likelihood, `sse` is from each document, at length 1, to the nearest centroid."""
    if log_likelihood:
        return Scores(log_likelihood=log_likelihood(model, corpus)[0])
    return Scores(float((2 - 2 * np.nan_to_num(bisect.predict(model, corpus).similarity)).sum()))


def survey(
    corpus: Corpus, run: Callable[[Corpus, int], Any], log_likelihood: LogLikelihood | None, k_max: int | None
) -> tuple[list[Trial], Trial]:
    """Each k up to `k_max`, or without it ever wider steps while they still gain; and the best."""
    training, held_out = _split(corpus)

    def attempt(k: int) -> Trial | None:
        runtime.checkpoint(f"k = {k}")
        model = run(training, k).model
        if len(model) != k:
            return None
        total, words = log_likelihood(model, held_out) if log_likelihood else (np.nan, 0)
        sse = np.nan if log_likelihood else scores(model, held_out, None).sse
        npmi = np.ma.masked_invalid(coherence_of(model, held_out, 10)[1])
        perplexity = np.exp(-total / words) if words else np.nan
        return Trial(k, sse, total, perplexity, npmi.mean() if npmi.count() else np.nan)

    trials: list[Trial] = []
    ks = range(1, k_max + 1) if k_max else _LADDER
    for k, trial in zip(ks, runtime.spread(attempt, ks), strict=True):
        trials += [trial] if trial else []
        best = _best(trials, len(held_out))
        if k >= len(training) or (not k_max and _LADDER.index(k) - _LADDER.index(best.k) >= _PATIENCE):
            break
    return trials, best


def _best(trials: list[Trial], documents: int) -> Trial:
    """The fewest topics whose merit is within sampling error of the highest, on so many held-out documents.

    Fit alone goes on rising with k on real text, and coherence alone is content with a few of the topics.
    """
    merits = np.array([(t.fit - trials[0].fit) * np.exp(_COHERENCE * np.nan_to_num(t.coherence)) for t in trials])
    return trials[int(np.argmax(merits >= merits.max() * (1 - 0.5 / np.sqrt(documents))))]


def _split(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """Both over the vocabulary of the first. A corpus too small to spare a document is scored on itself."""
    order = np.random.default_rng(0).permutation(len(corpus))
    spared = len(corpus) // _HELD_OUT
    training = corpus.take(np.sort(order[spared:]))
    known = [corpus.vocabulary[term] for term in np.flatnonzero(training.frequencies).tolist()]
    held_out = onto(corpus.take(np.sort(order[:spared])), known)
    if not held_out.lengths.any():
        return corpus, corpus
    return onto(training, known), held_out.take(np.flatnonzero(held_out.lengths))
