"""Split the communities that have come apart, which no move of a single node can do."""

from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.local_moving import TIE
from clusterql.engine.graph.network import Groups, Network, expected_links, look_ahead, shift_strength, singletons
from clusterql.engine.jit import lean_kernel, lean_step, unsigned

# Gains are measured against the ideal: what the community would gain if it were two equal halves with no edge between.
_CLEAR = 0.1  # a cut must gain this share of the ideal
_ROUGH = 0.01  # a cut is worth tidying if it loses no more than the ideal and this share of the community's strength
_TIDYING_SWEEPS = 4
_RANKS = 32


class _Growth(NamedTuple):
    """A set that grows through one community, whose nodes are numbered from 0."""

    sides: Ints  # 1 for a node in the set, else 0
    inside: Floats  # each node's weight to the community
    pull: Floats  # and to the set
    ranks: Ints  # `pull` as a share of `inside`, from 1 to _RANKS; 0 for no pull; above _RANKS in the set
    order: Ints  # the nodes as they were taken
    totals: Floats  # (2, 2) the strengths of each side
    tops: Ints  # for each rank, the top of a stack of nodes
    stacks: Ints  # (entries, 2) a node and the entry below it


def components(network: Network, labels: Labels) -> Labels:
    """The connected parts of the communities, each named for its first node. The rows must be sorted."""
    parents = singletons(network.nodes)
    for start, stop in runtime.blocks(network.nodes, 1 << 16):
        runtime.checkpoint("finding connected parts")
        _unite(network, labels, start, stop, parents)
    _flatten(parents)
    return parents


def bisect(network: Network, labels: Labels, suspects: Bools) -> Labels:
    """Cut in two each of the suspect communities that modularity clearly prefers so.

    The communities must be connected and numbered without gaps. A set grows from one node, always by the node that is
    most tied to it, and so tends to fill one side of a sparse cut before it crosses (Karypis and Kumar 1998).
    """
    groups = Groups.of(network, labels, np.flatnonzero(suspects.take(labels)).astype(np.int32))
    # A node's place among all members tells both whether it is in a community and its number there.
    places, leaving = np.full(network.nodes, -1, np.int32), np.zeros(network.nodes, np.bool_)
    places[groups.members] = singletons(len(groups.members))

    def search(run: tuple[int, int]) -> None:
        nodes, entries = (np.diff(ends[run[0] : run[1] + 1]).max() + 2 for ends in (groups.offsets, groups.entries))
        sides, ranks, order = np.empty((3, nodes), np.int32)
        inside, pull = np.empty((2, nodes))
        tops, stacks = np.empty(_RANKS + 1, np.uint32), np.empty((entries, 2), np.uint32)
        growth = _Growth(sides, inside, pull, ranks, order, np.empty((2, 2)), tops, stacks)
        part = Network.blank(entries, np.empty((nodes, 2)), network.penalty)
        _bisect_each(network, groups, places, *run, part, growth, leaving)

    runtime.parallel(search, groups.tasks())
    halves = labels.copy()
    halves[leaving] = len(suspects) + np.unique(labels[leaving], return_inverse=True)[1]
    return halves


@lean_kernel
def _unite(network: Network, labels: Labels, start: int, stop: int, parents: Labels) -> None:
    """Union-find, in which a parent is never greater than its child."""
    for node in range(start, stop):
        root = node
        for entry in range(unsigned(network.starts[node]), unsigned(network.stops[node])):
            other = network.neighbours[entry]
            if other > node:
                break
            if (labels[other] == labels[node]) & (parents[other] != root):
                while parents[other] != other:
                    parents[other] = parents[parents[other]]
                    other = parents[other]
                parents[max(root, other)] = min(root, other)
                root = min(root, other)
        parents[node] = root


@lean_kernel
def _flatten(parents: Labels) -> None:
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@lean_kernel
def _bisect_each(
    network: Network, groups: Groups, places: Ints, first: int, stop: int,
    part: Network, growth: _Growth, leaving: Bools,
) -> None:  # fmt: skip
    for community in range(first, stop):
        base, nodes = groups.offsets[community], groups.offsets[community + 1] - groups.offsets[community]
        if nodes < 2:
            continue
        _copy_community(network, groups.members, places, base, nodes, part, growth)
        ideal = network.penalty * growth.totals[0, 0] * growth.totals[0, 1] / 2
        worst = -ideal - _ROUGH * (growth.totals[0, 0] + growth.totals[0, 1])
        size, gain = _grow(part, nodes, growth, _CLEAR * ideal)
        if gain < worst:
            continue
        for index in range(size, nodes):
            _change_sides(part, growth.order[index], growth)
        if _tidy(part, nodes, growth, gain) > _CLEAR * ideal > 0:
            for node in range(nodes):
                leaving[groups.members[base + node]] = growth.sides[node]


