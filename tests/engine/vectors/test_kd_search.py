"""The float32 screen of a wide tree must not change any answer."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN

from clusterql.engine.vectors.agglomerative import hierarchy
from clusterql.engine.vectors.core_distances import core_squares
from clusterql.engine.vectors.dbscan import dbscan
from clusterql.engine.vectors.kd_tree import build, by_point
from clusterql.engine.vectors.spanning_tree import spanning_tree
from tests.engine.vectors.shapes_support import blobs, on_threads, same_partition

_RANDOM = np.random.default_rng(0)
WIDE = {
    "hubs": blobs(700, 90).astype(np.float32),
    "knots finer than float32": blobs(9, 40)[_RANDOM.integers(9, size=650)] + 1e-9 * blobs(650, 40, 1),
    "a far outlier": np.vstack([blobs(400, 30), np.full(30, 1e60)]),
    "tiny and off centre": 1e-100 * (blobs(333, 24) + 1e5),
    "a plane, which boxes prune": blobs(1100, 2) @ _RANDOM.normal(size=(2, 33)),
}
every_input = pytest.mark.parametrize("points", WIDE.values(), ids=WIDE)


@every_input
@pytest.mark.parametrize("method", ["ward", "single"])
def test_heights_are_scipys(points, method):
    merges, again = on_threads(lambda: hierarchy(points, method))
    assert all(map(np.array_equal, merges, again))
    assert np.allclose(merges.height, linkage(points, method)[:, 2], rtol=1e-6, atol=0)


@every_input
def test_mutual_reachability_is_that_of_all_pairs(points):
    distances, tree = squareform(pdist(points)), build(points, screened=True)
    cores, squares = np.sort(distances)[:, 5], core_squares(tree, 6)
    assert len(tree.screen)
    assert np.allclose(np.sqrt(by_point(tree, squares)), cores, rtol=1e-12, atol=0)
    costs = squareform(np.maximum(distances, np.maximum.outer(cores, cores)), checks=False)
    assert np.allclose(np.sort(spanning_tree(tree, squares).height), linkage(costs)[:, 2], rtol=1e-12, atol=0)


@every_input
@pytest.mark.parametrize("dense_share", [0.1, 0.7])
def test_dbscan_is_scikit_learns(points, dense_share):
    distances = squareform(pdist(points))
    eps = float(np.quantile(np.sort(distances)[:, 3], dense_share, method="lower")) * 1.0001
    labels, oracle = dbscan(points, eps, 4).labels, DBSCAN(eps, min_samples=4, metric="precomputed").fit(distances)
    core = oracle.core_sample_indices_
    assert same_partition(labels[core], oracle.labels_[core])
    assert np.array_equal(labels, np.where(oracle.labels_ < 0, -1, labels[core[distances[:, core].argmin(axis=1)]]))


def test_ward_accounts_for_the_sum_of_squares_among_wide_ties():
    points = np.random.default_rng(1).integers(2, size=(900, 26)).astype(float)
    assert (hierarchy(points).height ** 2).sum() / 2 == pytest.approx(len(points) * points.var(axis=0).sum())
