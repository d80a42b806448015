"""What Louvain and Leiden both promise."""

import random
from itertools import pairwise

import leidenalg
import networkx
import numpy as np
import pytest
from scipy import sparse

from clusterql.engine import runtime
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.leiden import leiden
from clusterql.engine.graph.louvain import louvain
from clusterql.errors import Cancelled, InputError
from tests.engine.graph.examples import messy, peer, planted, real

both = pytest.mark.parametrize("method", [louvain, leiden])


def is_connected(graph, labels):
    source, target, weight = graph.edges()
    inside = (labels[source] == labels[target]) & (weight > 0)
    links = sparse.coo_array((weight[inside], (source[inside], target[inside])), shape=(len(graph), len(graph)))
    return sparse.csgraph.connected_components(links, directed=False)[0] == labels.max() + 1


@both
@pytest.mark.parametrize("directed", [False, True])
def test_invariants_on_messy_graphs(method, directed):
    for seed in range(60):
        nodes, source, target, weight = messy(seed)
        graph, resolution = Graph.from_edges(nodes, source, target, weight, directed), [1, 0.3, 3][seed % 3]
        anyhow = np.random.default_rng(seed).integers(-1, 3, nodes)
        for start in (None, anyhow):
            found = method(graph, resolution=resolution, seed=seed, start=start)
            expected = peer(nodes, source, target, directed).modularity(found.labels, weight, resolution)
            assert found.modularity == pytest.approx(expected, abs=1e-12)
            assert found.labels.dtype == np.int32
            assert np.bincount(found.labels).all()
            assert is_connected(graph, found.labels)
            renamed = found.labels.max() - found.labels
            assert np.array_equal(method(graph, resolution=resolution, start=renamed).labels, renamed)


@pytest.mark.parametrize(("method", "least"), [(louvain, 0.821), (leiden, 0.831)])
def test_dblp_reaches_igraph(method, least):
    graph = Graph.from_edges(*real("dblp"))
    found = method(graph)
    assert found.modularity >= least
    assert is_connected(graph, found.labels)


@pytest.mark.parametrize(("method", "least"), [(louvain, 0.104), (leiden, 0.1085)])
def test_the_block_model_reaches_igraph(method, least):
    chances = [[0.1, 0.001, 0.002], [0.001, 0.2, 0.004], [0.002, 0.004, 0.5]]
    edges = np.array(networkx.stochastic_block_model([75, 100, 300], chances, seed=0).edges)
    graph = Graph.from_edges(475, *edges.T)
    assert min(method(graph, seed=seed).modularity for seed in range(5)) >= least


@pytest.mark.parametrize("name", ["karate", "football", "cora", "facebook_pages"])
def test_real_graphs_reach_igraph(name):
    edges = real(name)
    graph, other = Graph.from_edges(*edges), peer(*edges)
    random.seed(0)  # igraph draws from it
    assert louvain(graph).modularity >= np.median([other.community_multilevel().modularity for _ in range(3)]) - 1e-9
    assert (
        leiden(graph).modularity
        >= np.median([other.community_leiden("modularity").modularity for _ in range(3)]) - 1e-9
    )


@both
@pytest.mark.parametrize("name", ["polblogs", "email_eu_core"])
def test_directed_graphs_come_near_leidenalg(method, name):
    edges = real(name)
    other = leidenalg.find_partition(peer(*edges, directed=True), leidenalg.ModularityVertexPartition, seed=0)
    assert method(Graph.from_edges(*edges, directed=True)).modularity >= other.quality() - 0.002


@both
@pytest.mark.parametrize("factor", [1e-300, 0.1, 1e300])
def test_the_scale_of_the_weights_makes_no_difference(method, factor):
    nodes, source, target = real("cora")
    for weight in (np.ones(len(source)), np.random.default_rng(0).integers(1, 5, len(source))):
        plain, scaled = (method(Graph.from_edges(nodes, source, target, weight * by)) for by in (1, factor))
        assert np.array_equal(plain.labels, scaled.labels)
        assert plain.modularity == pytest.approx(scaled.modularity)


@both
def test_threads_make_no_difference(method):
    graph = Graph.from_edges(*real("facebook_pages"))
    results = []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            cold = method(graph)
            results.append((cold.labels.tobytes(), method(graph, resolution=3, start=cold.labels).labels.tobytes()))
    assert results[0] == results[1]


@both
def test_levels_nest(method):
    found = method(Graph.from_edges(*real("cora")))
    assert len(found.levels) > 2
    assert np.array_equal(found.levels[-1], found.labels)
    for fine, coarse in pairwise(found.levels):
        assert len(set(zip(fine, coarse, strict=True))) == fine.max() + 1 > coarse.max() + 1


def test_ties_do_not_keep_louvain_going():
    graph = Graph.from_edges(7, np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 3]), np.array([1, 2, 5, 6, 2, 4, 3, 5, 6, 4]))
    assert all(louvain(graph, seed=seed).modularity > 0 for seed in range(200))


@both
@pytest.mark.parametrize(
    ("nodes", "source", "target", "weight", "labels", "score"),
    [
        (1, [], [], [], [0], np.nan),
        (3, [0, 1], [1, 2], [0, 0], [0, 1, 2], np.nan),
        (2, [0, 1], [0, 1], [1, 1], [0, 1], 0.5),
        (5, [0, 2], [1, 3], [1, 1], [0, 0, 1, 1, 2], 0.5),
        (4, [0, 2], [1, 3], [1e308, 1e308], [0, 0, 1, 1], 0.5),
        (4, [0, 2], [1, 3], [5e-324, 5e-324], [0, 0, 1, 1], 0.5),
        (4, [0, 2], [1, 3], [1e-300, 1e300], [0, 0, 1, 1], 0),
    ],
)
def test_degenerate_graphs(method, nodes, source, target, weight, labels, score):
    found = method(Graph.from_edges(nodes, np.array(source, int), np.array(target, int), np.array(weight)))
    assert found.labels.tolist() == found.levels[-1].tolist() == labels
    assert found.modularity == pytest.approx(score, nan_ok=True)


@both
def test_resolution_runs_from_one_community_to_single_nodes(method):
    graph = Graph.from_edges(*planted(np.arange(200) // 20))
    assert [method(graph, resolution=value).labels.max() + 1 for value in (0, 1, 1e300)] == [1, 10, 200]
    for value in (-1, np.nan, np.inf):
        with pytest.raises(InputError, match="resolution"):
            method(graph, resolution=value)


@both
def test_a_run_can_be_cancelled(method):
    def cancel(step):
        raise Cancelled

    graph = Graph.from_edges(*messy(0))
    with runtime.using(runtime.Runtime(watcher=cancel)), pytest.raises(Cancelled):
        method(graph)


@both
def test_borders_do_not_creep_along_a_path_of_rising_weights(method):
    steps, source = [], np.arange(30_000)
    graph = Graph.from_edges(len(source) + 1, source, source + 1, source + 1.0)
    with runtime.using(runtime.Runtime(watcher=steps.append)):
        assert method(graph).modularity > 0.98
    assert steps.count("moving nodes") < 300