@lean_step
def _copy_community(
    network: Network, members: Ints, places: Ints, base: int, nodes: int, part: Network, growth: _Growth
) -> None:
    """Make `part` the community alone, small enough for the cache, and empty the set."""
    totals, size = growth.totals, unsigned(0)
    totals[0, 0] = totals[0, 1] = totals[1, 0] = totals[1, 1] = 0
    for node in range(nodes):
        look_ahead(network, members, base + node)
        member, inside = members[base + node], 0.0
        part.starts[node] = size
        for entry in range(unsigned(network.starts[member]), unsigned(network.stops[member])):
            other = unsigned(places[np.uint32(network.neighbours[entry])] - base)
            part.neighbours[size], part.weights[size] = other, network.weights[entry]
            inside += network.weights[entry] * (other < unsigned(nodes))
            size += unsigned(other < unsigned(nodes))
        part.stops[node] = size
        part.strengths[node, 0], part.strengths[node, 1] = network.strengths[member, 0], network.strengths[member, 1]
        shift_strength(part, node, totals, unsigned(0), 1.0)
        growth.inside[node] = inside
        growth.pull[node] = growth.sides[node] = growth.ranks[node] = 0


@lean_step
def _grow(part: Network, nodes: int, growth: _Growth, least: float) -> tuple[int, float]:
    """Take every node. Of the cuts that could gain `least`, return the set's size at the sparsest, and its gain."""
    totals, tops, stacks = growth.totals, growth.tops, growth.stacks
    for level in range(_RANKS + 1):
        tops[level] = 0  # entry 0 is the bottom of every stack
    stacks[1, 0], stacks[1, 1], tops[0] = 0, 0, 1
    stacked, highest, size, cut = 2, 0, 0, 0.0
    best_size, best_gain, sparsest = 0, -np.inf, np.inf
    while size < nodes:
        while tops[highest] == 0:
            highest -= 1
        node, tops[highest] = np.int32(stacks[tops[highest], 0]), stacks[tops[highest], 1]
        if growth.sides[node]:
            continue
        growth.order[size], growth.ranks[node] = node, _RANKS + 1
        size += 1
        _change_sides(part, node, growth)
        cut += growth.inside[node] - 2 * growth.pull[node]
        expected = part.penalty * (totals[0, 0] * totals[1, 1] + totals[0, 1] * totals[1, 0])
        if expected > least and cut < sparsest * expected and size < nodes:
            best_size, best_gain, sparsest = size, expected - cut, cut / expected
        for entry in range(unsigned(part.starts[node]), unsigned(part.stops[node])):
            other = np.uint32(part.neighbours[entry])
            growth.pull[other] += part.weights[entry]
            rank = 1 + int((_RANKS - 1) * growth.pull[other] / growth.inside[other])
            rises, top = rank > growth.ranks[other], tops[unsigned(rank)]
            stacks[unsigned(stacked), 0], stacks[unsigned(stacked), 1] = other, top
            tops[unsigned(rank)] = top + rises * (stacked - top)
            growth.ranks[other] = max(rank, growth.ranks[other])
            stacked, highest = stacked + rises, max(highest, rank * rises)
    return best_size, best_gain


@lean_step
def _tidy(part: Network, nodes: int, growth: _Growth, total_gain: float) -> float:
    """Let nodes change sides where that gains, for as long as the cut may yet pay, and return what it gains then."""
    for _ in range(_TIDYING_SWEEPS):
        before = total_gain
        for node in range(nodes):
            side, gain = growth.sides[node], -growth.inside[node]
            for entry in range(unsigned(part.starts[node]), unsigned(part.stops[node])):
                gain += 2 * part.weights[entry] * (growth.sides[np.uint32(part.neighbours[entry])] ^ side)
            gain += expected_links(part, node, growth.totals, side) - expected_links(
                part, node, growth.totals, 1 - side
            )
            gain -= expected_links(part, node, part.strengths, node)
            if gain > TIE * growth.inside[node]:
                _change_sides(part, np.int32(node), growth)
                total_gain += gain
        if total_gain == before or total_gain + 2 * (total_gain - before) < 0:
            break
    return total_gain


@lean_step
def _change_sides(part: Network, node: Any, growth: _Growth) -> None:
    shift_strength(part, node, growth.totals, growth.sides[node], -1.0)
    growth.sides[node] ^= 1
    shift_strength(part, node, growth.totals, growth.sides[node], 1.0)
