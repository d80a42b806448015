"""Louvain: move nodes between communities while modularity rises, make each community one node, and repeat.

Blondel, Guillaume, Lambiotte and Lefebvre (2008), "Fast unfolding of communities in large networks". At the end the
single nodes move once more, as in Rotta and Noack (2011).
"""

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.engine.graph.communities import Communities, find_communities
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.local_moving import move_nodes, unsettled_nodes
from clusterql.engine.graph.multilevel import merge_communities
from clusterql.engine.graph.network import Network

_REWORKED_BY_WARM_START = 0.1


def louvain(graph: Graph, *, resolution: float = 1.0, seed: int = 0, start: Labels | None = None) -> Communities:
    """Communities of high modularity. A higher `resolution` gives smaller ones."""
    return find_communities(graph, _search, resolution, seed, start, _REWORKED_BY_WARM_START)


def _search(network: Network, random: np.random.Generator) -> Labels:
    labels = merge_communities(network, random)[-1]
    move_nodes(network, labels, unsettled_nodes(network, labels))
    return labels
