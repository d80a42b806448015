import numpy as np
import pytest

from clusterql.engine import runtime
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw import cells, dtw
from clusterql.engine.series.dtw_kernel import advance
from clusterql.errors import Cancelled, InputError
from tests.engine.series.dtw_support import plain_dtw, real, walks


@pytest.mark.parametrize("band", [None, 0, 1, 4, 10**30])
@pytest.mark.parametrize(("shortest", "longest", "channels"), [(1, 1, 1), (12, 12, 1), (1, 20, 1), (1, 14, 3)])
def test_matches_plain_dtw(band, shortest, longest, channels):
    first, second = (walks(seed, 70, shortest, longest, channels) for seed in (1, 2))
    expected = [plain_dtw(first[i], second[i], band)[0] for i in range(70)]
    np.testing.assert_allclose(dtw(first, second, band), expected, rtol=1e-12)


@pytest.mark.parametrize("band", [None, 2])
@pytest.mark.parametrize("name", ["japanese_vowels", "gun_point"])
def test_matches_tslearn(name, band):
    metrics = pytest.importorskip("tslearn.metrics")
    series, _ = real(name, 80)
    options = {} if band is None else {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": band}
    expected = [metrics.dtw(x, y, **options) for x, y in zip(series[:40], series[40:], strict=True)]
    np.testing.assert_allclose(dtw(SeriesSet.of(series[:40]), SeriesSet.of(series[40:]), band), expected, rtol=1e-12)


@pytest.mark.parametrize("band", [None, 3])
def test_a_distance_depends_on_neither_batch_nor_direction(band):
    first, second = walks(3, 100, 1, 40, 2), walks(4, 100, 1, 40, 2)
    alone = [dtw(SeriesSet.of([second[i]]), SeriesSet.of([first[i]]), band)[0] for i in range(100)]
    assert dtw(first, second, band).tolist() == alone


def test_a_long_pair_passes_checkpoints_and_resumes_correctly():
    x = np.arange(6000.0)
    first, second = SeriesSet.of([x]), SeriesSet.of([np.repeat(x, 2) + 0.25])
    steps = []
    with runtime.using(runtime.Runtime(watcher=steps.append)):
        assert dtw(first, second)[0] == pytest.approx(0.25 * np.sqrt(12000))
    assert len(steps) > 3

    def cancel(step):
        raise Cancelled

    with runtime.using(runtime.Runtime(watcher=cancel)), pytest.raises(Cancelled):
        dtw(first, second)


def test_read_only_input_needs_no_second_compilation():
    series = walks(5, 3, 4, 9)
    series.values.flags.writeable = series.offsets.flags.writeable = False
    assert not dtw(series, series).any()
    assert len(advance.signatures) == 1


def test_cells_counts_the_band():
    assert [cells(4, 6, band) for band in (None, 0, 1, 3)] == [24, 12, 18, 24]


def test_bad_input_is_refused():
    series, long = walks(0, 2, 3, 3), SeriesSet.of([np.zeros(1_000_000)])
    for arguments, cause in [
        ((series, series, -1), "band is -1"),
        ((series, walks(0, 2, 3, 3, channels=2)), "1 and 2 values"),
        ((series, walks(0, 3, 3, 3)), "same number"),
        ((series, SeriesSet(series.values * 1e200, series.offsets)), "too large"),
        ((long, long), "narrower band"),
        ((SeriesSet.of([np.zeros(3_000_000)]), long, 1), "cut it into parts"),
    ]:
        with pytest.raises(InputError, match=cause):
            dtw(*arguments)
