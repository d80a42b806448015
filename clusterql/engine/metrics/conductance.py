"""Conductance: the weight that leaves a cluster, over the smaller of its volume and the rest's.

Kannan, Vempala and Vetta (2004), "On clusterings: good, bad and spectral". A volume is a sum of degrees, so a
self-loop counts twice in it.
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.graph.edge_list import EdgeList, row_blocks
from clusterql.engine.graph.graph import Graph
from clusterql.engine.jit import lean_kernel
from clusterql.engine.metrics.modularity import as_partition


def conductance(graph: Graph, labels: Ints) -> Floats:
    """One value for each distinct label, in their order; NaN where the cluster or the rest has no volume.

    A node labelled -1 gets no value, and belongs to the rest of every cluster. The rest ends with the section.
    """
    clusters = as_partition(labels, len(graph))
    volumes = np.bincount(clusters, graph.strengths[:, 0] + graph.strengths[:, 1])
    cuts = np.zeros(len(volumes))
    for start, stop in row_blocks(graph.edge_list.offsets):
        runtime.checkpoint("weighing the cuts")
        _weigh_cuts(graph.edge_list, graph.units, clusters, start, stop, cuts)
    # Taking a cluster that outweighs its rest from the total would lose a light rest to rounding.
    section = np.empty(len(volumes), np.int64)
    section[clusters] = graph.section_of
    heavy = 2 * volumes > np.bincount(section, volumes)[section]
    volumes[heavy] = np.bincount(section, volumes * ~heavy)[section[heavy]]
    values = np.divide(cuts, volumes, out=np.full(len(cuts), np.nan), where=volumes > 0)
    return np.minimum(values[: len(values) - np.count_nonzero(labels < 0)], 1)


@lean_kernel
def _weigh_cuts(edges: EdgeList, units: Floats, labels: Labels, start: int, stop: int, cuts: Floats) -> None:
    for source in range(start, stop):
        for edge in range(edges.offsets[source], edges.offsets[source + 1]):
            here, there = labels[source], labels[edges.targets[edge]]
            if here != there:
                weight = edges.weights[edge] / units[source] if len(edges.weights) else 1.0
                cuts[here] += weight
                cuts[there] += weight
