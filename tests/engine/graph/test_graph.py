import math
from collections import defaultdict

import numpy as np
import pytest
from scipy import sparse

from clusterql.engine import runtime
from clusterql.engine.graph.graph import Graph
from clusterql.errors import InputError
from tests.engine.graph.examples import messy


def bits(graph):
    arrays = graph.offsets, graph.neighbours, graph.weights, graph.strengths, *graph.edges()
    return graph.unit, [array.tobytes() for array in arrays]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_edges_are_merged_and_come_back(seed, directed):
    nodes, source, target, weight = messy(seed)
    terms = defaultdict(list)
    for *ends, value in zip(source, target, weight, strict=True):
        terms[tuple(ends if directed else sorted(ends))].append(value)
    graph = Graph.from_edges(nodes, source, target, weight, directed)
    tails, heads, sums = graph.edges()
    assert list(zip(tails, heads, strict=True)) == sorted(terms)
    assert sums == pytest.approx([math.fsum(terms[ends]) for ends in sorted(terms)], rel=1e-15)
    assert bits(Graph.from_edges(nodes, tails, heads, sums, directed)) == bits(graph)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("nodes", "edges"), [(1, 3), (5, 2000), (300, 5000), (3000, 1_100_000), (2_000_000, 50)])
def test_rows_match_scipy_whatever_the_order_and_the_threads(nodes, edges, directed):
    random = np.random.default_rng(0)
    source, target = random.integers(0, nodes, (2, edges))
    weight = random.lognormal(0, 5, edges) * (random.random(edges) > 0.1)
    graph = Graph.from_edges(nodes, source, target, weight, directed)

    arcs = sparse.coo_array((weight * (source != target), (source, target)), shape=(nodes, nodes)).tocsr()
    expected = arcs + arcs.T
    assert np.array_equal(graph.offsets, expected.indptr)
    assert np.array_equal(graph.neighbours, expected.indices)
    assert np.allclose(graph.weights * graph.unit, expected.data, rtol=1e-6, atol=0)

    order, flipped = random.permutation(edges), (random.random(edges) < 0.5) & (not directed)
    source, target = np.where(flipped, [target, source], [source, target])[:, order]
    with runtime.using(runtime.Runtime(threads=1)):
        assert bits(Graph.from_edges(nodes, source, target, weight[order], directed)) == bits(graph)


def test_no_weights_are_weights_of_one():
    nodes, source, target, _ = messy(0)
    ones = np.ones(len(source))
    assert bits(Graph.from_edges(nodes, source, target)) == bits(Graph.from_edges(nodes, source, target, ones))


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf])
def test_a_bad_weight_names_its_edge(weight):
    with pytest.raises(InputError, match="edge from 1 to 2"):
        Graph.from_edges(3, np.array([0, 1]), np.array([1, 2]), np.array([1, weight]))


@pytest.mark.parametrize(
    ("source", "target", "weight", "cause"),
    [
        ([0], [2], [1], "outside"),
        ([-1], [1], [1], "outside"),
        ([0], [1, 1], [1], "length"),
        ([0, 1], [1, 0], [1e308, 1e308], "add up"),
    ],
)
def test_bad_edges_are_refused(source, target, weight, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_edges(2, np.array(source), np.array(target), np.array(weight))
