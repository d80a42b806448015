"""An order of rows that their values fix: along one direction through the box that holds them.

Unlike a hash, that order also holds when a column changes its unit, or a sum changes its last digit.
"""

import math
from typing import TypeAlias

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.coding import frozen, in_blocks
from clusterql.engine.jit import lean_kernel
from clusterql.engine.sorting import radix_order

# These rows, by dimension. Working in half ranges about the middle keeps every sum finite, and loses nothing to a large
# offset. REACH is the half range, SHRINK is 1 over it or 0, and WEIGHT is the direction.
Extent: TypeAlias = Floats
LOW, MIDDLE, REACH, SHRINK, WEIGHT = range(5)

_EQUAL, _DIFFERENT = 1, 2  # what the rows at one position are
_MANY = 100_000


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
    """By position, then by the values, then by `keys`."""
    position, ties = positions(raw, extent), np.zeros(len(raw), np.int8)
    order = _argsort(position)
    if _find_ties(frozen(raw), position, order, ties):
        for tie in (_DIFFERENT,) if keys is None else (_DIFFERENT, _EQUAL):
            rows = order[tied := np.flatnonzero(ties == tie)]
            criteria = [*([] if keys is None else [keys[rows]]), *(raw[rows].T if tie == _DIFFERENT else [])]
            order[tied] = rows[np.lexsort([*criteria, position[rows]])]
    return order


def _argsort(values: Floats) -> Ints:
    """Many by their single-precision bits as integers, which is fast, and then exactly where those tie."""
    if len(values) < _MANY:
        return values.argsort()
    bits = (values - values[len(values) // 2]).astype(np.float32).view(np.int32)
    bits ^= bits >> 31 & 0x7FFFFFFF
    order = radix_order(bits)
    bits = bits[order]
    same = bits[1:] == bits[:-1]
    rows = order[tied := np.append(same, False) | np.append(False, same)]
    order[tied] = rows[values[rows].argsort()]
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
def _find_ties(raw: Floats, position: Floats, order: Ints, ties: Ints) -> bool:
    """Note each run of `order` that shares a position. Returns whether there is any."""
    start, tied = 0, False
    while start < len(order):
        stop, tie = start + 1, _EQUAL
        while stop < len(order) and position[order[stop]] == position[order[start]]:
            for column in range(raw.shape[1]):
                tie = tie if raw[order[stop], column] == raw[order[start], column] else _DIFFERENT
            stop += 1
        if stop > start + 1:
            tied = True
            for place in range(start, stop):
                ties[place] = tie
        start = stop
    return tied
