import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.vectors.convex_clustering import convex_clustering, fit_weights
from tests.vectors import labelled


@pytest.mark.parametrize(("name", "sigma"), [("iris", 0.2), ("iris", 0.7), ("hepta", 0.5), ("wine", 40)])
def test_the_weights_are_the_optimum_that_the_papers_iteration_approaches(name, sigma):
    points = np.unique(labelled(name)[0], axis=0)
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * sigma**2))
    kernel /= (2 * np.pi * sigma**2) ** (points.shape[1] / 2)
    slow = np.full(len(points), 1 / len(points))
    for _ in range(5000):
        slow = np.maximum(slow * (kernel @ (1 / (kernel @ slow))) / len(points), 1e-100)
    weights, trace = fit_weights(points, points, sigma, 100, 1e-7)
    assert weights.min() == 0
    assert weights.sum() == pytest.approx(1)
    assert trace[-1] == pytest.approx(np.log(kernel @ weights).sum())
    assert -1e-4 < trace[-1] - np.log(kernel @ slow).sum() < 0.01
    assert (kernel @ (1 / (kernel @ weights))).max() / len(points) < 1 + 1e-6


@pytest.mark.parametrize(("name", "k"), [("hepta", 7), ("s1", 15)])
def test_the_estimated_sigma_finds_the_clusters(name, k):
    points, truth = labelled(name)
    fit = convex_clustering(points)
    assert cdist(fit.model.centroids, points).min(axis=1).tolist() == [0] * k
    assert ami(truth, fit.labels) > 0.98


def test_sigma_runs_from_a_cluster_for_each_point_to_one_for_all():
    points = labelled("hepta")[0]
    counts = [convex_clustering(points, sigma=sigma).labels.max() + 1 for sigma in (1e-90, 1e-4, 0.7, 10, 1e90)]
    assert counts == [212, 212, 7, 1, 1]


def test_embeddings():
    random = np.random.default_rng(0)
    truth = random.integers(6, size=1500)
    points = (random.normal(size=(6, 128))[truth] + 0.7 * random.normal(size=(1500, 128))).astype(np.float32)
    assert ami(truth, convex_clustering(points).labels) == pytest.approx(1)
