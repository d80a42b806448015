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
from clusterql.engine.graph.sections import SMALL, Sections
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
    _graph: Graph = field(repr=False)
    _resolution: float

    @property
    def modularity(self) -> float:
        return float(modularity(self._graph, self.labels, self._resolution)[0])

    @cached_property
    def levels(self) -> list[Labels]:
        """Nested partitions of the nodes, finest first, ending with `labels`.

        Nodes still move after the search has built its levels, so those do not nest. These are the levels that Louvain
        builds from the edges inside the final communities.
        """
        network = _network(self._graph, self._resolution)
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
    network, seed = _network(graph, float(resolution)), int(seed) % 2**64
    if start is not None:
        labels = _numbered_like(update(network, as_partition(start, len(graph)), rework, seed), start)
        return Communities(labels, graph, resolution)
    sections, entries = network.sections, np.diff(graph.offsets[graph.sections])
    restarts = np.minimum(_RESTART_BUDGET // (entries + 1), np.diff(graph.sections) // 8).clip(1, _MOST_RESTARTS)
    random = np.random.default_rng(seed)
    best, highest = search(network, sections.stage(random)), None
    for restart in range(1, restarts.max()):
        highest = modularity(graph, best, resolution) if highest is None else highest
        again = network._replace(sections=sections._replace(active=restarts > restart))
        labels = search(again, sections.stage(random))
        found = modularity(graph, labels, resolution)
        better = again.sections.active & (found > highest + 1e-9)
        best, highest = np.where(sections.by_node(better), labels, best), np.where(better, found, highest)
    return Communities(settle(network, best), graph, resolution)


def _network(graph: Graph, resolution: float) -> Network:
    """Small graphs are scaled to a total weight of 1 each, so that one penalty serves them all."""
    network = Network.of(graph, resolution)
    if max(np.diff(graph.sections).max(), np.diff(graph.offsets[graph.sections]).max()) > SMALL:
        return network
    sections = Sections(graph.sections, np.ones(len(graph.sections) - 1, np.bool_), True)
    totals = graph.section_sums(graph.strengths[:, 0])
    totals = sections.by_node(np.where(totals > 0, totals, 1.0))
    weights = (graph.weights / totals.repeat(np.diff(graph.offsets))).astype(np.float32)
    return network._replace(
        weights=weights, strengths=graph.strengths / totals[:, None], penalty=resolution, sections=sections
    )


def _numbered_like(labels: Labels, start: Labels) -> Labels:
    """`start` itself if it is the same partition, so that no label changes."""
    given = as_partition(start, len(start))
    canonical = given.copy()
    renumber(canonical)
    return given if np.array_equal(canonical, labels) else labels
