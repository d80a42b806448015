import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from clusterql.engine.features import Block, encode
from clusterql.engine.series import preparation
from clusterql.engine.series.collection import SeriesSet


def blocks(matrix, **options):
    return [Block(f"x{index}", column, **options) for index, column in enumerate(matrix.T)]


@pytest.mark.parametrize("seed", range(8))
def test_points_are_standardized_and_their_order_is_the_rows_own(seed):
    random = np.random.default_rng(seed)
    matrix = random.integers(0, 4, (85_000 + 5000 * seed, 4)) * 10.0 ** random.integers(-3, 4, 4)
    matrix[0] *= 10.0 ** (seed * 4)  # so far out that the other rows' positions tie
    matrix[random.integers(len(matrix), size=5), 2] = np.nan
    keys, order = np.arange(len(matrix)), random.permutation(len(matrix))
    coded, shuffled = encode(blocks(matrix), keys=keys), encode(blocks(matrix[order]), keys=keys[order])
    assert np.array_equal(coded.points, shuffled.points)
    assert np.array_equal(coded.rows, order[shuffled.rows])
    assert sorted(coded.rows) == np.flatnonzero(~np.isnan(matrix[:, 2])).tolist()
    assert np.allclose(coded.points, StandardScaler().fit_transform(matrix[coded.rows]), atol=1e-7)


def test_the_order_holds_under_a_change_of_unit_and_of_last_digits():
    matrix = np.random.default_rng(0).normal(size=(2000, 3))
    assert np.array_equal(encode(blocks(matrix)).rows, encode(blocks(np.nextafter(matrix, 9) * [3, 1e6, 1] + 7)).rows)


@pytest.mark.parametrize("shift", [0, -3])
def test_a_coding_goes_both_ways(shift):
    matrix = np.random.default_rng(0).lognormal(size=(50, 2)) + shift
    coded = encode(blocks(matrix, transform="log"))
    assert coded.coding.transforms == (("log1p",) if shift else ("log",)) * 2
    assert np.allclose(coded.coding.decode(coded.points), matrix[coded.rows])
    assert np.allclose(coded.coding.encode(matrix[coded.rows]), coded.points)


def test_each_series_is_prepared_by_itself():
    random = np.random.default_rng(0)
    series = SeriesSet.of([random.normal(size=(length, 2)) for length in (1, 9, 2, 3, 1, 20)])
    slopes, scaled = preparation.derivative(series), preparation.z_normalized(series)
    for index in range(len(series)):
        x = series[index]
        assert np.allclose(scaled[index], StandardScaler().fit_transform(x))
        if len(x) > 2:
            inner = ((x[1:-1] - x[:-2]) + (x[2:] - x[:-2]) / 2) / 2
            assert np.allclose(slopes[index], np.vstack([inner[0], inner, inner[-1]]))
        else:
            assert np.allclose(slopes[index], x[-1] - x[0])
