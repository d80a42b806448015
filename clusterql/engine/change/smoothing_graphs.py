"""Blend a graph's edges with those of the period before. See `smoothing`."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.change.smoothing import MOST_WEIGHT, UPHEAVAL, Past, persistence, ramp, steadiness
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.network import Network, renumber
from clusterql.engine.graph.splitting import bisect, components
from clusterql.engine.labels import dense, positions

FADED = 0.1  # of a typical edge of the present; below it, an edge that only the past has is dropped
MOST_REMEMBERED = 3  # such edges, for each edge of the present

Edges = tuple[Ints, Ints, Floats]


def smooth_graph(graph: Graph, keys: Ints, past: Past[Graph], weight: float | None) -> Graph | None:
    """(1 - w) A + w P on this period's nodes, with P scaled to A's weight among the nodes that both have.

    The edges of a new node keep their whole weight. Both periods' keys rise, so edges keep their order.
    """
    here, there = past.shared(keys)
    place, known = np.full(len(past.data), -1, np.int32), np.zeros(len(graph), np.bool_)
    place[there], known[here] = here, True
    source, target, value = past.data.edges()
    source, target = place.take(source), place.take(target)
    earlier = _only((source, target, value / past.data.unit), (source >= 0) & (target >= 0) & (value > 0))
    source, target, value = graph.edges()
    value /= graph.unit
    comparable = _only((source, target, value), known[source] & known[target] & (value > 0))
    if not len(earlier[2]) or not len(comparable[2]):
        return graph
    if all(map(np.array_equal, comparable, earlier)):
        return graph
    earlier = (earlier[0], earlier[1], earlier[2] / earlier[2].sum() * comparable[2].sum())

    weights = np.zeros(len(graph))
    if weight is None:
        # New nodes, and those that were noise, make up a cluster 0.
        labels = np.zeros(len(graph), np.int32)
        labels[here] = past.labels[there] + 1
        estimated = _node_weights(graph, comparable, earlier, dense(labels)[1])
        if estimated is None:
            return None
        weights[here] = estimated[here]
    else:
        weights[here] = weight

    runtime.checkpoint("smoothing")
    value *= 1 - np.minimum(weights[source], weights[target])
    faded = FADED * np.median(value[value > 0])
    echo = earlier[2] * np.minimum(weights.take(earlier[0]), weights.take(earlier[1]))
    cells = earlier[0].astype(np.int64) * len(graph) + earlier[1]
    found = positions(cells, source.astype(np.int64) * len(graph) + target)
    recurring = found[found >= 0]
    value[found >= 0] += echo[recurring]
    echo[recurring] = 0
    kept = np.flatnonzero(echo > faded)
    if len(kept) > (most := MOST_REMEMBERED * len(value)):
        # Ties are broken by a scramble, since edge order would take all edges from the same few nodes.
        scramble = kept * 0.6180339887498949 % 1
        ranks = echo[kept] * (1 + 1e-6 * scramble)
        kept = kept[ranks > np.partition(ranks, -most - 1)[-most - 1]]
    runtime.checkpoint("smoothing")
    return Graph.from_edges(
        len(graph),
        np.concatenate([source, earlier[0][kept]]),
        np.concatenate([target, earlier[1][kept]]),
        np.concatenate([value, echo[kept]]) * graph.unit,
        graph.directed,
    )


def _only(edges: Edges, chosen: Bools) -> Edges:
    return edges if chosen.all() else (edges[0][chosen], edges[1][chosen], edges[2][chosen])


def _sums(groups: Ints, values: Floats, count: int = 0) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def _by_node(edges: Edges, values: Floats, nodes: int) -> Floats:
    return _sums(edges[0], values, nodes) + _sums(edges[1], values, nodes)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


def _ties(edges: Edges, labels: Labels) -> tuple[Floats, Floats]:
    """Each node's weight to its own cluster, and to all."""
    runtime.checkpoint("smoothing")
    inside = labels.take(edges[0]) == labels.take(edges[1])
    return _by_node(edges, edges[2] * inside, len(labels)), _by_node(edges, edges[2], len(labels))


def _cohesion(inside: Floats, strength: Floats, labels: Labels) -> Floats:
    """Each cluster's term of modularity."""
    total = strength.sum()
    return _sums(labels, inside) / total - (_sums(labels, strength) / total) ** 2


def _node_weights(graph: Graph, edges: Edges, earlier: Edges, labels: Labels) -> Floats | None:
    """High where the past clusters hold in the new edges, but not for one that merged or split, or a node that left."""
    inside, strength = _ties(edges, labels)
    past_inside, past_strength = _ties(earlier, labels)
    overall = persistence(
        _cohesion(inside, strength, labels).sum(), _cohesion(past_inside, past_strength, labels).sum()
    )
    if overall < UPHEAVAL:
        return None

    # A node's share of weight inside its cluster is binomial, over as many equal edges as its own are worth.
    draws = _ratio(strength**2, _by_node(edges, edges[2] ** 2, len(labels)))
    share = _ratio(_sums(labels, inside), _sums(labels, strength))
    past_share = _ratio(_sums(labels, past_inside), _sums(labels, past_strength))
    usual = np.clip(share, 0.05, 0.95)[labels]
    shortfall = np.minimum(share[labels], _ratio(past_inside, past_strength)) - _ratio(inside, strength)
    stayed = steadiness(shortfall * np.sqrt(draws / (usual * (1 - usual))))

    # A cluster is held against the others, since all of them lose a little.
    expected = np.clip(past_share * min(inside.sum() / max(past_inside.sum(), 1e-300), 1), 0.05, 0.95)
    deviation = np.sqrt(_ratio(2 * expected * (1 - expected), _sums(labels, draws))) + 0.08 * expected
    held = steadiness((expected - share) / deviation) * _wholeness(graph, edges, labels, inside, draws * usual)
    return MOST_WEIGHT * overall * held[labels] * stayed


def _wholeness(graph: Graph, edges: Edges, labels: Labels, inside: Floats, degrees: Floats) -> Floats:
    """For each cluster, 0 if it has come apart more cleanly than a random graph of its degree can be cut."""
    network = Network.of(graph, 1.0)
    parts = components(network, labels)
    parts = bisect(network, parts, np.ones(renumber(parts), np.bool_))
    within = _sums(labels, inside)
    kept = _ratio(_sums(labels, _by_node(edges, edges[2] * (parts[edges[0]] == parts[edges[1]]), len(labels))), within)
    by_chance = _ratio(_sums(labels, inside * _sums(parts, inside)[parts]), within**2)
    # A random graph of degree d has a modularity of about 1 / sqrt(d) (Reichardt and Bornholdt 2006).
    degree = _sums(labels, degrees) / np.bincount(labels)
    return ramp((kept - by_chance) * np.sqrt(degree), 1.1, 0.9)
