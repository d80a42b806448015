"""Put edges in one canonical order and add up the repeated ones, with the same bits whatever order they came in."""

import math
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step, unsigned

EDGES_PER_TASK = 1 << 20
_DIGIT_BITS = 11
_LIMB = float(1 << 31)


class EdgeList(NamedTuple):
    """Distinct edges, sorted by source and then target. An undirected edge has its smaller end as the source."""

    offsets: Ints  # (nodes + 1,) where each source's edges begin
    targets: Ints
    weights: Floats  # float64 in the user's units; empty if every edge weighs 1


def sort_edges(nodes: int, source: Ints, target: Ints, weight: Floats, directed: bool) -> EdgeList:
    """Deal the edges into runs of sources that fit the cache, then sort and merge each run by itself.

    `weight` is empty where every edge weighs 1.
    """
    edges = len(source)
    # Within a run an edge is one integer: the low bits of its source, its target, and its place in the run.
    target_bits, place_bits = max(nodes - 1, 1).bit_length(), edges.bit_length()
    shift = max(0, min(target_bits - (edges >> 15).bit_length(), 63 - target_bits - place_bits))
    runs = (max(nodes - 1, 0) >> shift) + 1
    spans = runtime.blocks(edges, max(EDGES_PER_TASK, 16 * runs))
    cursors = np.zeros((len(spans), runs), np.int64)
    keys, weights = np.empty(edges, np.int64), np.empty(edges)
    layout = shift, target_bits, place_bits

    def count(index: int) -> None:
        _count_runs(source, target, directed, shift, *spans[index], cursors[index])

    def deal(index: int) -> None:
        _deal(source, target, weight, directed, *layout, *spans[index], cursors[index], bounds, keys, weights)

    runtime.parallel(count, range(len(spans)))
    bounds = running_total(cursors.sum(axis=0))
    cursors = bounds[:-1] + cursors.cumsum(axis=0) - cursors
    runtime.parallel(deal, range(len(spans)))
    offsets = np.zeros(nodes + 1, np.int64)
    targets = np.empty(edges, np.int32)

    def merge(run: int) -> int:
        """Overwrite the start of the run with its merged edges, and count them."""
        mine = slice(bounds[run], bounds[run + 1])
        ordered = _radix_sort(keys[mine], place_bits, shift + target_bits)
        terms = weights[mine].copy() if len(weight) else np.empty(0)
        degrees = offsets[(run << shift) + 1 :]
        return _merge(ordered, terms, target_bits, place_bits, degrees, targets[mine], weights[mine])

    def merge_all(batch: tuple[int, int]) -> list[int]:
        return [merge(run) for run in range(*batch)]

    size = 0
    for first, kept in zip(bounds, chain(*runtime.parallel(merge_all, row_blocks(bounds, 1 << 17))), strict=False):
        targets[size : size + kept] = targets[first : first + kept]
        weights[size : size + kept] = weights[first : first + kept]
        size += kept
    np.cumsum(offsets, out=offsets)
    return EdgeList(offsets, targets[:size], np.empty(0) if (weights[:size] == 1).all() else weights[:size])


def running_total(counts: Ints) -> Ints:
    """Offsets from counts: one longer, beginning with 0."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def row_blocks(offsets: Ints, size: int = EDGES_PER_TASK) -> list[tuple[int, int]]:
    """Cut rows into (start, stop) pairs that hold about `size` entries each."""
    rows = len(offsets) - 1
    if offsets[-1] <= size:
        return [(0, rows)]
    parts = -(-int(offsets[-1]) // size)
    cuts = np.searchsorted(offsets, np.arange(1, parts) * offsets[-1] // parts)
    bounds = sorted({0, *cuts.tolist(), rows})
    return list(pairwise(bounds))


def _radix_sort(keys: Ints, lowest_bit: int, bits: int) -> Ints:
    """Sort by `bits` bits of the keys, a digit at a time. This overwrites `keys`."""
    digits = -(-bits // _DIGIT_BITS)
    width = -(-bits // digits)
    spare = np.empty_like(keys)
    for digit in range(digits):
        _sort_by_digit(keys, lowest_bit + digit * width, np.zeros(1 << width, np.int64), spare)
        keys, spare = spare, keys
    return keys


@lean_kernel
def _sort_by_digit(keys: Ints, shift: int, cursors: Ints, ordered: Ints) -> None:
    mask, total = len(cursors) - 1, 0
    for key in keys:
        cursors[unsigned((key >> shift) & mask)] += 1
    for digit in range(len(cursors)):
        cursors[digit], total = total, total + cursors[digit]
    for key in keys:
        bucket = unsigned((key >> shift) & mask)
        ordered[unsigned(cursors[bucket])] = key
        cursors[bucket] += 1


@lean_kernel
def _count_runs(source: Ints, target: Ints, directed: bool, shift: int, start: int, stop: int, counts: Ints) -> None:
    for edge in range(start, stop):
        counts[(source[edge] if directed else min(source[edge], target[edge])) >> shift] += 1


@lean_kernel
def _deal(
    source: Ints, target: Ints, weight: Floats, directed: bool, shift: int, target_bits: int, place_bits: int,
    start: int, stop: int, cursors: Ints, bounds: Ints, keys: Ints, dealt: Floats,
) -> None:  # fmt: skip
    for edge in range(start, stop):
        tail = source[edge] if directed else min(source[edge], target[edge])
        head = source[edge] ^ target[edge] ^ tail
        run = tail >> shift
        place = cursors[run]
        cursors[run] = place + 1
        keys[place] = ((((tail - (run << shift)) << target_bits) | head) << place_bits) | (place - bounds[run])
        if len(weight):
            dealt[place] = weight[edge]


@lean_kernel
def _merge(
    keys: Ints, weights: Floats, target_bits: int, place_bits: int, degrees: Ints, targets: Ints, sums: Floats
) -> int:
    kept = first = 0
    while first < len(keys):
        pair = keys[first] >> place_bits
        stop = first + 1
        while stop < len(keys) and keys[stop] >> place_bits == pair:
            stop += 1
        degrees[pair >> target_bits] += 1
        targets[kept] = pair & ((1 << target_bits) - 1)
        sums[kept] = (
            _add_in_any_order(keys, first, stop, (1 << place_bits) - 1, weights) if len(weights) else stop - first
        )
        kept += 1
        first = stop
    return kept


@lean_step
def _add_in_any_order(keys: Ints, first: int, stop: int, mask: int, weights: Floats) -> float:
    """Add in fixed point, 62 bits below the largest term, since sums of integers do not depend on their order."""
    largest = 0.0
    for index in range(first, stop):
        largest = max(largest, weights[keys[index] & mask])
    if stop - first == 1 or largest == 0:
        return largest + 0.0  # never -0.0
    exponent = math.frexp(largest)[1]
    high = low = 0
    for index in range(first, stop):
        term = math.ldexp(weights[keys[index] & mask], 31 - exponent)
        high += int(term)
        low += int((term - int(term)) * _LIMB)
    return math.ldexp(high + low / _LIMB, exponent - 31)
