"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003): each document is a mixture of k topics, each topic is a
distribution over terms, and both have Dirichlet priors.

It is fitted by EM on smoothed counts, from a hard clustering of the documents.
"""

from typing import Any

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.topics.admixture import fit
from clusterql.engine.topics.admixture_model import described, log_likelihood, predict
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.vectors.centroids import checked_labels
from clusterql.engine.vectors.memberships import SoftFit

__all__ = ["from_labels", "lda", "log_likelihood", "predict"]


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
    return fit(corpus, k, start, seed, restarts, max_iterations, tolerance, alpha, beta)


def from_labels(
    corpus: Corpus, labels: Labels, *, alpha: float | None = None, beta: float | None = None, **settings: Any
) -> Topics:
    """Each cluster's smoothed term frequencies. Documents labelled -1 are left out."""
    labels = checked_labels(labels, len(corpus))
    k = int(labels.max()) + 1
    return described(corpus, labels, np.full(k, 1 / k if alpha is None else alpha), beta)
