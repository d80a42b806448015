import numpy as np
import pytest
from sklearn.decomposition import PCA

from clusterql.engine import runtime
from clusterql.engine.vectors import pca as module
from clusterql.engine.vectors.pca import pca


def centred(rows, columns):
    random = np.random.default_rng(columns)
    points = random.normal(size=(rows, columns)) + random.normal(size=(rows, 3)) @ random.normal(size=(3, columns))
    return points - points.mean(axis=0)


@pytest.mark.parametrize(("width", "error"), [(np.float64, 1e-7), (np.float32, 2e-3)])
@pytest.mark.parametrize("shape", [(200, 5), (20, 3000), (700, 600), (600, 700)])
@pytest.mark.parametrize("formed", [2048, 100])
def test_scores_and_signs_are_scikit_learns(monkeypatch, shape, formed, width, error):
    monkeypatch.setattr(module, "_MOST_FORMED", formed)
    points = centred(*shape)
    expected = PCA(3, svd_solver="full").fit_transform(points)
    np.testing.assert_allclose(pca(points.astype(width), 3).T, expected, atol=error)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit):
    points = centred(50, 4)
    np.testing.assert_allclose(pca(points * unit, 2) / unit, pca(points, 2), atol=1e-10)


def test_components_beyond_the_rank_are_zero_and_beyond_the_dimensions_nan():
    found = pca(np.array([[-3.0, 4, 0], [3, -4, 0]]), 4)
    np.testing.assert_allclose(found, [[5, -5], [0, 0], [0, 0], [np.nan, np.nan]], atol=1e-12)
    np.testing.assert_array_equal(pca(np.zeros((1, 1)), 2), [[0], [np.nan]])


def test_a_large_input_of_low_rank_gives_the_same_twice():
    points = np.outer(np.arange(600) - 299.5, np.arange(600.0))
    found = pca(points, 3)
    np.testing.assert_array_equal(found, pca(points, 3))
    assert np.abs(found[1:]).max() < 1e-6 * np.abs(found[0]).max()


def test_threads_do_not_matter():
    points = centred(60_000, 100)
    with runtime.using(runtime.Runtime(threads=1)):
        alone = pca(points, 2)
    with runtime.using(runtime.Runtime(threads=3)):
        np.testing.assert_array_equal(pca(points, 2), alone)
