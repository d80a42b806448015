"""The course of a fit, which lda, plsa and hdp share: from a start to a model whose every topic has a document."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.topics.admixture_holding import close_calls, held, one_each, standing
from clusterql.engine.topics.admixture_model import accounts_for, assign, canonical, dense, infer, stored
from clusterql.engine.topics.admixture_training import Run, Trainer, even_prior
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.words import check_size, present
from clusterql.engine.vectors.centroids import checked_labels
from clusterql.engine.vectors.memberships import Soft, SoftFit

_MARGIN = 0.02  # of the objective: what more rounds must gain to replace a model that was fitted to the same words


def resumed(
    trainer: Trainer, start: Labels | Topics, suits: Callable[[Topics], bool], improve: Callable[[Run], Run], fill: bool
) -> SoftFit[Topics]:
    """EM from `start`, then `improve`. A model that `suits` the settings, and is a fit to these words, is kept."""
    if not isinstance(start, Topics):
        return _from_labels(trainer, checked_labels(start, len(trainer.words)), improve, fill)
    words = trainer.words
    check_size(len(words), len(words.known), len(start))
    table = dense(start, words.known, canonical(start))
    # A new term speaks for no topic, though the floors differ.
    new = np.bincount(start.terms, minlength=len(words.vocabulary))[words.known] == 0
    table[new, : len(start)] = 1 / len(table)
    run = trainer.resume(table, len(start))
    at_rest = run.trace[-1] - run.trace[0] <= _MARGIN * abs(run.trace[0])
    if at_rest and suits(start) and accounts_for(start, words, trainer.beta):
        soft = assign(start, words)
        if present(soft.labels, len(start)).all():
            return SoftFit(soft.labels, soft.probability, soft.memberships, start, np.array(run.trace[:1]))
    return finished(trainer, improve(run), fill)


def _from_labels(trainer: Trainer, start: Labels, improve: Callable[[Run], Run], fill: bool) -> SoftFit[Topics]:
    words, k = trainer.words, int(start.max()) + 1
    check_size(len(words), len(words.known), k)
    run = trainer.from_labels(start, k)
    if (better := improve(run)) is not run:
        return finished(trainer, better, fill, partial(close_calls, start))
    first_shares = infer(words, trainer.table(words.tally(start, k)), even_prior(k, None))
    return finished(trainer, run, fill, partial(standing, start, first_shares))


def finished(trainer: Trainer, run: Run, fill: bool, wanted: Callable[[Soft], Labels] | None = None) -> SoftFit[Topics]:
    """The model is tipped to give the `wanted` labels. To `fill` a topic with no document is to give it one."""
    words, counts, prior = trainer.words, run.counts, run.prior
    while True:
        store = partial(stored, words, prior=prior, beta=trainer.beta)
        model = store(counts)
        soft = assign(model, words)
        if wanted and len(model) == run.k:
            model, soft = held(words, counts, store, model, soft, wanted(soft))
        if fill and not present(soft.labels, len(model)).all():
            model, soft = held(words, counts, store, model, soft, one_each(soft))
        winners = present(soft.labels, len(model))
        if winners.all():
            return SoftFit(soft.labels, soft.probability, soft.memberships, model, np.array(run.trace))
        counts, prior = counts[:, winners], trainer.prior(int(winners.sum())) if fill else prior[winners]
