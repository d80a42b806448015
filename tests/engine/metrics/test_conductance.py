import networkx as nx
import numpy as np
import pytest

from clusterql.engine.graph.graph import Graph
from clusterql.engine.metrics.conductance import conductance


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_networkx_on_loops_repeats_and_noise(seed):
    random = np.random.default_rng(seed)
    (source, target), weight = random.integers(30, size=(2, 200)), random.random(200)
    labels = random.choice([-1, 0, 2, 70], 30, p=[0.1, 0.6, 0.15, 0.15])
    oracle = nx.MultiGraph()
    oracle.add_weighted_edges_from(zip(source.tolist(), target.tolist(), weight, strict=True))
    clusters = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels[labels >= 0])]
    expected = [nx.conductance(oracle, nodes, weight="weight") for nodes in clusters]
    assert conductance(Graph.from_edges(30, source, target, weight), labels) == pytest.approx(expected, rel=1e-12)


def test_a_side_without_volume_gives_nan():
    graph = Graph.from_edges(3, np.array([0]), np.array([1]))
    assert np.isnan(conductance(graph, np.array([0, 0, 1]))).tolist() == [True, True]


def test_a_light_rest_is_not_lost_to_rounding():
    graph = Graph.from_edges(4, np.array([0, 1, 2]), np.array([1, 2, 3]), np.array([1e20, 1, 1]))
    assert conductance(graph, np.array([0, 0, 1, 1])) == pytest.approx([1 / 3, 1 / 3])
