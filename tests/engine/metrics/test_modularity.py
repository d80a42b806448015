import networkx
import numpy as np
import pytest

from clusterql.engine.graph.graph import Graph
from clusterql.engine.metrics.modularity import modularity
from clusterql.errors import InputError
from tests.engine.graph.examples import messy, peer, real


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_matches_igraph_and_networkx(seed, directed):
    nodes, source, target, weight = messy(seed)
    labels, resolution = np.random.default_rng(seed).integers(0, 4, nodes), seed / 4
    ours = modularity(Graph.from_edges(nodes, source, target, weight, directed), labels, resolution)
    assert ours == pytest.approx(
        peer(nodes, source, target, directed).modularity(labels, weight, resolution), abs=1e-12
    )

    other = networkx.empty_graph(nodes, networkx.MultiDiGraph if directed else networkx.MultiGraph)
    other.add_weighted_edges_from(zip(source, target, weight, strict=True))
    groups = [set(np.flatnonzero(labels == label)) for label in set(labels)]
    assert ours == pytest.approx(networkx.community.modularity(other, groups, resolution=resolution), abs=1e-12)


def test_a_real_directed_graph_with_self_loops():
    edges = real("email_eu_core")
    labels = np.arange(edges[0]) // 50
    expected = peer(*edges, directed=True).modularity(labels)
    assert modularity(Graph.from_edges(*edges, directed=True), labels) == pytest.approx(expected, abs=1e-12)


def test_noise_is_alone_and_labels_may_have_gaps():
    graph = Graph.from_edges(5, np.array([0, 1, 2, 3]), np.array([1, 2, 3, 4]))
    assert modularity(graph, np.array([10**9, 10**9, -1, -1, 3])) == pytest.approx(
        modularity(graph, np.array([0, 0, 1, 2, 3]))
    )


def test_no_weight_gives_nan():
    assert np.isnan(modularity(Graph.from_edges(2, np.array([0]), np.array([1]), np.zeros(1)), np.array([0, 0])))


def test_a_missing_label_is_refused():
    with pytest.raises(InputError, match="one label for each node"):
        modularity(Graph.from_edges(2, np.array([0]), np.array([1])), np.array([0]))
