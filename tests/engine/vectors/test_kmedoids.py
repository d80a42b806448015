from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.vectors.kmedoids import from_labels, kmedoids
from clusterql.engine.vectors.kmedoids_swaps import swap
from clusterql.engine.vectors.nearest import as_points
from tests.vectors import labelled


def best_swap(points, medoids):
    """The least loss after any one swap of a medoid with a point."""
    pairs, own = cdist(points, points), cdist(medoids, points)
    rests = (np.delete(own, medoid, axis=0).min(axis=0) for medoid in range(len(medoids)))
    return min(np.minimum(pairs, rest).sum(axis=1).min() for rest in rests)


@pytest.mark.parametrize("seed", range(8))
def test_a_tiny_input_gets_the_best_of_all_choices(seed):
    points = np.random.default_rng(seed).normal(size=(16, 2))
    pairs = cdist(points, points)
    least = min(pairs[list(rows)].min(axis=0).sum() for rows in combinations(range(16), 3))
    assert kmedoids(points, 3, restarts=10).trace[-1] == pytest.approx(least)


@pytest.mark.parametrize(("name", "k"), [("iris", 3), ("wine", 3), ("ecoli", 8), ("aggregation", 7), ("digits", 10)])
def test_medoids_are_rows_that_no_swap_improves(name, k):
    points = labelled(name, standardize=True)[0]
    fit = kmedoids(points, k)
    assert cdist(fit.model.centroids, points).min(axis=1).tolist() == [0] * k
    assert fit.trace[-1] == pytest.approx(fit.distance.sum())
    assert best_swap(points, fit.model.centroids) == pytest.approx(fit.trace[-1])
    assert np.array_equal(from_labels(points, fit.labels).centroids, fit.model.centroids)


@pytest.mark.parametrize(("rows", "columns", "k"), [(3, 1, 2), (31, 2, 4), (33, 9, 32), (65, 200, 5)])
def test_swaps_from_any_start_end_where_none_gains(rows, columns, k):
    points = as_points(np.random.default_rng(rows).exponential(size=(rows, columns)))
    start = points[np.argsort(points.sum(axis=1))[-k:]]
    medoids = swap(points, start, np.arange(rows), 1e-9, 100)
    medoids = start if medoids is None else medoids
    assert best_swap(points, medoids) == pytest.approx(cdist(medoids, points).min(axis=0).sum())


def test_a_large_input_finds_its_clusters_from_samples():
    points, truth = labelled("birch1")
    assert ami(truth, kmedoids(points, 100).labels) > 0.98


def test_outliers_do_not_drag_a_medoid():
    points = np.vstack([np.random.default_rng(0).normal(size=(5000, 2)), np.full((50, 2), 300.0)])
    assert np.abs(kmedoids(points, 1).model.centroids).max() < 0.1
