"""Probabilistic latent semantic analysis (Hofmann 1999), which is NMF under the Kullback-Leibler divergence.

It is LDA with no prior on a document's topics. Term counts keep a little smoothing, without which a new document that
pairs a topic with a term for the first time would be impossible.
"""

from typing import Any

from clusterql.engine.arrays import Labels
from clusterql.engine.topics import lda
from clusterql.engine.topics.admixture_model import log_likelihood, predict
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics
from clusterql.engine.vectors.memberships import SoftFit

__all__ = ["from_labels", "log_likelihood", "plsa", "predict"]


def plsa(
    corpus: Corpus,
    k: int,
    *,
    start: Labels | Topics | None = None,
    seed: int = 0,
    restarts: int | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
) -> SoftFit[Topics]:
    return lda.lda(
        corpus,
        k,
        start=start,
        seed=seed,
        restarts=restarts,
        max_iterations=max_iterations,
        tolerance=tolerance,
        alpha=0,
    )


def from_labels(corpus: Corpus, labels: Labels, **settings: Any) -> Topics:
    return lda.from_labels(corpus, labels, alpha=0)
