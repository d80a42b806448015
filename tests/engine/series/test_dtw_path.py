import numpy as np
import pytest

from clusterql.engine.series import dtw_path
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw_path import dtw_paths
from clusterql.errors import InputError
from tests.engine.series.dtw_support import plain_dtw, walks


@pytest.mark.parametrize("shared_cells", [dtw_path.MAX_PATH_CELLS, 1])
@pytest.mark.parametrize("band", [None, 0, 3])
@pytest.mark.parametrize(("channels", "shape"), [(1, np.asarray), (3, np.asarray), (1, np.sign)])
def test_matches_plain_dtw(band, channels, shape, shared_cells, monkeypatch):
    monkeypatch.setattr(dtw_path, "MAX_PATH_CELLS", shared_cells)
    first, second = (SeriesSet.of(list(map(shape, walks(seed, 70, 1, 15, channels)))) for seed in (1, 2))
    i, j, offsets = dtw_paths(first, second, band)
    for pair in range(70):
        own = slice(offsets[pair], offsets[pair + 1])
        path = list(zip(i[own] - first.offsets[pair], j[own] - second.offsets[pair], strict=True))
        assert path == plain_dtw(first[pair], second[pair], band)[1]


def test_long_series_need_a_band():
    series = walks(0, 1, 100_000, 100_000)
    with pytest.raises(InputError, match="narrower band"):
        dtw_paths(series, series)
    np.testing.assert_array_equal(dtw_paths(series, series, 10)[:2], [np.arange(100_000)] * 2)
