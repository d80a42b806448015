"""Chooses the number of clusters by trying each."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.metrics.criteria import Scores

USUAL_K_MAX = 10
_OUTLIERS = 0.03  # a cluster with less than this share of the items does not count as a division of them


@dataclass(frozen=True)
class Trial:
    k: int
    sizes: Ints  # of the clusters found, which may be fewer than k
    scores: Scores
    silhouette: float = np.nan

    @property
    def divides(self) -> bool:
        """Whether it does more than cut off a few outliers."""
        return bool((self.sizes >= min(_OUTLIERS, 0.5 / self.k) * self.sizes.sum()).sum() > 1)


def best(trials: list[Trial], by_bic: bool) -> Trial:
    """The one of least BIC, or of the highest silhouette. Ties go to the smaller k."""
    if by_bic:
        return min(trials, key=lambda trial: trial.scores.bic)
    return max(trials, key=lambda trial: (trial.divides, -1 if math.isnan(trial.silhouette) else trial.silhouette))


def survey(
    attempt: Callable[[int], Trial], k_max: int | None, widest: int, by_bic: bool, seconds: float = 0.0
) -> list[Trial]:
    """Try k from 1 to `k_max`. Without it, the range doubles, up to `widest`, while the best k lies near its edge.

    It ends early where a higher k finds no more clusters, as on few distinct items. `seconds` is a low guess at the
    time of one attempt.
    """
    trials: list[Trial] = []
    limit = k_max or USUAL_K_MAX

    def announced(k: int) -> Trial:
        runtime.checkpoint(f"k = {k}")
        return attempt(k)

    while ks := range(len(trials) + 1, limit + 1):
        for latest in runtime.spread(announced, ks, seconds * len(ks)):
            trials.append(latest)
            if len(trials) > 3 and all(len(trial.sizes) < trial.k for trial in trials[-3:]):
                limit = 0
                break
        if k_max is None and len(trials) == limit < widest and best(trials, by_bic).k >= 0.8 * limit:
            limit = min(2 * limit, widest)
    return [trial for trial in trials if len(trial.sizes) == trial.k]


def hartigan(trials: list[Trial]) -> list[float]:
    """H(k) = (W(k) / W(k+1) - 1)(n - k - 1), where the next is known. His rule takes the first k with H <= 10."""
    after = {trial.k - 1: trial.scores.sse for trial in trials}
    with np.errstate(all="ignore"):
        values = [(np.divide(t.scores.sse, after.get(t.k, np.nan)) - 1) * (t.sizes.sum() - t.k - 1) for t in trials]
    return [value if np.isfinite(value) else np.nan for value in values]
