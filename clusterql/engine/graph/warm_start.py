"""Carry communities over to a graph that has changed, moving as few nodes as will keep modularity up.

Every run, cold or warm, ends *settled*: the communities are connected, and no node and no community gains more than
`INERTIA` by moving. A start that is still settled is left as it is, unless a community clearly falls in two.
"""

import zlib

import numpy as np

from clusterql.engine.arrays import Bools, Labels
from clusterql.engine.graph.local_moving import move_nodes, unsettled_nodes
from clusterql.engine.graph.multilevel import move_pieces
from clusterql.engine.graph.network import Network, aggregate, renumber, singletons
from clusterql.engine.graph.refinement import refine
from clusterql.engine.graph.splitting import bisect, components

# What a move must gain, as a share of the strength that moves.
INERTIA = 0.01


def update(network: Network, start: Labels, share: float, seed: int) -> Labels:
    """Move the nodes that want to. If any did, also rework the given share of the communities piece by piece."""
    labels = start.copy()
    if _move_unsettled(network, labels):
        # Seeded by the labels too, so that a chain of updates comes round to every community.
        random = np.random.default_rng([seed, zlib.crc32(labels.tobytes())])
        pieces = _cut_up(network, labels, labels != start, share, random)
        labels = move_pieces(network, labels, pieces, random, INERTIA)
        _move_unsettled(network, labels)
    return settle(network, labels)


def settle(network: Network, labels: Labels) -> Labels:
    """Move, merge and split until none of them changes anything. Each change raises modularity, so this ends.

    A step that has nothing to do changes nothing, so a section is not disturbed by waiting for the others.
    """
    examined = None
    while True:
        labels = components(network, labels)
        count = renumber(labels)
        if _move_unsettled(network, labels):
            continue
        labels = _merge(aggregate(network, labels)).take(labels)
        if labels.max() + 1 < count and _move_unsettled(network, labels):
            continue
        labels, examined = bisect(network, labels, _changed(labels, examined)), labels
        if labels.max() == examined.max():
            return labels
        # A community that has swallowed many gives them up one by one, and the rest need not be looked at between.
        while labels.max() > examined.max():
            labels = components(network, labels)
            renumber(labels)
            labels, examined = bisect(network, labels, _changed(labels, examined)), labels


def _cut_up(network: Network, labels: Labels, arrived: Bools, share: float, random: np.random.Generator) -> Labels:
    """Pieces of a share of the communities; each of the others is one piece, but for the nodes that just arrived."""
    reworked = (random.random(labels.max() + 1) < share).take(labels) | arrived
    order = network.sections.shuffled(random)
    # Arrivals are refined apart from the others, for they may be a new community.
    pieces = refine(network, 2 * labels + arrived, order[reworked.take(order)])
    kept, delegates = np.flatnonzero(~reworked), np.empty(network.nodes, np.int32)
    delegates[labels[kept]] = kept
    pieces[kept] = delegates[labels[kept]]
    return pieces


def _merge(network: Network) -> Labels:
    """Join neighbouring nodes until no two gain by it. Unlike local moving, this keeps every group connected."""
    labels = singletons(network.nodes)
    while True:
        joined = refine(network, np.zeros(network.nodes, np.int32), singletons(network.nodes), INERTIA)
        if renumber(joined) == network.nodes:
            return labels
        network, labels = aggregate(network, joined), joined.take(labels)


def _changed(labels: Labels, earlier: Labels | None) -> Bools:
    """For each community, whether it is not one of the earlier ones."""
    sizes = np.bincount(labels)
    if earlier is None:
        return sizes > 0
    origin = np.empty(len(sizes), np.int32)
    origin[labels] = earlier
    return (np.bincount(labels, origin[labels] != earlier) > 0) | (np.bincount(earlier)[origin] != sizes)


def _move_unsettled(network: Network, labels: Labels) -> int:
    return move_nodes(network, labels, unsettled_nodes(network, labels), INERTIA)
