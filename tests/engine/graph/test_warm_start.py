import numpy as np
import pytest
from sklearn.metrics.cluster import contingency_matrix

from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.leiden import leiden
from clusterql.engine.graph.louvain import louvain
from tests.engine.graph.examples import planted, real

pytestmark = pytest.mark.parametrize("method", [louvain, leiden])


def moved(before, after):
    """How many nodes are outside their community's best match, whichever way round is worse."""
    shared = contingency_matrix(before, after, sparse=True)
    return len(before) - min(shared.max(axis=0).sum(), shared.max(axis=1).sum())


@pytest.mark.parametrize(("name", "updates"), [("dblp", 1), ("facebook_pages", 50)])
def test_updates_are_calm_and_keep_up(method, name, updates):
    nodes, source, target = real(name)
    random, shares = np.random.default_rng(0), []
    found = method(Graph.from_edges(nodes, source, target))
    for _ in range(updates):
        swapped = random.choice(len(source), len(source) // 100, replace=False)
        source[swapped], target[swapped] = random.integers(0, nodes, (2, len(swapped)))
        graph, before = Graph.from_edges(nodes, source, target), found.labels
        found = method(graph, start=before)
        shares.append(moved(before, found.labels) / nodes)
    assert np.mean(shares) < 0.03
    assert found.modularity > method(graph).modularity - 0.003
    assert np.array_equal(method(graph, start=found.labels).labels, found.labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mixing", [0.05, 0.3])
@pytest.mark.parametrize("change", ["split", "merge", "new nodes", "old nodes regroup"])
def test_a_planted_change_is_found(method, change, mixing, seed):
    random = np.random.default_rng(seed)
    truth = random.permutation(4000) // 200
    start = truth.copy()
    if change == "split":
        start[truth == 19] = 0
    elif change == "merge":
        truth[truth == 19] = 0
    elif change == "new nodes":
        start[truth == 19] = -1
    else:
        start[truth == 19] = random.integers(0, 19, 200)
    found = method(Graph.from_edges(*planted(truth, mixing=mixing, seed=seed)), start=start)
    assert found.labels.max() == truth.max()
    assert moved(truth, found.labels) < 20


@pytest.mark.parametrize("bridges", [0, 1, 2])
def test_a_small_community_in_a_large_graph_splits(method, bridges):
    # Chance would put five edges between two of these communities.
    truth = np.random.default_rng(bridges).permutation(50_000) // 125
    nodes, source, target = planted(truth, mixing=0)
    left, right = np.flatnonzero(truth == 0)[:bridges], np.flatnonzero(truth == 399)[:bridges]
    graph = Graph.from_edges(nodes, np.append(source, left), np.append(target, right))
    assert moved(truth, method(graph, start=truth % 399).labels) == 0
