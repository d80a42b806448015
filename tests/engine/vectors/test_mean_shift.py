import numpy as np
import pytest
from sklearn.cluster import MeanShift
from sklearn.metrics import adjusted_rand_score

from clusterql.engine.vectors import mean_shift as module
from clusterql.engine.vectors.centroids import predict
from clusterql.engine.vectors.mean_shift import mean_shift
from clusterql.errors import InputError
from tests.engine.vectors.shapes_support import blobs, labelled, on_threads, same_partition


@pytest.mark.parametrize(("columns", "bandwidth"), [(1, 0.7), (2, 0.8), (2, 2), (3, 2.5)])
@pytest.mark.parametrize("seed", range(2))
def test_peaks_are_scikit_learns(columns, bandwidth, seed):
    points = blobs(700, columns, seed)
    fit, oracle = mean_shift(points, bandwidth), MeanShift(bandwidth=bandwidth, bin_seeding=True).fit(points)
    assert np.allclose(fit.model.centroids, oracle.cluster_centers_)
    assert np.array_equal(fit.labels, oracle.labels_)


@pytest.mark.parametrize(
    ("name", "least"), [("hepta", 0.99), ("s1", 0.98), ("unbalance", 0.99), ("aggregation", 0.8), ("lsun", 0.6)]
)
def test_the_estimated_bandwidth_finds_the_peaks(name, least):
    points, truth = labelled(name)
    fit = mean_shift(points - points.mean(axis=0))
    assert adjusted_rand_score(fit.labels, truth) >= least
    assert np.array_equal(predict(fit.model, points - points.mean(axis=0)).labels, fit.labels)


def test_later_waves_find_a_small_cluster_in_many_dimensions(monkeypatch):
    monkeypatch.setattr(module, "_WAVE_WORK", 1)
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [900, 300, 8])
    points = (2 * random.normal(size=(3, 200))[truth] + random.normal(size=(len(truth), 200))).astype(np.float32)
    fit, again = on_threads(lambda: mean_shift(points, 22))
    assert same_partition(fit.labels, truth)
    assert np.array_equal(fit.model.centroids, again.model.centroids)


def test_degenerate_inputs():
    assert mean_shift(np.zeros((1, 2))).labels.tolist() == [0]
    assert not mean_shift(np.ones((500, 2))).labels.any()
    assert not mean_shift(blobs(50, 2), 1e300).labels.any()
    points = np.repeat([[0.1], [0.7]], 30, axis=0)
    for bandwidth in (None, 1e-320):
        assert same_partition(mean_shift(points, bandwidth).labels, points[:, 0])


def test_a_bandwidth_that_leaves_nearly_every_row_alone_is_refused_on_many_rows():
    with pytest.raises(InputError, match="larger bandwidth"):
        mean_shift(blobs(600_000, 2), 1e-6)
