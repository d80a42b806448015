"""Spectral clustering: k-means on the lowest modes of the graph, which relax its normalized cut.

Shi and Malik (2000), "Normalized cuts and image segmentation"; von Luxburg (2007), "A tutorial on spectral clustering".
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Labels
from clusterql.engine.graph.graph import Graph
from clusterql.engine.graph.network import Network, singletons
from clusterql.engine.graph.sections import Sections
from clusterql.engine.graph.spectral_modes import block_width, lowest_modes
from clusterql.engine.graph.splitting import components
from clusterql.engine.labels import by_size, dense
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.errors import InputError

MOST_CHOSEN = 26  # the highest k that the eigengap picks, unless there are more components
MAX_K = 500
MAX_CELLS = 250_000_000  # nodes x vectors: 3 GB
_FRAGMENT = 0.05  # of the nodes that a cluster would have if the largest component were cut into k
_POOR_CUT = 0.5  # an eigenvalue above which a fragment makes a better cluster than a further cut does
_NEAR_TIE = 0.9


@dataclass(frozen=True, eq=False)
class Spectral:
    labels: Labels
    eigenvalues: Floats  # the lowest of the normalized Laplacian without the fragments; none if no cut was needed


def spectral(graph: Graph, k: int | None = None, *, seed: int = 0, start: Labels | None = None) -> Spectral:
    """`k` clusters, or as many as the eigengap suggests.

    Any component is a perfect cluster to the normalized cut, so isolated nodes and tiny components, the fragments,
    would use up `k` and leave the graph uncut. They are noise instead, unless the graph has exactly `k` components or
    the rest has no good cut left. Of more than `k` other components, the smallest share the last cluster.

    `start` seeds k-means. It would not help the eigensolver, whose coarse graphs give it a better start.
    """
    if k is not None and k < 1:
        raise InputError(f"k is {k}. Ask for at least 1 cluster.")
    if k is not None and k >= len(graph):
        return Spectral(singletons(len(graph)), np.empty(0))
    component = by_size(components(Network.of(graph, 1.0), np.zeros(len(graph), np.int32)))[1]  # the largest is 0
    sizes = np.bincount(component)
    main = int(np.count_nonzero(sizes >= max(2, _FRAGMENT * sizes[0] / (k or 2))))
    if k in (1, len(sizes)) or not main:
        return Spectral(np.minimum(component, (k or len(sizes)) - 1), np.empty(0))
    kept = component < main
    if main >= (k or MOST_CHOSEN):
        return Spectral(np.where(kept, np.minimum(component, (k or main) - 1), np.int32(-1)), np.empty(0))

    network, count = _restricted(graph, kept), k or MOST_CHOSEN + 1
    if count > MAX_K or network.nodes * block_width(count) > MAX_CELLS:
        raise InputError(f"{count:,} eigenvectors of {network.nodes:,} nodes are too many. Lower k, or use leiden.")
    values, vectors = lowest_modes(network, count, np.random.default_rng(int(seed) % 2**64))
    if k is None:
        k = cut = _by_eigengap(values, main)
    else:
        cut = max(int(np.count_nonzero(values < _POOR_CUT)), k - (len(sizes) - main))
    labels = np.full(len(graph), -1, np.int32)
    labels[kept] = component[kept] if cut == main else _cluster(vectors[:, :cut], seed, start, kept)
    promoted = ~kept & (component < main + k - cut)
    labels[promoted] = component[promoted] - main + labels.max() + 1
    return Spectral(labels, values)


def _restricted(graph: Graph, kept: Bools) -> Network:
    """The network of some whole components."""
    network = Network.of(graph, 1.0)
    # The graph raises its lightest weights to what float32 holds, and no node may weigh less than its edges.
    strengths = np.maximum(network.strengths[kept], np.diff(graph.offsets)[kept, None] * 1e-36)
    neighbours = network.neighbours if kept.all() else (np.cumsum(kept, dtype=np.int32) - 1)[network.neighbours]
    rows = network.starts[kept], network.stops[kept], neighbours, network.weights
    return Network(*rows, strengths, network.penalty, Sections.whole(len(strengths)))


def _by_eigengap(values: Floats, parts: int) -> int:
    """The first k whose gap to the next eigenvalue is about the widest.

    Gaps are taken between square roots. The eigenvalues of a long shape, such as a chain, grow as squares, so their
    own widest gap is always the last. A mode at 1 or above cuts no better than chance.
    """
    least, most = max(parts, 2), min(int(np.count_nonzero(values < 1 - 1e-4)), len(values) - 1)
    if most < least:
        return parts
    gaps = np.diff(np.sqrt(values))[least - 1 : most]
    return least + int(np.argmax(gaps >= _NEAR_TIE * gaps.max()))


def _cluster(embedding: Floats, seed: int, start: Labels | None, kept: Bools) -> Labels:
    earlier = None
    if start is not None and start[kept].max() >= 0:
        distinct, codes = dense(start[kept])
        earlier = codes - np.int32(distinct[0] < 0)
    points = np.ascontiguousarray(embedding / np.abs(embedding).max(), np.float64)
    return kmeans(points, points.shape[1], seed=seed, start=earlier).labels
