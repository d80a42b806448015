import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clusterql.engine.vectors.nearest import nearest
from clusterql.errors import InputError


def assert_agrees_with_scipy(points, centroids):
    labels, distance = nearest(points, centroids)
    table = cdist(points, centroids)
    np.testing.assert_array_equal(labels, table.argmin(axis=1))
    np.testing.assert_allclose(distance, table.min(axis=1), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(0, 2, 3), (1, 1, 1), (33, 3, 5), (70, 13, 6), (60_000, 16, 64), (2000, 384, 101)]
)
def test_shapes(n, d, k, dtype):
    random = np.random.default_rng(n)
    assert_agrees_with_scipy(random.normal(size=(n, d)).astype(dtype), random.normal(size=(k, d)))


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("gap", [1e2, 1e3, 1e4, 1e8, 1e25, 1e45])
def test_far_groups_at_any_magnitude(scale, gap):
    random = np.random.default_rng(0)
    points = (random.normal(size=(3000, 4)) + min(gap, 1e8) * random.integers(3, size=(3000, 1))) * scale
    assert_agrees_with_scipy(points, np.vstack([points[:30], np.full(4, gap * scale)]))


def test_points_a_hair_from_the_boundary():
    random = np.random.default_rng(0)
    centroids = random.normal(size=(2, 50))
    shares = 0.5 + random.choice([-1, 1], (5000, 1)) * 10 ** random.uniform(-12, -3, (5000, 1))
    assert_agrees_with_scipy(centroids[0] + shares * (centroids[1] - centroids[0]), centroids)


def test_ties_ignore_the_order_of_the_centroids():
    points = np.indices((7, 7)).reshape(2, -1).T.astype(float)
    centroids = np.array([[1.0, 1], [3, 1], [1, 3], [3, 3], [5, 5]])
    flipped = centroids[::-1]
    np.testing.assert_array_equal(centroids[nearest(points, centroids)[0]], flipped[nearest(points, flipped)[0]])


def test_values_that_are_not_finite_get_a_valid_label():
    labels, distance = nearest(np.array([[np.nan, 0], [np.inf, 0], [1, 0]]), np.eye(2))
    assert set(labels) <= {0, 1}
    np.testing.assert_array_equal(distance, [np.nan, np.inf, 0])


def test_wrong_width_is_refused():
    with pytest.raises(InputError, match="columns"):
        nearest(np.zeros((3, 2)), np.zeros((2, 3)))
