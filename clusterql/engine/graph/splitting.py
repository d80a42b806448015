"""Split the communities that have come apart, which no move of a single node can do."""

from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.edge_list import lean_kernel
from clusterql.engine.graph.network import Groups, Network, expected_links, shift_strength

# A cut is clear if it gains this share of what the community would gain by falling into two unconnected halves.
_CLEAR = 0.1
# A cut is worth tidying if it loses no more than that gain and this share of the community's strength.
_ROUGH = 0.01
_TIDYING_SWEEPS = 4
_RANKS = 32


class _Growth(NamedTuple):
    """A set that grows through one community. Tasks share the arrays over nodes, each writing to its own members."""

    taken: Bools
    inside: Floats  # each node's weight to its own community
    pull: Floats  # each node's weight to the set
    rank: Ints  # its pull as a share of `inside`, from 1 to _RANKS; 0 if it has none
    totals: Floats  # (2, 2) the strengths of the rest and of the set
    tops: Ints  # for each rank, the top of a stack of nodes
    stacks: Ints  # (entries, 2) a node and the entry below it


def components(network: Network, labels: Labels) -> Labels:
    """The connected parts of the communities, each named for its first node."""
    parts = np.full(network.nodes, -1, np.int32)
    groups = Groups.of(network, labels)

    def search(run: tuple[int, int]) -> None:
        _flood(network, labels, groups, *run, parts, np.empty(network.nodes + 1, np.int32))

    runtime.parallel(search, groups.tasks())
    return parts


def bisect(network: Network, labels: Labels) -> bool:
    """Cut in two, in place, each community that modularity clearly prefers so, and say whether there was one.

    The communities must be connected and numbered without gaps. A set grows from one node, always by the node that is
    most tied to it, and so tends to fill one side of a sparse cut before it crosses (Karypis and Kumar 1998).
    """
    nodes, groups = network.nodes, Groups.of(network, labels)
    shared = np.zeros(nodes, np.bool_), np.zeros(nodes), np.zeros(nodes), np.zeros(nodes, np.int8)
    split = np.zeros(len(groups.offsets) - 1, np.bool_)

    def search(run: tuple[int, int]) -> None:
        most = int(np.diff(groups.entries[run[0] : run[1] + 1]).max()) + 2
        growth = _Growth(*shared, np.empty((2, 2)), np.empty(_RANKS + 1, np.int64), np.empty((most, 2), np.int64))
        _bisect_each(network, labels, groups, *run, growth, np.empty(nodes, np.int32), split)

    runtime.parallel(search, groups.tasks())
    if not split.any():
        return False
    leaving = split[labels] & shared[0]
    labels[leaving] = (len(split) - 1 + np.cumsum(split))[labels[leaving]]
    return True


@lean_kernel
def _flood(network: Network, labels: Labels, groups: Groups, first: int, stop: int, parts: Labels, queue: Ints) -> None:
    for community in range(first, stop):
        unreached = groups.offsets[community + 1] - groups.offsets[community]
        for member in range(groups.offsets[community], groups.offsets[community + 1]):
            root = groups.members[member]
            if parts[root] >= 0:
                continue
            queue[0] = parts[root] = root
            head, size = 0, 1
            while head < size < unreached:
                node = queue[head]
                head += 1
                for entry in range(np.uint64(network.starts[node]), np.uint64(network.stops[node])):
                    other = np.uint32(network.neighbours[entry])
                    if (labels[other] == community) & (parts[other] < 0):
                        parts[other], queue[size] = root, other
                        size += 1
            unreached -= size


