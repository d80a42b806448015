"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003): each document is a mixture of k topics, each topic is a
distribution over terms, and both have Dirichlet priors.

It is fitted by EM on smoothed counts, from a hard clustering of the documents.
"""

from typing import Any

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.topics.admixture import finished, resumed
from clusterql.engine.topics.admixture_model import described, log_likelihood, predict
from clusterql.engine.topics.admixture_moves import COLD, WARM, reshaped
from clusterql.engine.topics.admixture_training import Trainer, check_priors, even_prior
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.vectors.centroids import checked_labels
from clusterql.engine.vectors.memberships import SoftFit

__all__ = ["from_labels", "lda", "log_likelihood", "predict"]

BETA = 0.01


@one_blas_thread()  # once, since setting the limit takes longer than a small product
def lda(
    corpus: Corpus,
    k: int,
    *,
    start: Labels | Topics | None = None,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    alpha: float | None = None,
    beta: float | None = None,
) -> SoftFit[Topics]:
    """`alpha` is added to a document's words in each topic (1 / k by default), and `beta` to a topic's count of each
    term (0.01). A run ends once a round adds less than `tolerance` per word to the log-posterior, which `trace` holds.
    """
    check_priors(alpha=alpha or None, beta=beta)
    trainer = Trainer.of(corpus, k, alpha, beta or BETA, max_iterations, tolerance)
    k = min(k, trainer.words.distinct)
    if start is not None:

        def suits(model: Topics) -> bool:
            return len(model) == k and np.allclose(model.prior, trainer.prior(k))

        return resumed(trainer, start, suits, lambda run: reshaped(trainer, run, k, seed, WARM), fill=True)
    scout = trainer.scout(k)
    run = reshaped(scout, scout.cold(k, seed, restarts), k, seed, COLD)
    return finished(trainer, trainer.adopt(scout, run), fill=True)


def from_labels(
    corpus: Corpus, labels: Labels, *, alpha: float | None = None, beta: float | None = None, **settings: Any
) -> Topics:
    """Each cluster's smoothed term frequencies. Documents labelled -1 are left out."""
    labels = checked_labels(labels, len(corpus))
    check_priors(alpha=alpha or None, beta=beta)
    return described(corpus, labels, even_prior(int(labels.max()) + 1, alpha), beta or BETA)
