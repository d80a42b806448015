import networkx as nx
import numpy as np
import pytest

from clusterql.engine.graph import greedy_modularity as module
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.greedy_modularity import greedy_modularity
from clusterql.engine.labels import by_size
from clusterql.engine.metrics.modularity import modularity
from clusterql.errors import InputError
from tests.engine.graph.examples import messy, planted, real


def by_definition(nodes, source, target, weight, k):
    """Every gain afresh at every merge. Whole weights keep ties exact."""
    links = np.zeros((nodes, nodes))
    np.add.at(links, (source, target), weight)
    links += links.T
    labels, total = np.arange(nodes), links.sum()
    for _ in range(nodes - (k or 1)):
        degrees = links.sum(axis=1)
        gains = np.where(np.triu(links, 1) > 0, links * total - np.outer(degrees, degrees), -np.inf)
        low, high = divmod(gains.argmax(), nodes)
        if gains[low, high] == -np.inf or (k is None and gains[low, high] < 0):
            break
        links[high] += links[low]
        links[:, high] += links[:, low]
        links[low] = links[:, low] = 0
        labels[labels == low] = high
    return labels


def same(one, another):
    return np.array_equal(by_size(one)[1], by_size(another)[1])


@pytest.mark.parametrize("k", [None, 1, 2, 7, 30, 1000])
def test_messy_graphs_follow_the_definition_through_every_tie(k):
    for seed in range(100):
        nodes, source, target, weight = messy(seed)
        weight = np.ceil(weight) if seed % 2 else np.ones(len(weight))
        weight[0], target[0] = 1, (source[0] + 1) % nodes
        found = greedy_modularity(Graph.from_edges(nodes, source, target, weight), k).labels
        assert same(found, by_definition(nodes, source, target, weight, k)), seed
        assert set(found) == set(range(found.max() + 1))


@pytest.mark.parametrize("seed", range(4))
def test_larger_graphs_follow_the_definition(seed):
    nodes, source, target = planted(np.arange(300) % 6, degree=4 + 6 * seed, mixing=0.4, seed=seed)
    source = source * (np.arange(len(source)) % 5 > 0)  # node 0 is a hub
    weight = np.ones(len(source))
    assert same(
        greedy_modularity(Graph.from_edges(nodes, source, target), 3).labels,
        by_definition(nodes, source, target, weight, 3),
    )


@pytest.mark.parametrize("name", ["football", "cora"])
def test_weighted_real_graphs_merge_as_in_networkx(name):
    nodes, source, target = real(name)
    weight = np.random.default_rng(0).integers(2**20, 2**21, len(source))
    other = nx.Graph()
    other.add_weighted_edges_from(np.column_stack([source, target, weight]).tolist())
    labels = greedy_modularity(Graph.from_edges(nodes, source, target, weight)).labels
    expected = nx.community.greedy_modularity_communities(other, "weight")
    assert {frozenset(np.flatnonzero(labels == c)) for c in set(labels)} == set(expected)


def test_karate_as_networkx_has_it():
    club = nx.karate_club_graph()
    source, target, weight = np.array(list(club.edges(data="weight"))).T
    for k in (None, 2, 5):
        labels = greedy_modularity(Graph.from_edges(34, source, target, weight), k).labels
        expected = nx.community.greedy_modularity_communities(club, "weight", cutoff=k or 1, best_n=k)
        assert {frozenset(np.flatnonzero(labels == c)) for c in set(labels)} == set(expected)


def test_components_never_merge():
    graph = Graph.from_edges(7, np.array([0, 2, 4]), np.array([1, 3, 5]))
    assert greedy_modularity(graph, 2).labels.tolist() == [0, 0, 1, 1, 2, 2, 3]


def test_graphs_without_links():
    nodes = np.arange(3)
    for graph in (Graph.from_edges(3, nodes, nodes), Graph.from_edges(3, nodes, nodes[::-1], np.zeros(3))):
        assert greedy_modularity(graph).labels.tolist() == [0, 1, 2]


def test_a_star_of_200_000_leaves_is_one_community():
    leaves = np.arange(1, 200_001)
    assert not greedy_modularity(Graph.from_edges(200_001, 0 * leaves, leaves)).labels.any()


def test_dblp():
    graph = Graph.from_edges(*real("dblp"))
    assert modularity(graph, greedy_modularity(graph).labels) > 0.72


def test_refusals(monkeypatch):
    graph = Graph.from_edges(*messy(0))
    with pytest.raises(InputError, match="k is 0"):
        greedy_modularity(graph, 0)
    monkeypatch.setattr(module, "MAX_EDGES", 2)
    with pytest.raises(InputError, match="leiden"):
        greedy_modularity(graph)
