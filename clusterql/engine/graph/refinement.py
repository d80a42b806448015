"""Leiden's refinement: cut each community into connected pieces, which the next level can move as wholes.

Traag, Waltman and van Eck (2019). A node joins the piece where it gains most, where the paper draws one at random from
those that are well connected; the randomness here lies in the order of the nodes.
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.edge_list import lean_kernel
from clusterql.engine.graph.local_moving import TIE
from clusterql.engine.graph.network import (
    Groups,
    Network,
    Tally,
    expected_links,
    gather_links,
    shift_strength,
    singletons,
)


def refine(network: Network, labels: Labels, order: Ints) -> Labels:
    """Each node's piece, named for one of its members. Nodes that are not in `order` join no other."""
    pieces, totals, alone = singletons(network.nodes), network.strengths.copy(), np.ones(network.nodes, np.bool_)
    groups = Groups.of(network, labels, order)

    def merge(run: tuple[int, int]) -> None:
        members = groups.members[groups.offsets[run[0]] : groups.offsets[run[1]]]
        _merge_lone_nodes(network, labels, members, pieces, totals, alone, Tally.of(network.nodes))

    runtime.parallel(merge, groups.tasks())
    return pieces


@lean_kernel
def _merge_lone_nodes(
    network: Network, labels: Labels, members: Ints, pieces: Labels, totals: Floats, alone: Bools, tally: Tally
) -> None:
    # Another thread may be changing the pieces of another community, but those are passed over whatever they are.
    for node in members:
        if not alone[node]:
            continue
        best, to_beat = node, 0.0
        tie = TIE * (network.strengths[node, 0] + network.strengths[node, 1])
        for index in range(gather_links(network, node, pieces, tally, np.int64(0))):
            piece = tally.touched[index]
            links = tally.links[piece]
            tally.links[piece] = 0
            if (links > to_beat) & (labels[piece] == labels[node]):
                gain = links - expected_links(network, node, totals, piece)
                if gain > to_beat:
                    best, to_beat = np.int32(piece), gain + tie
        if best != node:
            pieces[node], alone[best] = best, False
            shift_strength(network, node, totals, best, 1.0)
