"""What Louvain and Leiden share around their search: the checks, the restarts, the warm start and the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Labels
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.multilevel import merge_communities
from clusterql.engine.graph.network import Network, renumber
from clusterql.engine.graph.warm_start import settle, update
from clusterql.engine.metrics.modularity import as_partition, modularity
from clusterql.errors import InputError

Search = Callable[[Network, np.random.Generator], Labels]

# A small graph is searched several times, as often as fits this many neighbours, and the best result is kept.
_RESTART_BUDGET = 200_000
_MOST_RESTARTS = 4


@dataclass(frozen=True, eq=False)
class Communities:
    labels: Labels
    modularity: float
    _network: Network = field(repr=False)

    @cached_property
    def levels(self) -> list[Labels]:
        """Nested partitions of the nodes, finest first, ending with `labels`.

        Nodes still move after the search has built its levels, so those do not nest. These are the levels that Louvain
        builds from the edges inside the final communities.
        """
        network = self._network
        inside = self.labels.repeat(network.stops - network.starts) == self.labels[network.neighbours]
        runtime.checkpoint("building the hierarchy")
        kept = np.flatnonzero(inside)
        within = network._replace(
            starts=np.searchsorted(kept, network.starts),
            stops=np.searchsorted(kept, network.stops),
            neighbours=network.neighbours[kept],
            weights=network.weights[kept],
        )
        finer = merge_communities(within, np.random.default_rng(0))
        return [*(level for level in finer if level.max() > self.labels.max()), self.labels]


def find_communities(
    graph: Graph, search: Search, resolution: float, seed: int, start: Labels | None, rework: float
) -> Communities:
    """Run `search`, or, given a start, update that while reworking the share `rework` of its communities."""
    if not 0 <= resolution < math.inf:
        raise InputError(
            f"resolution is {resolution}, but it must be a finite number, 0 or more. The usual value is 1."
        )
    network, seed = Network.of(graph, float(resolution)), int(seed) % 2**64
    if start is not None:
        labels = update(network, as_partition(start, len(graph)), rework, seed)
        labels = _numbered_like(labels, start)
    else:
        random = np.random.default_rng(seed)
        restarts = min(_RESTART_BUDGET // (len(graph.neighbours) + 1), _MOST_RESTARTS, len(graph) // 8)
        found = [search(network, random) for _ in range(max(restarts, 1))]
        best = (
            max(found, key=lambda labels: round(modularity(graph, labels, resolution), 9)) if restarts > 1 else found[0]
        )
        labels = settle(network, best)
    return Communities(labels, modularity(graph, labels, resolution), network)


def _numbered_like(labels: Labels, start: Labels) -> Labels:
    """`start` itself if it is the same partition, so that no label changes."""
    given = as_partition(start, len(start))
    canonical = given.copy()
    renumber(canonical)
    return given if np.array_equal(canonical, labels) else labels
