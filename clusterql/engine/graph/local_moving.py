"""Move single nodes to the community where they add most to modularity, until none wants to move.

This is the fast local moving of Traag, Waltman and van Eck (2019): a queue holds the nodes whose neighbours have moved.
"""

import math
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.network import (
    Network,
    Tally,
    community_strengths,
    expected_links,
    gather_links,
    look_ahead,
    shift_strength,
)
from clusterql.engine.jit import lean_kernel, lean_step, unsigned

# Gains closer than this share of a node's strength are a tie, or rounding could move it to and fro for ever.
TIE = 1e-6
# On a path of slowly rising weights the borders creep for thousands of sweeps and gain next to nothing. So after every
# few sweeps' worth of work a move must gain ten times as much, up to a limit.
_PATIENCE = 8
_MOST_INERTIA = 0.01
_WORK_PER_NODE = 8  # work is counted in neighbours read
_WORK_PER_CALL = 1 << 22
_HEAD, _WAITING, _VACANCIES, _MOVES = range(4)


class _Search(NamedTuple):
    labels: Labels
    totals: Floats  # (nodes, 2) each community's strengths
    sizes: Ints
    vacant: Ints  # a stack of the labels not in use
    queue: Ints  # a ring
    queued: Bools
    counters: Ints


def move_nodes(network: Network, labels: Labels, order: Ints, inertia: float = TIE, sweeps: float = math.inf) -> int:
    """Improve `labels` in place, beginning with the nodes in `order`, and count the moves.

    A node moves only for a gain of more than `inertia` times its strength. The search ends early once it has done the
    work of `sweeps` passes over the network. Small graphs need no such limits, which their sections would share.
    """
    nodes = network.nodes
    if not len(order):
        return 0
    sizes = np.bincount(labels, minlength=nodes)
    unused = np.flatnonzero(sizes == 0)
    vacant, queue, queued = np.empty(nodes, np.int32), np.zeros(nodes, np.int32), np.zeros(nodes, np.bool_)
    vacant[: len(unused)], queue[: len(order)], queued[order] = unused, order, True
    counters = np.array([0, len(order), len(unused), 0], np.int64)
    search = _Search(labels, community_strengths(network, labels, nodes), sizes, vacant, queue, queued, counters)
    tally = Tally.of(nodes)
    sweep = math.inf if network.sections.small else network.entries + _WORK_PER_NODE * nodes
    patience, work, left = _PATIENCE * sweep, 0, sweeps * sweep
    while counters[_WAITING] and left > 0:
        runtime.checkpoint("moving nodes")
        done = _work_off_queue(network, search, tally, inertia, int(min(patience, _WORK_PER_CALL, left + 1)))
        work, left = work + done, left - done
        if work >= patience:
            work, inertia = 0, max(inertia, min(10 * inertia, _MOST_INERTIA))
    return int(counters[_MOVES])


def unsettled_nodes(network: Network, labels: Labels) -> Ints:
    """The active nodes that might gain by moving. The rest are tied to their community by more than all else."""
    totals = community_strengths(network, labels, int(labels.max()) + 1)
    doubtful = np.empty(network.nodes, np.bool_)
    runtime.parallel(
        lambda rows: _doubt(network, labels, totals, *rows, doubtful), runtime.blocks(network.nodes, 1 << 15)
    )
    return network.sections.among_active(np.flatnonzero(doubtful).astype(np.int32))


@lean_kernel
def _doubt(network: Network, labels: Labels, totals: Floats, start: int, stop: int, doubtful: Bools) -> None:
    for node in range(start, stop):
        home, lead = labels[node], 0.0
        for entry in range(unsigned(network.starts[node]), unsigned(network.stops[node])):
            lead += network.weights[entry] * (2 * (labels[np.uint32(network.neighbours[entry])] == home) - 1)
        doubtful[node] = lead < expected_links(network, node, totals, home)


@lean_kernel
def _work_off_queue(network: Network, search: _Search, tally: Tally, inertia: float, budget: int) -> int:
    labels, queue, queued, counters = search.labels, search.queue, search.queued, search.counters
    nodes, head, waiting, work = len(labels), counters[_HEAD], counters[_WAITING], 0
    while waiting and work < budget:
        look_ahead(network, queue, head)
        node = queue[head]
        head = head + 1 if head + 1 < nodes else 0
        waiting -= 1
        queued[node] = False
        work += _WORK_PER_NODE + network.stops[node] - network.starts[node]
        best = _best_community(network, node, search, tally, inertia)
        if best == labels[node]:
            continue
        _move(network, node, best, search)
        for entry in range(unsigned(network.starts[node]), unsigned(network.stops[node])):
            other = np.uint32(network.neighbours[entry])
            # The moved node is out of the ring, so there is a free place to write to whether or not `other` is due.
            due = (labels[other] != best) & (not queued[other])
            queue[unsigned(head + waiting if head + waiting < nodes else head + waiting - nodes)] = other
            queued[other] |= due
            waiting += due
    counters[_HEAD], counters[_WAITING] = head, waiting
    return work


@lean_step
def _best_community(network: Network, node: int, search: _Search, tally: Tally, inertia: float) -> int:
    home = best = search.labels[node]
    found = gather_links(network, node, search.labels, tally, unsigned(0))
    strength = network.strengths[node, 0] + network.strengths[node, 1]
    with_itself = expected_links(network, node, network.strengths, node)
    to_beat = tally.links[home] - expected_links(network, node, search.totals, home) + with_itself + inertia * strength
    tally.links[home] = 0
    if to_beat < 0 and search.sizes[home] > 1:
        best, to_beat = search.vacant[search.counters[_VACANCIES] - 1], 0.0
    for index in range(found):
        community = tally.touched[index]
        links = tally.links[community]
        tally.links[community] = 0
        if links > to_beat:  # else there is no need to fetch the community's strengths
            gain = links - expected_links(network, node, search.totals, community)
            if gain > to_beat and community != home:
                best, to_beat = np.int32(community), gain + TIE * strength
    return best


@lean_step
def _move(network: Network, node: int, community: int, search: _Search) -> None:
    home, counters = search.labels[node], search.counters
    if search.sizes[community] == 0:
        counters[_VACANCIES] -= 1
    search.labels[node] = community
    search.sizes[community] += 1
    search.sizes[home] -= 1
    shift_strength(network, node, search.totals, community, 1.0)
    shift_strength(network, node, search.totals, home, -1.0)
    if search.sizes[home] == 0:
        search.totals[home, 0] = search.totals[home, 1] = 0
        search.vacant[counters[_VACANCIES]] = home
        counters[_VACANCIES] += 1
    counters[_MOVES] += 1
