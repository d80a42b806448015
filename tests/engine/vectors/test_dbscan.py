import tracemalloc

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from clusterql.engine.vectors.dbscan import dbscan
from tests.engine.vectors.shapes_support import blobs, labelled, on_threads, same_partition


def check(points, eps, min_points):
    labels, oracle = dbscan(points, eps, min_points).labels, DBSCAN(eps, min_samples=min_points).fit(points)
    core = oracle.core_sample_indices_
    assert np.array_equal(labels < 0, oracle.labels_ < 0)
    assert same_partition(labels[core], oracle.labels_[core])
    assert labels.max() == oracle.labels_.max()
    return labels, core


@pytest.mark.parametrize("seed", range(30))
def test_it_is_scikit_learns_with_borders_at_their_nearest_core(seed):
    random = np.random.default_rng(seed)
    points = blobs(random.integers(20, 1500), random.choice([1, 2, 3, 8, 100]), seed)
    min_points = int(random.integers(1, 12))
    eps = np.quantile(KDTree(points).query(points, min_points + 1)[0][:, -1], random.random()) * 1.0001
    labels, core = check(points, eps, min_points)
    assert np.array_equal(labels[labels >= 0], labels[core[KDTree(points[core]).query(points[labels >= 0])[1]]])


@pytest.mark.parametrize("eps", [0.03, 0.06, 0.2])
def test_clusters_reach_across_the_threads_branches(eps):
    points = blobs(50_001, 2)
    labels, _ = check(points, eps, 4)
    assert all(np.array_equal(labels, other) for other in on_threads(lambda: dbscan(points, eps, 4).labels))


def test_dense_blobs_take_little_memory():
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(12), 15_000)
    points = random.uniform(0, 20_000, (12, 2))[truth] + random.normal(0, 15, (len(truth), 2))
    dbscan(points[:99], 40)
    tracemalloc.start()
    labels = dbscan(points, 40).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same_partition(labels, truth)
    assert peak < 10 * points.nbytes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_at_exactly_eps_survive_centring(dtype):
    line = (np.arange(8)[:, None] - 10 / 3).astype(dtype)
    assert dbscan(line, 1, 3).labels.tolist() == [0] * 8


@pytest.mark.parametrize(
    ("name", "least"),
    [("hepta", 0.99), ("lsun", 0.99), ("chainlink", 0.99), ("aggregation", 0.8), ("chameleon_t7_10k", 0.85)],
)
def test_the_estimated_eps_finds_the_shapes(name, least):
    points, truth = labelled(name)
    assert adjusted_rand_score(dbscan(points).labels, truth) >= least


def test_the_estimated_eps_bridges_rounded_values():
    truth = np.repeat([0, 1], 5000)
    points = np.random.default_rng(0).integers(8, size=(10_000, 2)) + 30.0 * truth[:, None]
    assert same_partition(dbscan(points).labels, truth)


def test_the_eps_of_a_sample_is_near_that_of_all_points():
    points = blobs(30_000, 3)
    lower, upper = np.quantile(KDTree(points).query(points, 5)[0][:, -1], [0.25, 0.75])
    assert dbscan(points).eps == pytest.approx(upper + 1.5 * (upper - lower), rel=0.03)


def test_degenerate_inputs():
    assert dbscan(np.zeros((1, 2))).labels.tolist() == [-1]
    assert dbscan(np.zeros((1, 2)), min_points=1).labels.tolist() == [0]
    assert not dbscan(np.ones((100_000, 3))).labels.any()
    assert not dbscan(blobs(50, 2), 1e300).labels.any()
    assert set(dbscan(blobs(50, 2), min_points=2**31 - 1).labels) == {-1}
