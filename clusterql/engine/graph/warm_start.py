"""Carry communities over to a graph that has changed, moving as few nodes as will keep modularity up.

Every run, cold or warm, ends *settled*: the communities are connected, and no node and no community gains more than
`INERTIA` by moving. A start that is still settled is left as it is, unless a community clearly falls in two.
"""

import zlib

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.graph.local_moving import move_nodes, shuffled, unsettled_nodes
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
        reworked = (random.random(network.nodes) < share).take(labels) | (labels != start)
        # Nodes that have just arrived are refined apart from the others, for they may be a new community.
        order = shuffled(network.nodes, random)
        kinds = 2 * labels + (labels != start)
        pieces = refine(network, kinds, order[reworked.take(order)])
        whole = np.empty(network.nodes, np.int32)
        kept = np.flatnonzero(~reworked)
        whole[labels[kept]] = kept
        pieces[kept] = whole[labels[kept]]
        labels = move_pieces(network, labels, pieces, random, INERTIA)
        _move_unsettled(network, labels)
    return settle(network, labels)


def settle(network: Network, labels: Labels) -> Labels:
    """Split, merge and move until none of them changes anything. Each change raises modularity, so this ends."""
    while True:
        labels = components(network, labels)
        count = renumber(labels)
        merged = singletons(count)
        if move_nodes(aggregate(network, labels), merged, singletons(count), INERTIA):
            labels = merged.take(labels)
        elif not _move_unsettled(network, labels) and not bisect(network, labels):
            return labels
        _move_unsettled(network, labels)


def _move_unsettled(network: Network, labels: Labels) -> int:
    return move_nodes(network, labels, unsettled_nodes(network, labels), INERTIA)
