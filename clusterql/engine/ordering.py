"""An order of rows that their values fix: along one direction through the box that holds them.

Unlike a hash, that order also holds when a column changes its unit, or a sum changes its last digit.
"""

import math
from typing import TypeAlias

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.coding import frozen, in_blocks
from clusterql.engine.jit import lean_kernel

# These rows, by dimension. Working in half ranges about the middle keeps every sum finite, and loses nothing to a large
# offset. REACH is the half range, SHRINK is 1 over it or 0, and WEIGHT is the direction.
Extent: TypeAlias = Floats
LOW, MIDDLE, REACH, SHRINK, WEIGHT = range(5)

_EQUAL, _UNDECIDED = 1, 2  # a run of rows that the first sort cannot tell apart


def extent_of(raw: Floats) -> Extent | None:
    """None if a value is not finite."""
    raw, extent = frozen(raw), np.zeros((5, raw.shape[1]))

    def bounds(rows: slice) -> Floats:
        found = np.empty((3, raw.shape[1]))
        _bounds(raw[rows], found)
        return found

    return extent if not len(raw) or _span(np.array(in_blocks(bounds, raw)), extent) else None


def positions(raw: Floats, extent: Extent) -> Floats:
    """Along the direction by which rows are sorted."""
    raw, position = frozen(raw), np.empty(len(raw))
    in_blocks(lambda rows: _project(raw[rows], extent, position[rows]), raw)
    return position


def canonical_order(raw: Floats, extent: Extent, keys: Ints | None) -> Ints:
    """By position, then by the values, then by `keys`.

    NumPy sorts integers several times faster than it finds an order. So each row's number takes the place of its
    position's last bits, and only rows that tie on the other bits are compared in full.
    """
    if not len(raw):
        return np.arange(0)
    position, mask = positions(raw, extent), (1 << len(raw).bit_length()) - 1
    order, ties = (position - position[len(raw) // 2]).view(np.int64), np.zeros(len(raw), np.int8)
    _mark(order, mask)
    order.sort()
    if _unmark(order, mask, frozen(raw), ties):
        for tie in (_UNDECIDED,) if keys is None else (_UNDECIDED, _EQUAL):
            rows = order[tied := np.flatnonzero(ties == tie)]
            criteria = [*([] if keys is None else [keys[rows]]), *(raw[rows].T if tie == _UNDECIDED else [])]
            order[tied] = rows[np.lexsort([*criteria, position[rows]])]
    return order


@lean_kernel
def _bounds(raw: Floats, found: Floats) -> None:
    """Each dimension's least and greatest value, and NaN if it has one that is not finite."""
    low, high, poison = found[0], found[1], found[2]
    for column in range(raw.shape[1]):
        low[column], high[column], poison[column] = np.inf, -np.inf, 0.0
    for row in range(raw.shape[0]):
        for column in range(raw.shape[1]):
            value = raw[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            poison[column] += value - value


@lean_kernel
def _span(bounds: Floats, extent: Extent) -> bool:
    """From the `_bounds` of all blocks."""
    varying = 0.0
    for column in range(extent.shape[1]):
        low, high = np.inf, -np.inf
        for block in range(len(bounds)):
            if bounds[block, 2, column] != 0:
                return False
            low = bounds[block, 0, column] if bounds[block, 0, column] < low else low
            high = bounds[block, 1, column] if bounds[block, 1, column] > high else high
        reach = high / 2 - low / 2
        extent[LOW, column], extent[MIDDLE, column], extent[REACH, column] = low, low / 2 + high / 2, reach
        if reach > 1e-300:
            varying += 1
            extent[SHRINK, column] = 1 / reach
            # Sines of whole numbers have no rational relation, so that rows of small integers do not tie.
            extent[WEIGHT, column] = 1 / reach * (1.5 + math.sin(varying))
    return True


@lean_kernel
def _project(raw: Floats, extent: Extent, position: Floats) -> None:
    for row in range(raw.shape[0]):
        total = 0.0
        for column in range(raw.shape[1]):
            total += (raw[row, column] - extent[MIDDLE, column]) * extent[WEIGHT, column]
        position[row] = total


@lean_kernel
def _mark(bits: Ints, mask: int) -> None:
    """Turn the bits of floats into integers that sort alike, and end in the row's number."""
    for row in range(len(bits)):
        bits[row] = (bits[row] ^ (bits[row] >> 63 & 0x7FFFFFFFFFFFFFFF)) & ~mask | row


@lean_kernel
def _unmark(marks: Ints, mask: int, raw: Floats, ties: Ints) -> bool:
    """Leave the rows' numbers alone in the sorted marks, and note the runs that tie. Returns whether any do."""
    start, tied = 0, False
    while start < len(marks):
        stop, tie, first = start + 1, _EQUAL, marks[start] & mask
        while stop < len(marks) and marks[stop] | mask == marks[start] | mask:
            marks[stop] &= mask
            for column in range(raw.shape[1]):
                tie = tie if raw[marks[stop], column] == raw[first, column] else _UNDECIDED
            stop += 1
        marks[start] = first
        if stop > start + 1:
            tied = True
            for place in range(start, stop):
                ties[place] = tie
        start = stop
    return tied
