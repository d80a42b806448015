from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from clusterql.engine.streams.clustream import MERGES_KEPT, CluStream, clustream
from clusterql.errors import InputError
from tests import data
from tests.engine.streams.streams_support import blobs, fed, same_partition, stream

CORNERS = [(0, 0), (10, 0), (0, 10), (10, 10)]


def oracle(points, room, horizon):
    """Each micro-cluster as the list of its rows, under its id."""
    micro = {}

    def centre(id):
        return points[micro[id]].mean(axis=0)

    def cost(pair):
        a, b = (min(len(micro[id]), 128) for id in pair)
        return a * b / (a + b) * ((centre(pair[0]) - centre(pair[1])) ** 2).sum()

    for row, point in enumerate(points):
        micro = {id: rows for id, rows in micro.items() if row - max(rows) <= horizon}
        near = min(micro, key=lambda id: np.linalg.norm(centre(id) - point), default=None)
        if len(micro) == room and np.linalg.norm(centre(near) - point) <= 2 * points[micro[near]].var(0).sum() ** 0.5:
            micro[near].append(row)
            continue
        micro[row] = [row]
        if len(micro) > room:
            heir, merged = sorted(min(combinations(micro, 2), key=cost), key=lambda id: (-len(micro[id]), id))
            micro[heir] += micro.pop(merged)
    return micro


@pytest.mark.parametrize(("room", "horizon"), [(3, None), (8, None), (12, 40), (35, None)])
def test_micro_clusters_are_those_of_a_plain_implementation(room, horizon):
    points = blobs(500 if room < 20 else 120, CORNERS, spread=1.5, seed=room)[0]
    micro = fed(CluStream(2, horizon, room), stream(points)).micro
    expected = oracle(points, room, horizon or np.inf)
    assert sorted(micro.ids) == sorted(expected)
    members = [points[expected[id]] for id in micro.ids]
    assert micro.weights.tolist() == [len(rows) for rows in members]
    assert micro.means == pytest.approx(np.array([rows.mean(axis=0) for rows in members]))
    assert micro.scatters == pytest.approx(np.array([len(rows) * rows.var(axis=0) for rows in members]))


@pytest.mark.parametrize(("name", "k", "least"), [("s1", 15, 0.98), ("a3", 50, 0.97), ("unbalance", 8, 0.999)])
def test_it_does_as_well_as_kmeans_on_rows_that_come_class_by_class(name, k, least):
    table = data.columns(name)
    labels = clustream(stream(np.column_stack([table["x"], table["y"]]).astype(float), scaled=True), k).labels
    assert adjusted_mutual_info_score(table["label"], labels) > least


def test_offsets_scales_and_a_constant_column_change_no_cluster():
    points, truth = blobs(3000, CORNERS)
    for odd in (points + 1e9, points * [1e-6, 1e6], np.column_stack([points, np.full(3000, 0.1)])):
        assert same_partition(clustream(stream(odd, scaled=True), 4).labels, truth)


def test_a_column_that_starts_to_vary_late_counts_as_much():
    points, truth = blobs(4000, CORNERS)
    order = np.argsort(truth // 2, kind="stable")
    points[truth < 2, 1] = 0
    assert same_partition(clustream(stream(points[order] * [1e6, 1e-6], scaled=True), 4).labels, truth[order])


def test_two_new_clusters_far_from_a_long_past_stay_two():
    late, truth = blobs(4000, [(100, 0), (106, 0)])
    labels = clustream(stream(np.vstack([blobs(100_000, [(0, 0)])[0], late])), 3).labels
    assert same_partition(labels[-4000:], truth)


def test_outliers_do_not_crowd_out_the_clusters():
    points, truth = blobs(100_000, 6 * np.eye(8)[:5], spread=1)
    points[::200] = np.random.default_rng(1).uniform(-20, 20, (500, 8))
    assert adjusted_mutual_info_score(truth, clustream(stream(points), 5).labels) > 0.97


def test_with_a_horizon_moving_clusters_keep_their_ids():
    points, truth = blobs(6000, [(0, 0), (4, 0)])
    points[:, 0] += np.arange(6000) / 200
    assert adjusted_mutual_info_score(truth, clustream(stream(points), 2, horizon=200).labels) > 0.99


def test_k_is_chosen_and_bounded():
    points, truth = blobs(2000, CORNERS)
    assert same_partition(clustream(stream(points)).labels, truth)
    assert clustream(stream(np.repeat(points[:3], 50, axis=0)), 9).labels.max() == 2
    with pytest.raises(InputError, match="micro_clusters"):
        CluStream(50, micro_clusters=20)


def test_id_lists_stay_bounded_and_lead_to_no_merged_micro_cluster():
    points = blobs(50_000, CORNERS)[0] * 1.001 ** np.arange(50_000)[:, None]
    micro = fed(CluStream(4, micro_clusters=20), stream(points)).micro
    assert (len(micro.ids), len(micro.merges), micro.weights.sum()) == (20, 20 * MERGES_KEPT, 50_000)
    assert set(micro.merges[:, 1]) <= set(micro.ids)
