import numpy as np
import pytest

from clusterql.engine import runtime
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw_bounds import lower_bounds
from clusterql.engine.series.dtw_pairs import dtw_pairs
from clusterql.errors import InputError
from tests.engine.series.dtw_support import plain_dtw, real, walks


def matrix(series, band):
    pairs = dtw_pairs(series, band=band)
    full = np.zeros((len(series), len(series)))
    full[pairs.a, pairs.b] = full[pairs.b, pairs.a] = pairs.distance
    return full


@pytest.mark.parametrize("band", [None, 1])
def test_each_pair_comes_once(band):
    series = walks(0, 70, 1, 7, 2)
    pairs = dtw_pairs(series, band=band)
    assert pairs.a.dtype == pairs.b.dtype == np.int32
    np.testing.assert_array_equal((pairs.a, pairs.b), np.triu_indices(70, 1))
    expected = [plain_dtw(series[a], series[b], band)[0] for a, b in zip(pairs.a, pairs.b, strict=True)]
    np.testing.assert_allclose(pairs.distance, expected, rtol=1e-12)


def test_matches_tslearn():
    metrics = pytest.importorskip("tslearn.metrics")
    series, _ = real("cbf", 40)
    np.testing.assert_allclose(matrix(SeriesSet.of(series), None), metrics.cdist_dtw(np.array(series)), rtol=1e-12)


@pytest.mark.parametrize("band", [None, 0, 3])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 1), (24, 24, 1), (10, 13, 3)])
@pytest.mark.parametrize("ties", [False, True])
def test_top_is_the_start_of_each_sorted_row(band, shape, ties):
    series = walks(1, 600, *shape)
    if ties:
        series = SeriesSet(np.round(series.values / 3), series.offsets)
    full = matrix(series, band)
    everyone = np.arange(600)
    assert (lower_bounds(series, everyone, everyone, band) <= full**2).all()
    np.fill_diagonal(full, np.inf)
    expected = np.argsort(full, axis=1, kind="stable")[:, :4]
    for threads in 1, 3:
        with runtime.using(runtime.Runtime(threads=threads)):
            pairs = dtw_pairs(series, band=band, top=4)
        np.testing.assert_array_equal((pairs.a, pairs.b), (np.repeat(everyone, 4), expected.ravel()))
        np.testing.assert_array_equal(pairs.distance, full[pairs.a, pairs.b])


def test_few_series():
    assert len(dtw_pairs(walks(0, 1, 5, 5)).a) == len(dtw_pairs(walks(0, 1, 5, 5), top=2).a) == 0
    assert dtw_pairs(SeriesSet.of([np.ones(2)] * 3), top=10**30).b.tolist() == [1, 2, 0, 2, 0, 1]


def test_runaway_work_is_refused():
    many = SeriesSet(np.zeros((20_000, 1)), np.arange(20_001))
    with pytest.raises(InputError, match="Set top"):
        dtw_pairs(many)
    with pytest.raises(InputError, match="top is 0"):
        dtw_pairs(many, top=0)
    with pytest.raises(InputError, match="narrower band"):
        dtw_pairs(SeriesSet.of([np.zeros(100_000)] * 70))
