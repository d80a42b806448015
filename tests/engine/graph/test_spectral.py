import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import spectral_clustering
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_info, threadpool_limits

from clusterql.engine import runtime
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.spectral import spectral
from clusterql.errors import InputError
from tests import data
from tests.engine.graph.examples import messy, planted, real


def of(*parts):
    whole = nx.disjoint_union_all(parts)
    return Graph.from_edges(len(whole), *np.array(whole.edges, int).reshape(-1, 2).T)


def matrix(graph):
    return sparse.csr_matrix((graph.weights.astype(float), graph.neighbours, graph.offsets))


def nearest(name, k):
    columns = data.columns(name)
    points = np.column_stack([values for column, values in columns.items() if column not in ("id", "label")])
    edges = kneighbors_graph(points.astype(float), k).tocoo()
    return Graph.from_edges(len(points), edges.row, edges.col), columns["label"]


def sizes(labels):
    return sorted(np.bincount(labels[labels >= 0]).tolist(), reverse=True)


@pytest.mark.parametrize(("name", "neighbours", "k"), [("spiral", 3, 3), ("chainlink", 10, 2), ("hepta", 10, 7)])
def test_shapes_are_found_with_or_without_k(name, neighbours, k):
    graph, truth = nearest(name, neighbours)
    assert ami(truth, spectral(graph, k).labels) == pytest.approx(1)
    assert ami(truth, spectral(graph).labels) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize(("name", "k"), [("digits", 10), ("football", 12), ("karate", 2)])
def test_agrees_with_scikit_learn(name, k):
    graph = nearest(name, 10)[0] if name == "digits" else Graph.from_edges(*real(name))
    assert ami(spectral_clustering(matrix(graph), n_clusters=k, random_state=0), spectral(graph, k).labels) > 0.99


@pytest.mark.parametrize("name", ["chameleon_t7_10k", "facebook_pages"])
def test_no_eigenvalue_is_missed(name):
    graph = Graph.from_edges(*real(name)) if name == "facebook_pages" else nearest(name, 10)[0]
    weights, scale = matrix(graph), sparse.diags(graph.strengths.sum(axis=1) ** -0.5)
    laplacian = scale @ (sparse.diags(np.ravel(weights.sum(axis=1))) - weights) @ scale
    with threadpool_limits(1):
        start = np.random.default_rng(0).random(len(graph))
        expected = np.sort(1 - eigsh(sparse.identity(len(graph)) - laplacian, 11, which="LA", tol=1e-7, v0=start)[0])
    for seed, k in enumerate((3, 7, 11)):
        assert spectral(graph, k, seed=seed).eigenvalues == pytest.approx(expected[:k], rel=0.01, abs=1e-7)


def test_a_long_path_has_its_known_spectrum():
    nodes = np.arange(100_000)
    found = spectral(Graph.from_edges(len(nodes), nodes[:-1], nodes[1:]), 4)
    assert found.eigenvalues == pytest.approx(1 - np.cos(np.pi * np.arange(4) / nodes[-1]), rel=0.02, abs=1e-11)
    assert np.count_nonzero(np.diff(found.labels)) == 3


@pytest.mark.parametrize("k", [2, 5, 12, 20])
def test_the_eigengap_counts_planted_blocks(k):
    truth = np.arange(200 * k) % k
    assert ami(truth, spectral(Graph.from_edges(*planted(truth, mixing=0.25))).labels) > 0.99


def test_the_eigengap_looks_inside_components_and_leaves_the_shapeless_whole():
    assert sizes(spectral(of(nx.barbell_graph(10, 0), nx.barbell_graph(8, 0))).labels) == [10, 10, 8, 8]
    for whole in (nx.complete_graph(6), nx.complete_graph(300), nx.star_graph(5000), nx.path_graph(2)):
        assert not spectral(of(whole)).labels.any()


def test_components_and_k():
    graph = of(nx.barbell_graph(20, 0), nx.complete_graph(12), nx.complete_graph(9), nx.complete_graph(7))
    found = {k: sizes(spectral(graph, k).labels) for k in (1, 2, 3, 4, 5)}
    assert found == {1: [68], 2: [40, 28], 3: [40, 16, 12], 4: [40, 12, 9, 7], 5: [20, 20, 12, 9, 7]}
    assert sizes(spectral(of(*[nx.complete_graph(3)] * 100)).labels) == [3] * 100


def test_fragments_do_not_use_up_k():
    graph = of(nx.ring_of_cliques(3, 80), nx.path_graph(2), nx.empty_graph(4))
    for k in (3, None):
        labels = spectral(graph, k).labels
        assert sizes(labels) == [80] * 3
        assert set(labels[240:]) == {-1}
    assert sizes(spectral(graph, 4).labels) == [80, 80, 80, 2]
    assert sizes(spectral(graph, 6).labels) == [240, 2, 1, 1, 1, 1]


@pytest.mark.parametrize("k", [None, 1, 2, 5, 40, 100])
def test_messy_graphs_get_k_clusters_and_keep_them(k):
    for seed in range(40):
        graph = Graph.from_edges(*messy(seed))
        labels = spectral(graph, k).labels
        assert labels.dtype == np.int32
        assert set(labels) - {-1} == set(range(min(k or labels.max() + 1, len(graph))))
        assert np.array_equal(spectral(graph, k, start=labels).labels, labels)


def test_graphs_without_links():
    nodes = np.arange(4)
    for graph in (Graph.from_edges(4, nodes, nodes), Graph.from_edges(4, nodes, nodes[::-1], np.zeros(4))):
        assert sizes(spectral(graph, 2).labels) == [3, 1]
        assert sizes(spectral(graph).labels) == [1] * 4


@pytest.mark.parametrize("spread", [3, 30, 300])
@pytest.mark.parametrize("nodes", [90, 3000])
def test_weights_of_any_range(nodes, spread):
    edges = planted(np.arange(nodes) % 3)
    weight = 10 ** np.random.default_rng(0).uniform(-spread, spread, len(edges[1]))
    found = spectral(Graph.from_edges(*edges, weight), 3)
    assert set(found.labels) == {0, 1, 2}
    assert np.isfinite(found.eigenvalues).all()


def test_a_start_follows_a_split_and_takes_new_nodes():
    truth = np.arange(3000) % 4
    start = np.where(np.arange(3000) < 2900, np.minimum(truth, 2), -1).astype(np.int32)
    assert ami(truth, spectral(Graph.from_edges(*planted(truth)), start=start).labels) == pytest.approx(1)


@pytest.mark.parametrize("side", [14, 200])
def test_threads_change_nothing_even_where_eigenvalues_are_equal(side):
    graph, found = of(nx.grid_2d_graph(side, side, periodic=True)), []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)), threadpool_limits(threads):
            before = threadpool_info()
            found.append(spectral(graph, 7))
            assert threadpool_info() == before
    assert np.array_equal(found[0].labels, found[1].labels)
    assert np.array_equal(found[0].eigenvalues, found[1].eigenvalues)


def test_refusals():
    graph = of(nx.path_graph(5000))
    with pytest.raises(InputError, match="k is 0"):
        spectral(graph, 0)
    with pytest.raises(InputError, match="leiden"):
        spectral(graph, 4000)
