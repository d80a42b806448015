import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy
from sklearn.metrics import adjusted_rand_score

from clusterql.engine.vectors import agglomerative_chain
from clusterql.engine.vectors.agglomerative import agglomerative, hierarchy
from clusterql.errors import InputError
from tests.engine.vectors.shapes_support import blobs, labelled, on_threads, same_partition

every_linkage = pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])


@every_linkage
@pytest.mark.parametrize(("rows", "columns"), [(2, 1), (3, 2), (33, 1), (257, 3), (2500, 2), (1200, 8), (400, 100)])
def test_merges_are_scipys(linkage, rows, columns):
    points = blobs(rows, columns, seed=rows)
    merges, expected = hierarchy(points, linkage), scipy.linkage(points, linkage)
    assert np.allclose(np.column_stack([merges.left, merges.right, merges.height, merges.size[rows:]]), expected, 1e-9)


@every_linkage
def test_cuts_are_scipys_with_repeated_points(linkage):
    points = blobs(300, 3)[np.random.default_rng(0).integers(300, size=700)].astype(np.float32)
    expected = scipy.linkage(points, linkage)
    assert np.allclose(hierarchy(points, linkage).height, expected[:, 2])
    assert same_partition(agglomerative(points, 9, linkage).labels, scipy.fcluster(expected, 9, "maxclust"))
    assert same_partition(agglomerative(points, None, linkage, 1.5).labels, scipy.fcluster(expected, 1.5, "distance"))


@every_linkage
def test_a_long_chain_of_nearest_neighbours(linkage):
    points = np.cumsum(1.01 ** -np.arange(700))[:, None]
    assert np.allclose(hierarchy(points, linkage).height, scipy.linkage(points, linkage)[:, 2])


@pytest.mark.parametrize("points", [np.indices((70, 70)).reshape(2, -1).T, np.eye(90), blobs(9000, 5).round()])
def test_ward_accounts_for_the_sum_of_squares_among_ties_on_any_threads(points):
    merges, again = on_threads(lambda: hierarchy(points.astype(float)))
    assert all(map(np.array_equal, merges, again))
    assert (merges.height**2).sum() / 2 == pytest.approx(len(points) * points.var(axis=0).sum())


def test_iris_under_ward():
    points, species = labelled("iris")
    labels = agglomerative(points, 3).labels
    table = [sorted(np.unique(labels[species == name], return_counts=True)[1]) for name in np.unique(species)]
    assert table == [[50], [1, 49], [15, 35]]


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("hepta", 7), ("a3", 50)])
@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_k_is_chosen_from_the_tree(name, k, linkage):
    assert agglomerative(labelled(name)[0], linkage=linkage).labels.max() + 1 == k


@every_linkage
def test_the_chosen_k_does_not_stop_at_outliers(linkage):
    truth = np.arange(900) % 3
    points = np.random.default_rng(0).normal(size=(900, 3)) + 15 * np.eye(3)[truth]
    labels = agglomerative(np.vstack([points, 5000 + points[:20:3]]), linkage=linkage).labels
    assert adjusted_rand_score(labels[:900], truth) == 1


@every_linkage
def test_degenerate_inputs(linkage):
    assert agglomerative(np.zeros((1, 2)), 4, linkage).labels.tolist() == [0]
    assert not agglomerative(np.ones((50_000, 2)), None, linkage).labels.any()
    points = np.array([[0.0], [1], [-0.0], [1], [3]])
    assert same_partition(agglomerative(points, 5, linkage).labels, points[:, 0])
    assert same_partition(agglomerative(points, None, linkage, 0).labels, points[:, 0])


def test_all_pairs_are_refused_past_their_limits(monkeypatch):
    with pytest.raises(InputError, match=r"100,000 distinct rows.*'ward'"):
        agglomerative(blobs(100_001, 2), 3, "average")
    monkeypatch.setattr(agglomerative_chain, "MOST_BYTES", 20_000)
    with pytest.raises(InputError, match="'ward'"):
        agglomerative(blobs(500, 2), 3, "complete")
