import numpy as np
import pytest

from clusterql.engine.change.smoothing import Past
from clusterql.engine.change.smoothing_graphs import MOST_REMEMBERED, smooth_graph
from clusterql.engine.change.smoothing_series import smooth_series
from clusterql.engine.change.smoothing_vectors import smooth_points, smooth_steps
from clusterql.engine.features import Block, encode
from clusterql.engine.graph.graph import Graph
from clusterql.engine.series.collection import SeriesSet


def one_cluster(data, keys, count=None):
    return Past(data, np.zeros(count or len(data), np.int32), keys)


def coded(values, **more):
    return encode([Block("x", values, **more)], reorder=False)


def matrix(graph):
    dense = np.zeros((len(graph), len(graph)))
    source, target, weight = graph.edges()
    dense[source, target] = weight
    return dense


def test_points_are_blended_by_key_in_the_users_units():
    random = np.random.default_rng(0)
    before, after = random.normal(5, 3, (50, 2)), random.normal(0, 1, (50, 2))
    now, then, keys = coded(after), coded(before), random.permutation(50)
    points = smooth_points(now, keys, one_cluster(then.points, np.arange(50)), then, 0.3)
    expected = 0.7 * after + 0.3 * (before[keys] - before.mean(axis=0) + after.mean(axis=0))
    np.testing.assert_allclose(now.coding.decode(points), expected)
    np.testing.assert_allclose(now.coding.decode(now.points), after)


def test_borrowed_points_have_the_weight_and_match_categories_by_name():
    now = coded(np.eye(2)[np.arange(30) % 2], parts=["a", "b"])
    then = coded(np.eye(2)[np.zeros(40, int)], parts=["b", "c"])
    points = smooth_points(now, None, one_cluster(then.points, None), then, 0.25)
    np.testing.assert_allclose(now.coding.decode(points[30:]), [[0, 1]] * 10, atol=1e-12)


def test_a_past_in_other_units_is_not_used():
    values = np.random.default_rng(0).normal(size=(20, 2))
    now, then = coded(values * 1e-200), coded(values * 1e200)
    assert smooth_points(now, None, one_cluster(then.points, None), then, 0.5) is None


def test_borrowed_steps_are_the_latest():
    now, then = coded(np.arange(12.0)), coded(np.arange(20.0))
    past = one_cluster(SeriesSet(then.points, np.array([0, 20])), None, 20)
    series = smooth_steps(SeriesSet(now.points, np.array([0, 12])), now, past, then, 0.25)
    assert series.lengths.tolist() == [12, 4]
    np.testing.assert_allclose(now.coding.decode(series[1]).ravel(), [16, 17, 18, 19])


@pytest.mark.parametrize("directed", [False, True])
def test_graphs_blend_as_matrices_do(directed):
    random = np.random.default_rng(1)
    before, after = (
        Graph.from_edges(20, *random.integers(20, size=(2, 60)), random.uniform(1, 2, 60) * scale, directed)
        for scale in (1000, 1)
    )
    # Five nodes leave and five arrive.
    blended = smooth_graph(after, np.arange(5, 25), one_cluster(before, np.arange(20)), 0.4)
    expected, earlier = matrix(after), matrix(before)[5:, 5:]
    expected[:15, :15] = 0.6 * expected[:15, :15] + 0.4 * earlier / earlier.sum() * expected[:15, :15].sum()
    np.testing.assert_allclose(matrix(blended), expected)
    assert blended.directed == directed


@pytest.mark.parametrize("weight", [0.5, 0.95])
def test_a_long_history_keeps_few_edges(weight):
    random, keys = np.random.default_rng(2), np.arange(300)
    graph = Graph.from_edges(300, *random.integers(300, size=(2, 500)))
    for _ in range(200):
        now = Graph.from_edges(300, *random.integers(300, size=(2, 500)))
        graph = smooth_graph(now, keys, one_cluster(graph, keys), weight)
    assert 1000 < len(graph.edges()[0]) <= 500 * (1 + MOST_REMEMBERED)


def bump(length, place):
    return np.exp(-(((np.linspace(0, 1, length) - place) / 0.06) ** 2))


def test_a_shape_that_is_out_of_step_is_not_blurred():
    keys = np.arange(1)
    series = smooth_series(SeriesSet.of([bump(80, 0.4)]), keys, one_cluster(SeriesSet.of([bump(95, 0.6)]), keys), 0.5)
    blur = np.abs(bump(80, 0.6) - bump(80, 0.4)).max() / 2  # of a blend step by step
    assert np.abs(series[0].ravel() - bump(80, 0.4)).max() < blur / 5


def test_blending_series_lowers_their_noise():
    random, keys = np.random.default_rng(3), np.arange(40)
    before, after = (SeriesSet.of(list(bump(80, at) + random.normal(0, 0.2, (40, 80)))) for at in (0.55, 0.45))
    series = smooth_series(after, keys, one_cluster(before, keys), 0.5)
    assert np.std(series.values.reshape(40, 80) - bump(80, 0.45)) < 0.2 * 0.75
