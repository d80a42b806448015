"""Leiden's refinement: cut each community into connected pieces, which the next level can move as wholes.

Traag, Waltman and van Eck (2019). A node joins the piece where it gains most, where the paper draws one at random from
those that are well connected; the randomness here lies in the order of the nodes.
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.graph.local_moving import TIE
from clusterql.engine.graph.network import (
    Groups,
    Network,
    Tally,
    expected_links,
    gather_links,
    look_ahead,
    shift_strength,
    singletons,
)
from clusterql.engine.jit import lean_kernel, unsigned

_NODES_PER_CALL = 1 << 16


def refine(network: Network, labels: Labels, order: Ints, inertia: float = 0.0) -> Labels:
    """Each node's piece, named for one of its members.

    A node joins another only if it is in `order` and gains more than `inertia` times its strength.
    """
    pieces, totals, alone = singletons(network.nodes), network.strengths.copy(), np.ones(network.nodes, np.bool_)
    groups = Groups.of(network, labels, order)

    def merge(run: tuple[int, int]) -> None:
        members, tally = groups.members[groups.offsets[run[0]] : groups.offsets[run[1]]], Tally.of(network.nodes)
        for start, stop in runtime.blocks(len(members), _NODES_PER_CALL):
            runtime.checkpoint("refining communities")
            _merge_lone_nodes(network, labels, members[start:stop], inertia, pieces, totals, alone, tally)

    runtime.parallel(merge, groups.tasks())
    return pieces


@lean_kernel
def _merge_lone_nodes(
    network: Network, labels: Labels, members: Ints, inertia: float,
    pieces: Labels, totals: Floats, alone: Bools, tally: Tally,
) -> None:  # fmt: skip
    # Another thread may be changing the pieces of another community, but those are passed over whatever they are.
    for position, node in enumerate(members):
        look_ahead(network, members, position)
        if not alone[node]:
            continue
        strength = network.strengths[node, 0] + network.strengths[node, 1]
        best, to_beat = node, (inertia + TIE) * strength
        for index in range(gather_links(network, node, pieces, tally, unsigned(0))):
            piece = tally.touched[index]
            links = tally.links[piece]
            tally.links[piece] = 0
            if (links > to_beat) & (labels[piece] == labels[node]):
                gain = links - expected_links(network, node, totals, piece)
                if gain > to_beat:
                    best, to_beat = np.int32(piece), gain + TIE * strength
        if best != node:
            pieces[node], alone[best] = best, False
            shift_strength(network, node, totals, best, 1.0)
