"""The hierarchical Dirichlet process (Teh, Jordan, Beal and Blei 2006): LDA that finds its own number of topics.

The topics' weights in the corpus are drawn from a Dirichlet process of concentration gamma, and each document's shares
from one of concentration alpha around those weights. EM learns the weights from the expected number of tables that
serve each topic in the Chinese restaurant franchise. Topics are born, merged and deleted where that raises a lower
bound on the evidence (as in Hughes, Kim and Sudderth 2015, "Reliable and scalable variational inference for the
hierarchical Dirichlet process"), in which shares and topics are integrated out, so a topic has to pay for itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.topics.admixture import finished, resumed
from clusterql.engine.topics.admixture_model import described, log_likelihood, predict
from clusterql.engine.topics.admixture_moves import Moves
from clusterql.engine.topics.admixture_training import Run, Trainer, check_priors
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.words import TINY_PRIOR, present
from clusterql.engine.vectors.centroids import checked_labels, evenly
from clusterql.engine.vectors.memberships import SoftFit

__all__ = ["from_labels", "hdp", "log_likelihood", "predict"]

ALPHA = 1.0
GAMMA = 1.0
K_MAX = 100

_SMOOTHING = 200  # over the number of documents, within these bounds, is the default beta
_BETAS = (0.05, 0.25)
_FIRST_K = 8
_DOCUMENTS = 3  # for each topic, at least. Real text repeats its words, which would earn each document a topic
_COLD_MARGIN = 5e-4  # per word, that a move must add to the bound
_WARM_MARGIN = 3e-3
_REHEARSALS = 3


@one_blas_thread()
def hdp(
    corpus: Corpus,
    *,
    start: Labels | Topics | None = None,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    k_max: int | None = None,
) -> SoftFit[Topics]:
    """`alpha` is the total of a document's prior, and a smaller `beta` gives more and narrower topics.

    `trace` holds the log-posterior by round of the last run of EM.
    """
    alpha, beta, gamma = _settings(corpus, alpha, beta, gamma)
    most = min(k_max or K_MAX, max(2, len(corpus) // _DOCUMENTS))
    trainer = _Franchise.of(corpus, most, alpha, beta, max_iterations, tolerance)
    trainer, most = replace(trainer, gamma=gamma), min(most, trainer.words.distinct)

    def warm(start: Labels | Topics) -> SoftFit[Topics]:
        def suits(model: Topics) -> bool:
            return len(model) <= most and model.prior.sum() <= alpha

        return resumed(trainer, start, suits, partial(_search, trainer, most, seed, 1, _WARM_MARGIN), fill=False)

    if start is not None:
        return warm(start)
    scout = trainer.scout(most)
    run = _doubled(scout, most, seed)
    run = _search(scout, most, seed, max(1, run.k // 4), _COLD_MARGIN, run)
    run = max(run, scout.cold(run.k, seed, restarts), key=scout.bound)
    fit = finished(trainer, trainer.adopt(scout, run), fill=False)
    # A move that a warm start from this fit would make is made now.
    for _ in range(_REHEARSALS if scout.words is trainer.words else 0):
        if len((again := warm(fit.labels)).model) == len(fit.model):
            break
        fit = again
    return fit


def from_labels(
    corpus: Corpus,
    labels: Labels,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    **settings: Any,
) -> Topics:
    """Each cluster's smoothed term frequencies, with one table for each document. Those labelled -1 are left out."""
    alpha, beta, gamma = _settings(corpus, alpha, beta, gamma)
    labels = checked_labels(labels, len(corpus))
    tables = np.bincount(labels[labels >= 0])
    return described(corpus, labels, alpha * tables / (tables.sum() + gamma), beta)


def _settings(
    corpus: Corpus, alpha: float | None, beta: float | None, gamma: float | None
) -> tuple[float, float, float]:
    check_priors(alpha=alpha, beta=beta, gamma=gamma)
    beta = beta or float(np.clip(_SMOOTHING / len(corpus), *_BETAS))
    return alpha or ALPHA, beta, gamma or GAMMA


