"""The course of a fit of k topics, which lda and plsa share."""

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.topics.admixture_model import BETA, assign, canonical, dense, stored, training_words
from clusterql.engine.topics.admixture_training import Trainer
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.topics.words import present
from clusterql.engine.vectors.memberships import SoftFit


def fit(
    corpus: Corpus,
    k: int,
    start: Labels | Topics | None,
    seed: int,
    restarts: int | None,
    max_iterations: int | None,
    tolerance: float | None,
    alpha: float | None,
    beta: float | None,
) -> SoftFit[Topics]:
    k = min(k, len(corpus))
    words, factor = training_words(corpus, k)
    trainer = Trainer(words, alpha, beta or BETA, max_iterations or 200, 3e-4 if tolerance is None else tolerance)
    if isinstance(start, Topics) and len(start) == k:
        run = trainer.resume(dense(start, words.known, canonical(start)), k)
    elif isinstance(start, np.ndarray) and start.max() + 1 == k:
        run = trainer.from_labels(start, k)
    else:
        run = trainer.cold(k, seed, restarts)
    counts, prior = run.counts, run.prior
    while True:
        model = stored(words, counts, prior, trainer.beta, factor)
        soft = assign(model, words)
        winners = present(soft.labels, len(prior))
        if winners.all():
            return SoftFit(soft.labels, soft.probability, soft.memberships, model, np.array(run.trace))
        counts, prior = counts[:, winners], prior[winners]
