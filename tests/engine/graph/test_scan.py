from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

from clusterql.engine import runtime
from clusterql.engine.graph import scan as module
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.scan import ROLES, scan
from clusterql.engine.labels import by_size
from clusterql.errors import InputError
from tests.engine.graph.examples import messy, real


def by_definition(nodes, source, target, weight=None, *, eps, mu):
    around = [{node} for node in range(nodes)]
    for edge, (a, b) in enumerate(zip(source.tolist(), target.tolist(), strict=True)):
        if weight is None or weight[edge] > 0:
            around[a].add(b)
            around[b].add(a)

    def squared(a, b):
        return Fraction(len(around[a] & around[b]) ** 2, len(around[a]) * len(around[b]))

    least = Fraction(str(eps)) ** 2
    similar = [{b for b in around[a] if squared(a, b) >= least} for a in range(nodes)]
    cores = {a for a in range(nodes) if len(similar[a]) >= mu}
    labels, roles = np.full(nodes, -1), ["outlier"] * nodes
    for cluster, members in enumerate(nx.connected_components(nx.Graph({a: similar[a] & cores for a in cores}))):
        for a in members:
            labels[a], roles[a] = cluster, "core"
    for a in set(range(nodes)) - cores:
        if near := similar[a] & cores:
            labels[a], roles[a] = labels[max(near, key=lambda b: (squared(a, b), -b))], "border"
    for a in np.flatnonzero(labels < 0):
        if len({labels[b] for b in around[a]} - {-1}) > 1:
            roles[a] = "hub"
    return labels, roles


def check(edges, eps, mu):
    found = scan(Graph.from_edges(*edges), eps=eps, mu=mu)
    labels, roles = by_definition(*edges, eps=eps, mu=mu)
    assert [ROLES[role] for role in found.roles] == roles
    assert np.array_equal(by_size(found.labels)[1], by_size(labels)[1])
    assert found.labels.dtype == np.int32
    assert found.labels.max() == labels.max()
    return set(roles)


@pytest.mark.parametrize("eps", [0, 0.3, 0.4, 0.5, 0.6, 0.75, 1])
def test_messy_graphs_follow_the_definition(eps):
    for seed in range(40):
        check(messy(seed), eps, 1 + seed % 5)


@pytest.mark.parametrize("name", ["karate", "football", "cora", "email_eu_core"])
def test_real_graphs_follow_the_definition(name):
    assert {"core", "border", "hub"} <= check(real(name), 0.5, 3) | check(real(name), 0.55, 5)


@pytest.mark.parametrize("hubs", [1, 2])
def test_hubs_cost_no_more_than_their_edges(hubs, monkeypatch):
    leaves = np.arange(2, 100_002)
    source = np.concatenate([np.arange(hubs).repeat(len(leaves)), leaves[::2], [0]])
    target = np.concatenate([np.tile(leaves, hubs), leaves[1::2], [hubs - 1]])
    graph = Graph.from_edges(100_002, source, target)
    monkeypatch.setattr(module, "MAX_LOOKUPS", 10 * len(source))
    found = scan(graph, mu=2)
    assert found.labels.max() + 1 == 50_000 + hubs - 1
    assert ROLES[found.roles[0]] == ("hub" if hubs == 1 else "core")
    assert len(set(scan(graph, eps=0.001).labels[2:])) == 1


def test_threads_change_nothing():
    graph, found = Graph.from_edges(*real("dblp")), []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            found.append(scan(graph))
    assert np.array_equal(found[0].labels, found[1].labels)
    assert np.array_equal(found[0].roles, found[1].roles)


def test_refusals(monkeypatch):
    graph = Graph.from_edges(*messy(0))
    for name, wrong in (("eps", 1.5), ("eps", np.nan), ("mu", 0)):
        with pytest.raises(InputError, match=name):
            scan(graph, **{name: wrong})
    monkeypatch.setattr(module, "MAX_LOOKUPS", 10)
    with pytest.raises(InputError, match="leiden"):
        scan(graph)