@dataclass(frozen=True)
class _Franchise(Trainer):
    """Here `alpha` is the prior's total. What the topics leave of it belongs to those that no word has chosen."""

    alpha: float
    gamma: float = GAMMA

    def prior(self, k: int) -> Floats:
        return np.full(k, max(self.alpha / (k + 1), TINY_PRIOR))

    def next_prior(self, shares: Floats, prior: Floats) -> Floats:
        from scipy.special import digamma

        words = np.maximum(shares[evenly(len(shares), 4096), : len(prior)] - prior, 1e-12)
        # A tenth of a word is one word in a tenth of the cases, and most often none, which needs no table.
        used = -np.expm1(-words)
        tables = len(shares) * prior * (used * (digamma(prior + words / used) - digamma(prior))).mean(axis=0)
        tables = np.maximum(tables, TINY_PRIOR)
        return np.asarray(np.maximum(self.alpha * tables / (tables.sum() + self.gamma), TINY_PRIOR))

    def bound(self, run: Run) -> float:
        """On the log of the evidence, per word, given the run's soft assignment of words to topics."""
        from scipy.special import gammaln

        words, k, table, shares = self.words, run.k, self.table(run.counts), run.shares.copy()
        likelihood, counts = words.expect(table, run.prior, shares, 0, 0.0, learn=True)
        words.expect(table, run.prior, shares, 1, 0.0)
        total = likelihood + k * np.log(self.gamma) + self.gamma * np.log(max(1 - run.prior.sum() / self.alpha, 1e-12))
        # The assignment's entropy is the likelihood less the expected logs of the shares and of the weights.
        for first, last in runtime.blocks(len(words), 4096):
            runtime.checkpoint("weighing the evidence")
            before, after = run.shares[first:last, :k], shares[first:last, :k].astype(np.float64)
            total -= ((after - run.prior) * np.log(before / before.sum(axis=1, keepdims=True))).sum()
            total += (gammaln(after) - gammaln(run.prior)).sum()
        total += (gammaln(self.alpha) - gammaln(self.alpha + words.sizes)).sum()
        smoothing = self.beta * len(counts)
        for first, last in runtime.blocks(len(counts), 4096):
            runtime.checkpoint("weighing the evidence")
            own = counts[first:last].astype(np.float64)
            total += (gammaln(own + self.beta) - gammaln(self.beta) - own * np.log(table[first:last, :k])).sum()
        total += (gammaln(smoothing) - gammaln(smoothing + counts.sum(axis=0, dtype=np.float64))).sum()
        return float(total / words.sizes.sum())


def _doubled(trainer: _Franchise, most: int, seed: int) -> Run:
    """Fresh fits with twice the topics, for as long as they gain."""
    best = trainer.cold(min(_FIRST_K, most), seed, 1)
    score = trainer.bound(best)
    while best.k < most:
        run = trainer.cold(min(2 * best.k, most), seed, 1)
        if (bound := trainer.bound(run)) <= score:
            break
        best, score = run, bound
    return best


def _search(trainer: _Franchise, most: int, seed: int, step: int, margin: float, run: Run) -> Run:
    """Add or remove `step` topics while that gains, and then half as many."""
    if run.k > most:
        run = Moves(trainer, run, seed).shrunk(run.k - most)
    score, growing = trainer.bound(run), False
    while step:
        for proposal in _proposals(Moves(trainer, run, seed), step, most, growing):
            if (bound := trainer.bound(proposal)) > score + margin:
                run, score, growing = proposal, bound, proposal.k > run.k
                break
        else:
            step //= 2
    return run


def _proposals(moves: Moves, step: int, most: int, growing: bool) -> Iterator[Run]:
    """The kind of move that last gained comes first."""
    run = moves.run
    room, alive = min(step, most - run.k), present(run.labels, run.k)
    if not alive.all():
        yield moves.kept(alive)
    if growing and room:
        yield moves.grown(room)
    if run.k > step:
        yield moves.shrunk(step)
    if not growing and room:
        yield moves.grown(room)
    if step == 1 and run.k > 2:  # of two topics, this would leave what the merge left
        yield moves.kept(np.arange(run.k) != run.counts.sum(axis=0).argmin())
