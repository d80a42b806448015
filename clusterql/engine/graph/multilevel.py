"""The two ways up through the levels: Louvain's, which merges communities, and Leiden's, which merges their pieces."""

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.graph.local_moving import TIE, move_nodes
from clusterql.engine.graph.network import Network, aggregate, renumber, singletons
from clusterql.engine.graph.refinement import refine

# Where communities are faint, single nodes go on moving for many sweeps while a few communities swallow the rest.
# Climbing a level before that is faster, and gives higher modularity.
_SWEEPS = 3


class _Ladder:
    """The level that the search has reached, and which of its nodes holds each node of the first level."""

    def __init__(self, network: Network, random: np.random.Generator) -> None:
        self.first = self.network = network
        self.places = singletons(network.nodes)
        self._random = network.sections.stage(random)

    def shuffled(self) -> Ints:
        return self.network.sections.shuffled(self._random)

    def climb(self, labels: Labels) -> bool:
        """Renumber the communities and make them the nodes, unless that would merge nothing."""
        if (communities := renumber(labels)) == self.network.nodes:
            return False
        self.places = labels.take(self.places)
        sections = self.network.sections.merged(labels, communities)
        if not sections.small and 2 * self.network.entries > self.first.entries:
            # Going back to the first level is little more work, and two large levels are never in memory at once.
            self.network, labels = self.first, self.places
        self.network = aggregate(self.network, labels)._replace(sections=sections)
        return True


def merge_communities(network: Network, random: np.random.Generator) -> list[Labels]:
    """Move and aggregate from single nodes until nothing merges. Return each level's labels for the first's nodes."""
    ladder = _Ladder(network, random)
    levels: list[Labels] = []
    while True:
        labels = singletons(ladder.network.nodes)
        move_nodes(ladder.network, labels, ladder.shuffled(), sweeps=_SWEEPS)
        if not ladder.climb(labels):
            return levels or [ladder.places]
        levels.append(ladder.places)


def move_pieces(
    network: Network, labels: Labels, pieces: Labels, random: np.random.Generator, inertia: float = TIE
) -> Labels:
    """Aggregate the pieces of the communities, move them, and refine again, until each community is one node."""
    ladder = _Ladder(network, random)
    while ladder.climb(pieces):
        renumber(labels)
        coarse = np.empty(ladder.network.nodes, np.int32)
        coarse[pieces] = labels
        labels, order = coarse, ladder.shuffled()
        move_nodes(ladder.network, labels, order, inertia)
        pieces = refine(ladder.network, labels, order)
    return labels.take(ladder.places)
