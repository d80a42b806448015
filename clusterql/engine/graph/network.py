"""One level of a multilevel search for modularity, and aggregation, which builds the next level from it."""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.graph.edge_list import row_blocks, running_total
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.sections import Sections
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import prefetch

_FEWEST_PER_TASK = 1 << 18
_MOST_PER_TASK = 1 << 23


class Network(NamedTuple):
    """Symmetric rows without self-loops. There may be gaps between rows, so that threads can write them in place."""

    starts: Ints
    stops: Ints
    neighbours: Ints
    weights: Floats
    strengths: Floats  # (nodes, 2), as in Graph
    penalty: float  # the resolution over the total weight
    sections: Sections

    @classmethod
    def of(cls, graph: Graph, resolution: float) -> "Network":
        total = float(graph.strengths[:, 0].sum()) or 1.0
        rows = graph.offsets[:-1], graph.offsets[1:], graph.neighbours, graph.weights
        return cls(*rows, graph.strengths, resolution / total, Sections.whole(len(graph)))

    @classmethod
    def blank(cls, entries: int, strengths: Floats, penalty: float) -> "Network":
        """A network whose rows are yet to be written."""
        starts, stops = np.empty((2, len(strengths)), np.int64)
        rows = starts, stops, np.empty(entries, np.int32), np.empty(entries, np.float32)
        return cls(*rows, strengths, penalty, Sections.whole(len(strengths)))

    @property
    def nodes(self) -> int:
        return len(self.starts)

    @property
    def entries(self) -> int:
        return int((self.stops - self.starts).sum())


class Tally(NamedTuple):
    """Scratch space for the weight between one node and each community. `links` is all zero between uses."""

    links: Floats
    touched: Ints

    @classmethod
    def of(cls, communities: int) -> "Tally":
        return cls(np.zeros(communities), np.empty(communities + 1, np.uint32))


class Groups(NamedTuple):
    """The nodes of community c are `members[offsets[c]:offsets[c + 1]]`."""

    members: Ints
    offsets: Ints
    entries: Ints  # as `offsets`, but counting the members' neighbours

    @classmethod
    def of(cls, network: Network, labels: Labels, order: Ints | None = None) -> "Groups":
        """Within a community the members keep `order`, which may leave nodes out."""
        order = singletons(network.nodes) if order is None else order
        size = int(labels.max()) + 3
        members, offsets, entries = (
            np.empty(len(order), np.int32),
            np.zeros(size, np.int64),
            np.zeros(size - 1, np.int64),
        )
        _group(network, labels, order, members, offsets, entries)
        return cls(members, offsets[:-1], entries)

    def tasks(self) -> list[tuple[int, int]]:
        """Runs of communities. They are few, because each needs scratch space of its own."""
        return row_blocks(self.entries, min(max(int(self.entries[-1]) // 4 + 1, _FEWEST_PER_TASK), _MOST_PER_TASK))


def singletons(nodes: int) -> Labels:
    return np.arange(nodes, dtype=np.int32)


def renumber(labels: Labels) -> int:
    """Number the communities in place, from 0 in order of first appearance, and count them."""
    return _renumber(labels, np.full(len(labels), -1, np.int32))


def community_strengths(network: Network, labels: Labels, communities: int) -> Floats:
    totals = np.zeros((communities, 2))
    _add_strengths(network.strengths, labels, totals)
    return totals


def aggregate(network: Network, labels: Labels) -> Network:
    """The network whose nodes are the communities, which must be numbered without gaps."""
    groups = Groups.of(network, labels)
    count = len(groups.offsets) - 1
    # Room for the worst case costs nothing, as pages that are never written are never resident.
    room = running_total(np.minimum(np.diff(groups.entries), count))
    coarse = Network.blank(room[-1], community_strengths(network, labels, count), network.penalty)
    runtime.parallel(
        lambda run: _aggregate(network, labels, groups, *run, room[run[0]], Tally.of(count), coarse), groups.tasks()
    )
    return coarse


@lean_step
def look_ahead(network: Network, order: Ints, position: int) -> None:
    """Start to load the rows of the nodes soon after `position`. Out of sequence, each is a wait for memory."""
    if position + 12 < len(order):
        later = order[position + 12]
        prefetch(network.starts, later)
        prefetch(network.stops, later)
        prefetch(network.strengths, 2 * later)
        soon = order[position + 6]
        first, last = network.starts[soon], network.stops[soon] - 1
        for entry in (first, (first + last) >> 1, last):
            prefetch(network.neighbours, entry)
            prefetch(network.weights, entry)


@lean_step
def gather_links(network: Network, node: int, labels: Labels, tally: Tally, found: int) -> int:
    """Add the node's edges to a tally that holds `found` communities, and return how many it holds then."""
    for entry in range(unsigned(network.starts[node]), unsigned(network.stops[node])):
        # Always writing, and counting only what is new, spares a branch that is a coin toss.
        community = np.uint32(labels[np.uint32(network.neighbours[entry])])
        before = tally.links[community]
        tally.touched[found] = community
        found += unsigned(before == 0)
        tally.links[community] = before + network.weights[entry]
    return found


@lean_step
def expected_links(network: Network, node: int, totals: Floats, community: int) -> float:
    """The weight that chance would put between a node and a community, times the resolution."""
    leaving, entering = network.strengths[node, 0], network.strengths[node, 1]
    return network.penalty * (leaving * totals[community, 1] + entering * totals[community, 0])


@lean_step
def shift_strength(network: Network, node: int, totals: Floats, community: int, sign: float) -> None:
    totals[community, 0] += sign * network.strengths[node, 0]
    totals[community, 1] += sign * network.strengths[node, 1]


@lean_kernel
def _aggregate(
    network: Network, labels: Labels, groups: Groups, first: int, stop: int, size: int, tally: Tally, coarse: Network
) -> None:
    for community in range(first, stop):
        found = unsigned(0)
        for member in range(groups.offsets[community], groups.offsets[community + 1]):
            look_ahead(network, groups.members, member)
            found = gather_links(network, groups.members[member], labels, tally, found)
        coarse.starts[community] = size
        for index in range(found):
            other = tally.touched[index]
            if other != community:
                coarse.neighbours[size], coarse.weights[size] = other, tally.links[other]
                size += 1
            tally.links[other] = 0
        coarse.stops[community] = size


@lean_kernel
def _group(network: Network, labels: Labels, order: Ints, members: Ints, offsets: Ints, entries: Ints) -> None:
    for node in order:
        offsets[labels[node] + 2] += 1
        entries[labels[node] + 1] += network.stops[node] - network.starts[node]
    for community in range(1, len(entries)):
        offsets[community + 1] += offsets[community]
        entries[community] += entries[community - 1]
    for node in order:
        members[offsets[labels[node] + 1]] = node
        offsets[labels[node] + 1] += 1


@lean_kernel
def _renumber(labels: Labels, numbers: Labels) -> int:
    count = 0
    for node in range(len(labels)):
        if numbers[labels[node]] < 0:
            numbers[labels[node]] = count
            count += 1
        labels[node] = numbers[labels[node]]
    return count


@lean_kernel
def _add_strengths(strengths: Floats, labels: Labels, totals: Floats) -> None:
    for node in range(len(labels)):
        totals[labels[node], 0] += strengths[node, 0]
        totals[labels[node], 1] += strengths[node, 1]