@lean_kernel
def _bisect_each(
    network: Network, labels: Labels, groups: Groups, first: int, stop: int, growth: _Growth, order: Ints, split: Bools
) -> None:
    totals = growth.totals
    for community in range(first, stop):
        members = groups.members[groups.offsets[community] : groups.offsets[community + 1]]
        totals[0, 0] = totals[0, 1] = totals[1, 0] = totals[1, 1] = 0
        for node in members:
            shift_strength(network, node, totals, 0, 1.0)
            growth.inside[node] = _weigh_row(network, labels, node, growth.taken, False)
        ideal, strength = network.penalty * totals[0, 0] * totals[0, 1] / 2, totals[0, 0] + totals[0, 1]
        size, gain = _grow(network, labels, members, growth, order)
        if gain < -ideal - _ROUGH * strength:
            continue
        for index in range(size, len(members)):
            _change_sides(network, order[index], growth)
        gain += _tidy(network, labels, members, growth)
        split[community] = gain > _CLEAR * ideal > 0


@lean_kernel
def _grow(network: Network, labels: Labels, members: Ints, growth: _Growth, order: Ints) -> tuple[int, float]:
    """Take every member, noting their order. Return the set's size where the cut was sparsest, and that cut's gain."""
    totals, tops, stacks = growth.totals, growth.tops, growth.stacks
    for rank in range(_RANKS + 1):
        tops[rank] = -1
    stacks[0, 0], stacks[0, 1], tops[0] = members[0], -1, 0
    stacked, highest, size, cut = 1, 0, 0, 0.0
    best_size, best_gain, sparsest = 0, -np.inf, np.inf
    least = _CLEAR * network.penalty * totals[0, 0] * totals[0, 1] / 2
    while size < len(members):
        while tops[highest] < 0:
            highest -= 1
        node, tops[highest] = stacks[tops[highest], 0], stacks[tops[highest], 1]
        if growth.taken[node]:
            continue
        order[size] = node
        size += 1
        _change_sides(network, node, growth)
        cut += growth.inside[node] - 2 * growth.pull[node]
        expected = network.penalty * (totals[0, 0] * totals[1, 1] + totals[0, 1] * totals[1, 0])
        if expected > least and cut < sparsest * expected and size < len(members):
            best_size, best_gain, sparsest = size, expected - cut, cut / expected
        for entry in range(np.uint64(network.starts[node]), np.uint64(network.stops[node])):
            other = np.uint32(network.neighbours[entry])
            if (labels[other] == labels[node]) & (not growth.taken[other]):
                growth.pull[other] += network.weights[entry]
                rank = 1 + int((_RANKS - 1) * growth.pull[other] / growth.inside[other])
                if rank > growth.rank[other]:
                    stacks[stacked, 0], stacks[stacked, 1] = other, tops[rank]
                    growth.rank[other], tops[rank] = rank, stacked
                    stacked, highest = stacked + 1, max(highest, rank)
    return best_size, best_gain


@lean_kernel
def _tidy(network: Network, labels: Labels, members: Ints, growth: _Growth) -> float:
    """Let the members change sides where that gains, and return the gain."""
    gained = 0.0
    for _ in range(_TIDYING_SWEEPS):
        before = gained
        for node in members:
            side = np.int64(growth.taken[node])
            gain = 2 * _weigh_row(network, labels, node, growth.taken, not growth.taken[node]) - growth.inside[node]
            gain += expected_links(network, node, growth.totals, side) - expected_links(
                network, node, growth.totals, 1 - side
            )
            gain -= expected_links(network, node, network.strengths, node)
            if gain > 0.01 * growth.inside[node]:
                _change_sides(network, node, growth)
                gained += gain
        if gained == before:
            break
    return gained


@lean_kernel
def _weigh_row(network: Network, labels: Labels, node: int, sides: Bools, side: bool) -> float:
    """The weight between a node and one side of its community."""
    weight = 0.0
    for entry in range(np.uint64(network.starts[node]), np.uint64(network.stops[node])):
        other = np.uint32(network.neighbours[entry])
        weight += network.weights[entry] * ((labels[other] == labels[node]) & (sides[other] == side))
    return weight


@lean_kernel
def _change_sides(network: Network, node: int, growth: _Growth) -> None:
    side = np.int64(growth.taken[node])
    shift_strength(network, node, growth.totals, side, -1.0)
    shift_strength(network, node, growth.totals, 1 - side, 1.0)
    growth.taken[node] = not growth.taken[node]
