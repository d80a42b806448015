import numpy as np
import pytest

from clusterql.engine.streams.clustream import CluStream
from clusterql.engine.streams.evolution import Horizon, evolution
from tests.engine.streams.streams_support import blobs, fed, stream


def snapshots(points, ends, **settings):
    return [fed(CluStream(3, **settings), stream(points[:end], scaled=True)).micro for end in ends]


def changes(micro):
    earlier, later = Horizon.between(*micro[:2]), Horizon.between(*micro[2:])
    return evolution(earlier, later, micro[3], np.ones(2, np.bool_), 3, 0)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_subtracting_snapshots_leaves_the_rows_between(offset):
    points = blobs(3000, [(0, 0), (10, 0)])[0] + np.arange(3000)[:, None] / 300
    horizon = Horizon.between(*snapshots(points + offset, [2500, 3000]))
    mean = np.average(horizon.means - offset, axis=0, weights=horizon.weights)
    variance = np.average(horizon.variances + (horizon.means - offset - mean) ** 2, axis=0, weights=horizon.weights)
    assert horizon.weights.sum() == 500
    assert mean == pytest.approx(points[2500:].mean(axis=0), abs=1e-4)
    assert variance == pytest.approx(points[2500:].var(axis=0), abs=1e-4)


@pytest.mark.parametrize("horizon", [None, 3000])
def test_a_planted_change_is_found(horizon):
    before, after = ([(0, 0), (10, 0), third] for third in ((0, 10), (10, 10)))
    points = np.vstack([blobs(30_000, before)[0], blobs(30_000, after, seed=1)[0]])
    found = changes(snapshots(points, [27_000, 30_000, 57_000, 60_000], horizon=horizon))
    heavy = sorted((c.change, *np.round(c.centre) + 0, round(c.novelty)) for c in found if c.weight > 500)
    assert heavy == [("added", 10, 10, 1), ("deleted", 0, 10, 1), ("retained", 0, 0, 0), ("retained", 10, 0, 0)]
    assert all(change.novelty < 0.2 for change in found if change.weight <= 500)
    assert sum(c.weight for c in found if c.change != "deleted") == pytest.approx(3000, rel=0.01)


def test_a_steady_stream_has_nothing_novel():
    found = changes(snapshots(blobs(2000, [(0, 0), (10, 0), (0, 10)])[0], [700, 1000, 1700, 2000]))
    assert [change.change for change in found].count("retained") == 3
    assert max(change.novelty for change in found) < 0.3
