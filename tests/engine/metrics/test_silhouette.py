import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from clusterql.engine import runtime
from clusterql.engine.metrics import silhouette as module
from clusterql.engine.metrics.silhouette import silhouette, silhouette_of
from clusterql.errors import InputError


def blobs(rows, columns, k, apart):
    random = np.random.default_rng(rows)
    labels = random.permutation(np.append(np.arange(k), random.integers(k, size=rows - k)))
    return random.normal(size=(rows, columns)) + apart * random.normal(size=(k, columns))[labels], labels


def oracle(points, labels):
    return silhouette_samples(cdist(points, points), labels, metric="precomputed")


@pytest.mark.parametrize("apart", [0, 3])
@pytest.mark.parametrize("shape", [(7, 1, 2), (333, 3, 5), (1500, 16, 700), (500, 384, 4)])
def test_both_forms_agree_with_scikit_learn(shape, apart):
    points, labels = blobs(*shape, apart)
    expected = oracle(points, labels)
    assert silhouette(points, labels) == pytest.approx(expected, abs=1e-6)
    assert silhouette_of(cdist(points, points), labels) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_far_cluster_and_extreme_units_cost_no_precision(unit):
    points, labels = blobs(300, 4, 4, 1)
    points[labels < 2] += 1e9
    assert silhouette(points * unit, labels) == pytest.approx(oracle(points, labels), abs=1e-6)


def test_noise_lone_items_and_equal_items():
    points = np.array([[0.1], [0.1], [0.1], [0.1], [0.1], [5.0], [9.0]])
    np.testing.assert_array_equal(silhouette(points, np.array([0, 0, 0, 4, 4, 7, -1])), [0] * 6 + [np.nan])
    assert np.isnan(silhouette(points, np.array([0] * 6 + [-1]))).all()
    assert np.isnan(silhouette_of(cdist(points, points), np.full(7, -1))).all()


def test_threads_and_cluster_numbers_do_not_matter():
    points, labels = blobs(12_000, 8, 30, 1)
    with runtime.using(runtime.Runtime(threads=1)):
        alone = silhouette(points, labels)
    with runtime.using(runtime.Runtime(threads=3)):
        np.testing.assert_array_equal(silhouette(points, 29 - labels), alone)


def test_a_sample_stays_close(monkeypatch):
    points, labels = blobs(30_000, 8, 5, 1)
    exact = silhouette(points, labels)
    monkeypatch.setattr(module, "MOST_EXACT", 1000)
    errors = silhouette(points, labels) - exact
    assert 0 < np.abs(errors).max() < 0.03
    assert abs(errors.mean()) < 0.005


def test_runaway_work_is_refused():
    with pytest.raises(InputError, match="too long"):
        silhouette(np.broadcast_to(0.0, (10**6, 100)), np.arange(10**6))
