"""The lowest modes of a graph: the solutions of L x = value D x, for the Laplacian L and the degrees D.

A small graph is solved densely. A large one is coarsened, and the coarse graph's modes are refined by subspace
iteration with a Chebyshev filter (Zhou, Saad, Tiago and Chelikowsky 2006). The coarse start supplies the long waves,
which iteration is slow to find, and a block of vectors is not troubled by equal or close eigenvalues.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.aligned import aligned_zeros
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.graph.edge_list import row_blocks, running_total
from clusterql.engine.graph.network import Network, aggregate, singletons
from clusterql.engine.graph.spectral_product import LANES, multiply
from clusterql.engine.jit import kernel, lean_kernel

_DENSE_NODES = 200
_PRODUCTS_PER_TASK = 1 << 23
_GROWTH = 5.0  # a filter favours the lowest mode by e to this power
_NARROWEST = 2e-3  # the least share of the spectrum that a filter passes, which bounds its degree
_MOST_ROUNDS, _COARSE_ROUNDS = 20, 3
_PATIENCE = 6  # rounds
# The iteration ends once no wanted eigenvalue falls by this share in a round. A small graph can afford more.
_TOLERANCE, _SMALL_TOLERANCE, _SMALL_ENTRIES = 1e-2, 1e-5, 100_000
_ZERO = 1e-13  # an eigenvalue's rounding error


def block_width(count: int) -> int:
    """The vectors to iterate on. The spare ones set the wanted apart from the rest of the spectrum."""
    return -(-(count + max(4, count // 5)) // LANES) * LANES


def lowest_modes(network: Network, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Up to `count` rising eigenvalues, and their vectors as columns. Every node must have some strength."""
    with one_blas_thread():
        values, vectors = _solve(network, count, random, finest=True)
    return np.maximum(values[:count], 0), vectors[:, :count]


def _solve(network: Network, count: int, random: np.random.Generator, finest: bool) -> tuple[Floats, Floats]:
    runtime.checkpoint("finding eigenvectors")
    nodes, width, mass = network.nodes, block_width(count), network.strengths.sum(axis=1)
    if nodes <= max(_DENSE_NODES, 4 * width):
        values, vectors = _solve_densely(network, mass)
        return values[:width], vectors[:, :width]
    coarse_network, groups = _coarsen(network, 4 * width)
    block = aligned_zeros((nodes, width), np.float32)
    random.random(dtype=np.float32, out=block)
    block -= np.float32(0.5)
    block *= (1 / np.sqrt(mass * nodes)).astype(np.float32)[:, None]
    if coarse_network is not network:
        values, coarse = _solve(coarse_network, count, random, finest=False)
        # Some noise stays, as the seed of any mode that coarsening has lost. Long waves can bear less of it.
        block[:, : len(values)] *= np.float32(min(5 * math.sqrt(abs(values[-1])), 1))
        for first, stop in runtime.blocks(nodes, 1 << 16):
            block[first:stop, : len(values)] += coarse[groups[first:stop]]
    tolerance = _SMALL_TOLERANCE if finest and network.entries < _SMALL_ENTRIES else _TOLERANCE
    return _iterate(network, mass, block, count, tolerance, _MOST_ROUNDS if finest else _COARSE_ROUNDS)


def _coarsen(network: Network, enough: int) -> tuple[Network, Labels]:
    """A network with far fewer edges, if there is one, and the node there of each node here."""
    groups, goal = singletons(network.nodes), network.entries // 3
    while network.entries > goal and network.nodes > max(enough, _DENSE_NODES):
        runtime.checkpoint("coarsening the graph")
        mass, pairs = network.strengths.sum(axis=1), np.full(network.nodes, -1, np.int32)
        leak = _leaks(network, mass)
        if _pair_up(network, mass, leak, 0.3 * float(np.median(leak)), pairs) > 0.8 * network.nodes:
            break
        network, groups = aggregate(network, pairs), pairs[groups]
    return network, groups


def _solve_densely(network: Network, mass: Floats) -> tuple[Floats, Floats]:
    lengths = network.stops - network.starts
    rows = np.arange(network.nodes).repeat(lengths)
    entries = np.arange(len(rows)) + (network.starts - running_total(lengths)[:-1])[rows]
    weights = np.zeros((network.nodes, network.nodes))
    weights[rows, network.neighbours[entries]] = network.weights[entries]
    weights = (weights + weights.T) / 2  # the two directions were rounded apart
    scale = 1 / np.sqrt(mass)[:, None]
    values, vectors = np.linalg.eigh((np.diag(weights.sum(axis=1)) - weights) * scale * scale.T)
    return values, vectors * scale


