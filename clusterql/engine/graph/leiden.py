"""Leiden: Louvain that aggregates connected pieces of the communities, so that a piece can still change sides.

Traag, Waltman and van Eck (2019), "From Louvain to Leiden: guaranteeing well-connected communities".
"""

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.graph.communities import Communities, find_communities
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.local_moving import move_nodes, unsettled_nodes
from clusterql.engine.graph.multilevel import move_pieces
from clusterql.engine.graph.network import Network, renumber, singletons
from clusterql.engine.graph.refinement import refine

_REWORKED_BY_WARM_START = 0.3
_ITERATIONS = 3


def leiden(graph: Graph, *, resolution: float = 1.0, seed: int = 0, start: Labels | None = None) -> Communities:
    """Connected communities of high modularity. A higher `resolution` gives smaller ones."""
    return find_communities(graph, _search, resolution, seed, start, _REWORKED_BY_WARM_START)


def _search(network: Network, random: np.random.Generator) -> Labels:
    labels = singletons(network.nodes)
    move_nodes(network, labels, network.sections.shuffled(random))
    renumber(labels)
    for _ in range(_ITERATIONS):
        before = labels
        pieces = refine(network, labels, network.sections.shuffled(random))
        labels = move_pieces(network, labels, pieces, random)
        move_nodes(network, labels, unsettled_nodes(network, labels))
        renumber(labels)
        network = network._replace(sections=network.sections.changed(labels, before))
        if not network.sections.active.any():
            break
    return labels
