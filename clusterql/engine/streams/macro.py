"""k-means on micro-clusters, each counting by its weight."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.change.places import as_copies
from clusterql.engine.labels import dense
from clusterql.engine.metrics.choice import Trial, best, survey
from clusterql.engine.metrics.criteria import Scores
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.engine.vectors.nearest import nearest

_COPIES = 10  # of a micro-cluster of average weight
_WIDEST = 40  # of the k that are tried


def weighted_kmeans(centres: Floats, weights: Floats, k: int | None, seed: int) -> Labels:
    """A weight becomes a number of copies, which k-means takes as it is. Without k, the best silhouette decides."""
    copies = as_copies(weights, min(weights.sum(), _COPIES * len(weights)))
    heaviest = np.argsort(-weights, kind="stable")[: k or 1]
    copies[heaviest] = np.maximum(copies[heaviest], 1)
    points = np.repeat(centres, copies, axis=0)
    centroids = kmeans(points, k or _best_k(points, len(centres), seed), seed=seed).centroids
    return dense(nearest(centres, centroids)[0])[1]


def _best_k(points: Floats, distinct: int, seed: int) -> int:
    from clusterql.engine.metrics.silhouette import silhouette

    def attempt(k: int) -> Trial:
        labels = kmeans(points, k, seed=seed).labels
        return Trial(k, np.bincount(labels), Scores(), float(silhouette(points, labels).mean()))

    # Copies have a perfect silhouette, so k must stay well below the number of micro-clusters.
    widest = max(1, min(_WIDEST, distinct // 3))
    return best(survey(attempt, widest if widest < 10 else None, widest, by_bic=False), by_bic=False).k


def pooled(labels: Ints, weights: Floats, values: Floats) -> tuple[Ints, Floats, Floats]:
    """The distinct labels, the weight of each, and its weighted mean of `values`."""
    distinct, codes = dense(labels)
    totals, means = np.bincount(codes, weights).astype(np.float64), np.zeros((len(distinct), values.shape[1]))
    np.add.at(means, codes, values * (weights / totals[codes])[:, None])
    return distinct, totals, means