def _iterate(
    network: Network, mass: Floats, block: Floats, count: int, tolerance: float, rounds: int
) -> tuple[Floats, Floats]:
    """Filter `block`, which is overwritten, until its lowest `count` eigenvalues settle."""
    highest = max(2 * float(_leaks(network, mass).max()), _ZERO)  # Gershgorin's bound on the spectrum
    width = block.shape[1]
    tasks = row_blocks(running_total((network.stops - network.starts + 4) * width), _PRODUCTS_PER_TASK)
    slabs = runtime.blocks(len(block), max(_PRODUCTS_PER_TASK // 32 // width, width))
    spare = aligned_zeros(block.shape, np.float32)

    def advance(source: Floats, target: Floats, slope: float, centre: float, carry: float) -> None:
        runtime.parallel(lambda rows: multiply(network, mass, source, target, slope, centre, carry, *rows), tasks)

    def project(slab: tuple[int, int]) -> Floats:
        rows = slice(*slab)
        weighted = (block[rows] * mass[rows, None]).T
        return np.array([weighted @ block[rows], weighted @ spare[rows]])

    def rayleigh_ritz() -> Floats:
        advance(block, spare, 1.0, 0.0, 0.0)
        gram, stiffness = np.sum(runtime.parallel(project, slabs), axis=0)
        lengths, axes = np.linalg.eigh(gram)
        basis = axes / np.sqrt(np.maximum(lengths, 1e-14 * lengths[-1]))
        values, rotation = np.linalg.eigh(basis.T @ (stiffness + stiffness.T) @ basis / 2)
        rotation = basis @ rotation
        runtime.parallel(lambda slab: np.copyto(block[slice(*slab)], block[slice(*slab)] @ rotation), slabs)
        return values

    values = rayleigh_ritz()
    for _ in range(rounds):
        runtime.checkpoint("finding eigenvectors")
        # Chebyshev's polynomial stays within 1 from the block's last eigenvalue up, and grows fast below it.
        lowest = min(max(float(values[-1]), _NARROWEST * highest), 0.9 * highest)
        centre, radius = (highest + lowest) / 2, (highest - lowest) / 2
        for step in range(math.ceil(_GROWTH / math.acosh(centre / radius))):
            advance(block, spare, (2 if step else 1) / radius, centre, 1.0 if step else 0.0)
            block, spare = spare, block
        before, values = values, rayleigh_ritz()
        fall = before - values - _ZERO
        settled = np.all(fall[:count] <= tolerance * np.maximum(values[:count], 0.1 * values[count]))
        # A spare vector that is still falling fast may be turning into a mode that the start lacked.
        if settled and np.all((values - _PATIENCE * np.maximum(fall, 0))[count + 2 :] >= 0.9 * values[count - 1]):
            break
    return values, block


@kernel
def _leaks(network: Network, mass: Floats) -> Floats:
    """The share of each node's strength that goes to other nodes."""
    leak = np.empty_like(mass)
    for node in range(len(mass)):
        total = 0.0
        for entry in range(network.starts[node], network.stops[node]):
            total += network.weights[entry]
        leak[node] = total / mass[node]
    return leak


@lean_kernel
def _pair_up(network: Network, mass: Floats, leak: Floats, least_leak: float, groups: Labels) -> int:
    """Group each node with a close neighbour, a free one if possible, and count the groups.

    A node that leaks little is nearly a mode by itself, so it stays alone.
    """
    count = 0
    for node in range(len(mass)):
        if groups[node] >= 0:
            continue
        partner, closest = node, 0.0
        if leak[node] > least_leak:
            for entry in range(network.starts[node], network.stops[node]):
                other = network.neighbours[entry]
                closeness = network.weights[entry] * (1 / mass[node] + 1 / mass[other])
                closeness *= 3 if groups[other] < 0 else 1
                if closeness > closest and (leak[other] > least_leak or mass[other] > 4 * mass[node]):
                    partner, closest = other, closeness
        if groups[partner] < 0:
            groups[partner] = count
            count += 1
        groups[node] = groups[partner]
    return count
