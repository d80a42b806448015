"""SCAN: clusters of nodes that share most of their neighbours, with the hubs between them and the outliers.

Xu, Yuruk, Feng and Schweiger (2007), "SCAN: a structural clustering algorithm for networks".
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.edge_list import row_blocks, running_total
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.network import Network, singletons
from clusterql.engine.graph.splitting import components
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.errors import InputError

ROLES = ("core", "border", "hub", "outlier")
CORE, BORDER, HUB, OUTLIER = range(4)
MAX_LOOKUPS = 10**12  # some ten minutes; a clique of 12,000 nodes comes close
_LOOKUPS_PER_TASK = 1 << 22
_ROUNDING = 1 - 1e-14  # lets a similarity of exactly 3/10 reach eps = 0.3


@dataclass(frozen=True, eq=False)
class Scan:
    labels: Labels  # -1 for hubs and outliers
    roles: Ints  # positions in ROLES

    @property
    def role(self) -> tuple[Ints, tuple[str, ...]]:
        return self.roles, ROLES


def scan(graph: Graph, *, eps: float = 0.5, mu: int = 3, start: Labels | None = None) -> Scan:
    """Weights and self-loops play no part, except that an edge of weight zero is no edge.

    A border joins the cluster of its most similar core, and of equally similar ones the lowest-numbered. The result
    follows from the graph alone, so `start` is not used.
    """
    if not 0 <= eps <= 1:
        raise InputError(f"eps is {eps}, but it is a similarity. Give a number from 0 to 1.")
    if mu < 1:
        raise InputError(f"mu is {mu}, but it counts the node itself. Give at least 1.")
    offsets, nodes = graph.offsets, len(graph)
    similarity = _similarities(graph, float(eps) ** 2 * _ROUNDING)
    entries = np.flatnonzero(similarity > 0)
    bounds = np.searchsorted(entries, offsets)
    core = np.diff(bounds) + 1 >= mu
    similar = Network.of(graph, 1.0)._replace(
        starts=bounds[:-1], stops=bounds[1:], neighbours=graph.neighbours[entries]
    )
    first_core = components(similar, np.where(core, np.int32(-1), singletons(nodes)))
    numbers = np.cumsum(core & (first_core == singletons(nodes)), dtype=np.int32) - 1
    labels, roles = np.where(core, numbers[first_core], np.int32(-1)), np.where(core, CORE, OUTLIER)
    rows, runs = (offsets, graph.neighbours), row_blocks(offsets)
    runtime.parallel(lambda run: _attach_borders(*rows, *run, similarity, core, labels, roles), runs)
    runtime.parallel(lambda run: _find_hubs(*rows, *run, labels, roles), runs)
    return Scan(labels, roles)


def _similarities(graph: Graph, least: float) -> Floats:
    """The squared similarity of each edge that reaches `least`, and 0 for the others, laid out as `neighbours`."""
    rows = graph.offsets, graph.neighbours
    sizes = (np.diff(graph.offsets) + 1).astype(np.int32)  # of the closed neighbourhoods
    lookups = np.zeros(len(graph), np.int64)
    runtime.parallel(lambda run: _count_lookups(*rows, *run, sizes, least, lookups), row_blocks(graph.offsets))
    if lookups.sum() > MAX_LOOKUPS:
        raise InputError("This graph is too dense to compare all neighbourhoods. Drop weak edges, or use leiden.")
    similarity = np.zeros(len(graph.neighbours))
    runtime.parallel(
        lambda run: _compare(*rows, *run, sizes, least, np.zeros(len(graph), np.uint8), similarity),
        row_blocks(running_total(lookups), _LOOKUPS_PER_TASK),
    )
    return similarity


@lean_step
def _compares(sizes: Ints, node: int, other: int, least: float) -> bool:
    """An edge is left to its larger end, which reads only the smaller's row, so a hub costs no more than its edges.

    Ends of very unequal size cannot be similar, whatever they share.
    """
    own, theirs = sizes[node], sizes[other]
    return ((theirs < own) | ((theirs == own) & (other < node))) & (theirs >= least * own)


@lean_kernel
def _count_lookups(
    offsets: Ints, neighbours: Ints, first: int, stop: int, sizes: Ints, least: float, lookups: Ints
) -> None:
    for node in range(first, stop):
        total = np.int64(sizes[node])
        for entry in range(offsets[node], offsets[node + 1]):
            total += sizes[neighbours[entry]] * _compares(sizes, node, neighbours[entry], least)
        lookups[node] = total


@lean_kernel
def _compare(
    offsets: Ints, neighbours: Ints, first: int, stop: int, sizes: Ints, least: float, marks: Ints, similarity: Floats
) -> None:
    for node in range(first, stop):
        for entry in range(offsets[node], offsets[node + 1]):
            marks[neighbours[entry]] = 1
        for entry in range(offsets[node], offsets[node + 1]):
            other = neighbours[entry]
            if _compares(sizes, node, other, least):
                shared = 2  # the two ends
                for theirs in range(unsigned(offsets[other]), unsigned(offsets[other + 1])):
                    shared += marks[np.uint32(neighbours[theirs])]
                squared = shared * shared / (np.int64(sizes[node]) * sizes[other])
                if squared >= least:
                    back = offsets[other]
                    while neighbours[back] != node:
                        back += 1
                    similarity[entry] = similarity[back] = squared
        for entry in range(offsets[node], offsets[node + 1]):
            marks[neighbours[entry]] = 0


@lean_kernel
def _attach_borders(
    offsets: Ints, neighbours: Ints, first: int, stop: int, similarity: Floats, core: Bools, labels: Labels, roles: Ints
) -> None:
    for node in range(first, stop):
        if core[node]:
            continue
        closest = 0.0
        for entry in range(offsets[node], offsets[node + 1]):
            if similarity[entry] > closest and core[neighbours[entry]]:
                closest, labels[node], roles[node] = similarity[entry], labels[neighbours[entry]], BORDER


@lean_kernel
def _find_hubs(offsets: Ints, neighbours: Ints, first: int, stop: int, labels: Labels, roles: Ints) -> None:
    for node in range(first, stop):
        if labels[node] >= 0:
            continue
        seen = -1
        for entry in range(offsets[node], offsets[node + 1]):
            cluster = labels[neighbours[entry]]
            if cluster >= 0:
                if seen >= 0 and cluster != seen:
                    roles[node] = HUB
                    break
                seen = cluster
