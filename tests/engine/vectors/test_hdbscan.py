import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from clusterql.engine.vectors.core_distances import core_squares
from clusterql.engine.vectors.hdbscan import hdbscan
from clusterql.engine.vectors.kd_tree import build
from clusterql.engine.vectors.spanning_tree import spanning_tree
from tests.engine.vectors.shapes_support import blobs, labelled, on_threads, same_partition


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize(("columns", "k"), [(1, 3), (2, 1), (2, 5), (8, 20), (40, 1), (40, 4)])
def test_the_spanning_tree_is_minimal_under_mutual_reachability(columns, k, rounded):
    points = blobs(900, columns).round(0 if rounded else 15)
    distances = squareform(pdist(points))
    cores = np.sort(distances)[:, k - 1]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    tree = build(points)
    edges = spanning_tree(tree, core_squares(tree, k))
    assert np.allclose(edges.height, reach[edges.a, edges.b])
    assert np.allclose(np.sort(edges.height), linkage(squareform(reach, checks=False))[:, 2])


@pytest.mark.parametrize("seed", range(12))
def test_it_is_scikit_learns_where_no_heights_tie(seed):
    points, size = blobs(600, [2, 3, 8, 30][seed % 4], seed), 3 + 2 * seed
    labels, expected = hdbscan(points, size, 1).labels, HDBSCAN(size, min_samples=1, copy=True).fit_predict(points)
    assert np.array_equal(labels < 0, expected < 0)
    assert same_partition(labels, expected)


@pytest.mark.parametrize("name", ["hepta", "lsun", "chainlink", "aggregation", "s1"])
def test_only_a_few_tied_points_differ_from_scikit_learn(name):
    points, _ = labelled(name)
    labels, expected = hdbscan(points, 15).labels, HDBSCAN(15, copy=True).fit_predict(points)
    assert labels.max() == expected.max()
    assert adjusted_rand_score(labels, expected) > 0.98


@pytest.mark.parametrize(("name", "k"), [("hepta", 7), ("lsun", 3), ("chameleon_t7_10k", 9), ("s1", 15)])
def test_the_defaults_find_the_shapes(name, k):
    points, truth = labelled(name)
    labels = hdbscan(points / points.std(axis=0)).labels
    assert labels.max() + 1 == k
    assert adjusted_rand_score(labels, truth) > 0.9


def test_ties_depend_on_neither_order_nor_threads_and_part_no_equal_points():
    points = blobs(40_000, 2).round(1)
    labels, again = on_threads(lambda: hdbscan(points, 30, 8).labels)
    assert np.array_equal(labels, again)
    assert same_partition(hdbscan(points[::-1], 30, 8).labels[::-1], labels)
    assert len(np.unique(np.column_stack([points, labels]), axis=0)) == len(np.unique(points, axis=0))


def test_degenerate_inputs():
    assert hdbscan(np.zeros((1, 2))).labels.tolist() == [-1]
    assert set(hdbscan(np.ones((50_000, 2))).labels) == {-1}
    assert same_partition(hdbscan(np.repeat([[0.0], [1], [5]], 20, axis=0)).labels, np.repeat([0, 1, 2], 20))
