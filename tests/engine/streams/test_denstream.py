import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from clusterql.engine.streams.denstream import DenStream, denstream
from clusterql.errors import InputError
from tests import data
from tests.engine.streams.streams_support import blobs, fed, same_partition, stream

THREE = [(0, 0), (10, 0), (0, 10)]


def oracle(points, eps, half_life):
    """Each micro-cluster as the list of its rows, under its id; and a function for its weight and centre at a time."""
    micro, potential = {}, set()

    def describe(id, now):
        weights = 0.5 ** ((now - np.array(micro[id])) / half_life)
        return weights.sum(), weights @ points[micro[id]] / weights.sum()

    for now, point in enumerate(points):
        if 4 * now // half_life > 4 * (now - 1) // half_life:
            for id in [id for id in micro if describe(id, now)[0] < 0.5]:
                del micro[id]
        distances = {id: np.linalg.norm(describe(id, now)[1] - point) for id in micro}
        near = [id for id in micro if distances[id] <= eps]
        id = min(near, key=lambda id: (id not in potential, distances[id]), default=now)
        micro.setdefault(id, []).append(now)
        if describe(id, now)[0] > 2:
            potential.add(id)
    return micro, describe


@pytest.mark.parametrize(("eps", "half_life"), [(0.6, 150.3), (1.5, 41.7)])
def test_micro_clusters_and_their_chains_are_those_of_a_plain_implementation(eps, half_life):
    points = blobs(500, THREE, spread=1)[0]
    state = fed(DenStream(eps, half_life, min_points=3), stream(points))
    expected, describe = oracle(points, eps, half_life)
    assert sorted(state.micro.ids) == sorted(expected)
    weights, centres = map(np.array, zip(*(describe(id, 499) for id in state.micro.ids), strict=True))
    assert state.algorithm.weights(state.micro) == pytest.approx(weights)
    assert state.micro.means == pytest.approx(centres)
    core, reaches = weights >= 2.5, []
    for id in state.micro.ids[core]:
        axis, scatter = np.zeros(2), 0
        for count, now in enumerate(expected[id][1:], 1):
            earlier = 0.5 ** ((now - np.array(expected[id][:count])) / half_life)
            gap = points[now] - earlier @ points[expected[id][:count]] / earlier.sum()
            both = np.array([axis * earlier[-1] ** 0.5, gap * (earlier.sum() / (earlier.sum() + 1)) ** 0.5])
            _, lengths, directions = np.linalg.svd(both)
            axis, scatter = lengths[0] * directions[0], scatter * earlier[-1] + both[1] @ both[1]
        deviation = (axis @ axis / describe(id, now)[0]) ** 0.5
        reaches.append(max((1.5 + axis @ axis / scatter) * deviation + eps / 8, eps / 2))
    limits = np.minimum(np.add.outer(reaches, reaches), 2.5 * eps)
    linked = np.linalg.norm(centres[core, None] - centres[core], axis=2) <= limits
    chains = np.linalg.matrix_power(linked, 64).argmax(axis=1)
    assert same_partition(state.algorithm.group(state.micro, state.scaled)[core], chains)


def test_near_clusters_in_many_dimensions_stay_apart():
    points, truth = blobs(10_000, 6 * np.eye(8)[:4], spread=1)
    for eps in (3, 4, 5):
        assert adjusted_mutual_info_score(truth, denstream(stream(points), eps=eps).labels) > 0.99


@pytest.mark.parametrize("walked", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_chain_is_one_cluster(walked, seed):
    along = np.linspace(0, 60 + seed, 3000)
    along = along if walked else np.random.default_rng(seed).permutation(along)
    assert set(denstream(stream(np.column_stack([along, along])), eps=1).labels) == {0}


def test_rings_that_interlock_are_two_clusters():
    table = data.columns("chainlink")
    labels = denstream(stream(np.column_stack([table[name] for name in "xyz"])), eps=0.2).labels
    assert same_partition(labels, table["label"])


def test_strays_are_noise_whatever_the_offset_or_with_scaling_the_units():
    points, truth = blobs(6000, THREE)
    strays = np.arange(50, 6000, 100)
    points[strays], truth[strays] = np.random.default_rng(0).uniform(14, 40, (60, 2)), -1
    for rows, eps in (
        (stream(points), 1),
        (stream(points + 1e9), 1),
        (stream(points * [1e-6, 1e6], scaled=True), 0.15),
    ):
        labels = denstream(rows, eps=eps).labels
        assert same_partition(labels, truth) and (labels[strays] == -1).all()


def test_rows_of_a_cluster_that_has_faded_keep_their_label():
    points, truth = blobs(9000, THREE)
    order = np.argsort(truth, kind="stable")
    rows = stream(points[order])
    assert adjusted_mutual_info_score(truth[order], denstream(rows, eps=1, half_life=100).labels) > 0.99
    assert np.abs(fed(DenStream(1, 100), rows).micro.means - THREE[2]).max() < 2


def test_a_full_state_still_finds_a_new_cluster():
    noise = np.random.default_rng(0).uniform(0, 30, (20_000, 2))
    noise[-2000::4] = blobs(500, [(90, 90)])[0]
    state = fed(DenStream(1, 1e9, micro_clusters=64), stream(noise))
    assert len(state.micro.ids) == 64
    assert state.micro.weights[state.micro.means[:, 0] > 80].sum() > 450


def test_a_half_life_that_would_take_hours_is_refused():
    with pytest.raises(InputError, match="longer horizon or half_life"):
        denstream(stream(np.zeros((60_000, 1))), eps=1, half_life=0.5)
