"""Draws a graph from the stochastic block model (Holland, Laskey and Leinhardt 1983).

It jumps from one edge to the next by a geometric number of pairs (Batagelj and Brandes 2005, "Efficient generation of
large random networks"), so the time goes with the edges made and not with the nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.errors import InputError

MOST_NODES = 2**31 - 1
MOST_EXPECTED_EDGES = 50_000_000
_MOST_DRAWS = 1 << 18  # in one kernel call


@dataclass(frozen=True)
class BlockGraph:
    """Each edge once, with source < target. Nodes and blocks count from 0, and a block's nodes are consecutive."""

    source: Ints
    target: Ints
    source_block: Ints
    target_block: Ints


def sbm(sizes: Sequence[int], probabilities: Sequence[Sequence[float]], seed: int = 0) -> BlockGraph:
    """Two distinct nodes of the blocks a and b are tied with the chance `probabilities[a][b]`."""
    chances = _checked(sizes, probabilities)
    counts = np.array(sizes, np.int64)
    expected = (counts @ chances @ counts - counts @ chances.diagonal()) / 2
    if expected > MOST_EXPECTED_EDGES:
        raise InputError(
            f"this model gives about {expected:,.0f} edges, and the limit is {MOST_EXPECTED_EDGES:,}. "
            "Lower the sizes or the probabilities"
        )
    pairs = np.argwhere(np.triu(chances) > 0).copy()
    with np.errstate(divide="ignore"):
        rates = -np.log1p(-chances[pairs[:, 0], pairs[:, 1]])
    firsts, cursor = np.cumsum(counts) - counts, np.zeros(2, np.int64)
    random = np.random.default_rng(seed)
    draws = min(int(2 * expected) + len(pairs) + 64, _MOST_DRAWS)
    parts = [np.empty((4, 0), np.int32)]
    while cursor[0] < len(pairs):
        runtime.checkpoint("drawing edges")
        edges = np.empty((4, draws), np.int32)
        made = _jump(random.standard_exponential(draws), pairs, rates, firsts, counts, cursor, edges)
        parts.append(edges[:, :made])
    return BlockGraph(*np.concatenate(parts, axis=1))


def _checked(sizes: Sequence[int], probabilities: Sequence[Sequence[float]]) -> Floats:
    blocks = len(sizes)
    if not blocks or min(sizes) < 0 or sum(sizes) > MOST_NODES:
        raise InputError(f"sizes must list the nodes in each block: 0 or more, and at most {MOST_NODES:,} in all")
    shape = f"Give a row and a column for each of the {blocks} sizes"
    if len(probabilities) != blocks:
        raise InputError(f"probabilities has {len(probabilities)} rows. {shape}")
    for place, row in enumerate(probabilities, 1):
        if len(row) != blocks:
            raise InputError(f"probabilities[{place}] has {len(row)} values. {shape}")
    chances = np.array(probabilities, np.float64)

    def entry(row: int, column: int) -> str:
        return f"probabilities[{row + 1}][{column + 1}] is {chances[row, column]}"

    if len(wrong := np.argwhere(~((chances >= 0) & (chances <= 1)))):
        raise InputError(f"{entry(*wrong[0])}. Give a number from 0 to 1")
    if len(wrong := np.argwhere(np.abs(chances - chances.T) > 1e-9 * chances)):
        raise InputError(
            f"{entry(*wrong[0])}, but {entry(*wrong[0][::-1])}. Edges have no direction, so make the matrix symmetric"
        )
    return chances


@lean_kernel
def _jump(draws: Floats, pairs: Ints, rates: Floats, firsts: Ints, sizes: Ints, cursor: Ints, edges: Ints) -> int:
    """Spend the draws, and count the edges made. `cursor` is the pair of blocks, and the next cell in its rectangle."""
    pair, cell, made = cursor[0], cursor[1], 0
    for draw in draws:
        if pair == len(pairs):
            break
        a, b = pairs[pair, 0], pairs[pair, 1]
        cells, gap = sizes[a] * sizes[b], draw / rates[pair]
        cell += int(gap) if gap < cells else cells
        if cell >= cells:
            pair, cell = pair + 1, 0
            continue
        source, target = firsts[a] + cell // sizes[b], firsts[b] + cell % sizes[b]
        edges[0, made], edges[1, made], edges[2, made], edges[3, made] = source, target, a, b
        made += source < target  # within a block, the rectangle holds each pair twice
        cell += 1
    cursor[0], cursor[1] = pair, cell
    return made
