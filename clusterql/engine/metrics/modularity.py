"""Modularity: the share of the weight that lies inside communities, less the share that chance would put there.

Newman and Girvan (2004), with the resolution of Reichardt and Bornholdt (2006) and, for directed graphs, the null model
of Leicht and Newman (2008).
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.graph.edge_list import EdgeList, row_blocks
from clusterql.engine.graph.graph import Graph
from clusterql.engine.jit import lean_kernel
from clusterql.errors import InputError


def modularity(graph: Graph, labels: Ints, resolution: float = 1.0) -> Floats:
    """Of each section, and NaN where that has no weight. A node labelled -1 is a community of its own."""
    communities, edges, inside = as_partition(labels, len(graph)), graph.edge_list, np.empty(len(graph))
    runtime.parallel(
        lambda rows: _weigh_inside(edges, graph.units, communities, *rows, inside), row_blocks(edges.offsets)
    )
    leaving, entering = graph.strengths.T
    total, expected = graph.section_sums(leaving), leaving * np.bincount(communities, entering)[communities]
    with np.errstate(invalid="ignore"):
        return graph.section_sums(inside) / total - resolution * (graph.section_sums(expected) / total**2)


def as_partition(labels: Ints, nodes: int) -> Labels:
    """A copy of `labels` numbered from 0 without gaps, in their order, and then a new label for each -1."""
    if len(labels) != nodes:
        raise InputError(f"There are {len(labels)} labels for {nodes} nodes. Give one label for each node.")
    labels = np.asarray(labels)
    alone = labels < 0
    if labels.max(initial=-1) >= nodes:
        labels = np.unique(labels, return_inverse=True)[1]
    used = np.zeros(nodes, np.bool_)
    used[labels[~alone]] = True
    partition = (np.cumsum(used, dtype=np.int32) - 1).take(labels, mode="clip")
    partition[alone] = np.count_nonzero(used) + np.arange(np.count_nonzero(alone))
    return partition


@lean_kernel
def _weigh_inside(edges: EdgeList, units: Floats, labels: Labels, start: int, stop: int, inside: Floats) -> None:
    for source in range(start, stop):
        total = 0.0
        for edge in range(edges.offsets[source], edges.offsets[source + 1]):
            weight = edges.weights[edge] / units[source] if len(edges.weights) else 1.0
            total += weight * (labels[edges.targets[edge]] == labels[source])
        inside[source] = total
