import numpy as np
import pytest

from clusterql.engine.streams import state as states
from clusterql.engine.streams.clustream import CluStream
from clusterql.engine.streams.denstream import DenStream
from clusterql.engine.streams.receipts import MOST_BATCHES
from clusterql.engine.streams.state import LateRows
from tests.engine.streams.streams_support import blobs, fed, stream

ALGORITHMS = [
    CluStream(3, micro_clusters=40),
    CluStream(3, horizon=30, micro_clusters=12),
    DenStream(0.3),
    DenStream(0.2, half_life=25, micro_clusters=16),
]
POINTS = blobs(1500, [(0, 0, 0), (5, 0, 1), (0, 5, 2)], spread=1)[0] * [1, 1e3, 1e-3]
TIMES = np.arange(1500) // 7


def bits(state):
    arrays = [*state.closed, *state.micro, state.open_rows, state.receipts.tally, state.receipts.hashes]
    return [array.tobytes() for array in arrays], state.origin, state.watermark, state.late_rows


def part(start, stop):
    return stream(POINTS[start:stop], TIMES[start:stop])


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
@pytest.mark.parametrize("rows", ["distinct", "coarse", "equal"])
@pytest.mark.parametrize("seed", range(4))
def test_batches_give_the_state_of_all_at_once_wherever_they_are_cut(algorithm, rows, seed):
    random = np.random.default_rng(seed)
    points = {"distinct": POINTS, "coarse": np.round(POINTS / [2, 2e3, 2e-3]), "equal": POINTS * 0}[rows]
    times = [np.arange(1500), TIMES, TIMES / 3, np.sort(random.integers(6, size=1500))][seed]
    cuts = np.unique([1, 2, 5, *random.integers(1, 1500, 30)])
    state = states.State.before(algorithm, stream(points[:1], times[:1], scaled=True))
    for batch in np.split(np.arange(1500), cuts):
        # Without keys, a batch of nothing but copies of the one before would be its replay.
        state = state.fed(stream(points[batch], times[batch], scaled=True), batch if rows != "distinct" else None)
    once = fed(algorithm, stream(points, times, scaled=True))
    compared = slice(None if rows == "distinct" else -2)
    assert bits(state)[0][compared] == bits(once)[0][compared]
    assert state.micro.rows == 1500


def test_equal_rows_across_a_cut_all_count_without_a_key():
    points, times = np.zeros((100, 1)), np.arange(100) // 10
    assert fed(CluStream(1), stream(points[:25], times[:25]), stream(points[25:], times[25:])).micro.rows == 100


CUTS = [0, 100, 101, 103, 400, 800]


@pytest.mark.parametrize(("start", "stop"), [(400, 800), (0, 100), (100, 101), (101, 400), (0, 800)])
def test_a_replay_of_any_run_of_batches_changes_nothing(start, stop):
    state = fed(ALGORITHMS[0], *map(part, CUTS, CUTS[1:]))
    for late in ("error", "absorb", "skip"):
        assert state.fed(part(start, stop), late=late) is state


@pytest.mark.parametrize("start", [0, 103, 400, 798])
def test_of_a_batch_that_overlaps_only_the_new_rows_count(start):
    state = fed(ALGORITHMS[0], *map(part, CUTS, CUTS[1:]))
    assert bits(state.fed(part(start, 1500))) == bits(fed(ALGORITHMS[0], part(0, 1500)))


def test_one_late_row_among_a_replay_is_noticed():
    rows = np.delete(np.arange(800), 600)
    state = fed(ALGORITHMS[0], part(0, 400), stream(POINTS[rows[400:]], TIMES[rows[400:]]))
    with pytest.raises(LateRows):
        state.fed(part(400, 800))


@pytest.mark.parametrize(("late", "rows"), [("absorb", 1000), ("skip", 993)])
def test_late_rows_are_counted_once(late, rows):
    kept = np.r_[0:70, 77:700]
    state = fed(ALGORITHMS[0], stream(POINTS[kept], TIMES[kept]))
    batch = stream(POINTS[np.r_[70:77, 700:1000]], TIMES[np.r_[70:77, 700:1000]])
    with pytest.raises(LateRows) as caught:
        state.fed(batch)
    assert caught.value.args == (7, 10, 99)
    after = state.fed(batch, late=late)
    assert (after.late_rows, after.micro.rows, after.micro.weights.sum()) == (7, rows, rows)
    assert after.fed(batch) is after


def test_the_state_stays_bounded(monkeypatch):
    monkeypatch.setattr(states, "MOST_OPEN_VALUES", 30)
    batches = [stream(POINTS[row : row + 5], np.zeros(5, np.int64)) for row in range(0, 1500, 5)]
    state = fed(ALGORITHMS[0], *batches)
    assert state.micro.rows == 1500 and state.open_rows.size <= 30
    assert len(state.receipts.batches) <= MOST_BATCHES + 2
    assert state.fed(batches[-MOST_BATCHES]) is state
