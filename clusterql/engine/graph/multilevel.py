"""The two ways up through the levels: Louvain's, which merges communities, and Leiden's, which merges their pieces."""

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.graph.local_moving import TIE, move_nodes, shuffled
from clusterql.engine.graph.network import Network, aggregate, renumber, singletons
from clusterql.engine.graph.refinement import refine


def merge_communities(network: Network, random: np.random.Generator) -> list[Labels]:
    """Move and aggregate from single nodes until nothing merges. Return each level's labels for the first's nodes."""
    levels = [singletons(network.nodes)]
    while True:
        labels = singletons(network.nodes)
        move_nodes(network, labels, shuffled(network.nodes, random))
        if renumber(labels) == network.nodes:
            return levels[1:] or levels
        levels.append(labels.take(levels[-1]))
        network = aggregate(network, labels)


def move_pieces(
    network: Network, labels: Labels, pieces: Labels, random: np.random.Generator, inertia: float = TIE
) -> Labels:
    """Aggregate the pieces of the communities, move them, and refine again, until each community is one node."""
    places = singletons(network.nodes)
    while (count := renumber(pieces)) < network.nodes:
        network, places = aggregate(network, pieces), pieces.take(places)
        renumber(labels)
        coarse = np.empty(count, np.int32)
        coarse[pieces] = labels
        labels, order = coarse, shuffled(count, random)
        move_nodes(network, labels, order, inertia)
        pieces = refine(network, labels, order)
    return labels.take(places)
