"""Sorting and numbering of many integers. NumPy compares, which on millions of values takes several times longer."""

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.jit import lean_kernel, unsigned
from clusterql.engine.lanes import prefetch

_DIGIT_BITS = 11
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16


def radix_order(keys: Ints) -> Ints:
    """A stable argsort, with a pass for every 11 bits of the keys' range."""
    rest = (keys.astype(np.int64, copy=False) - keys.min()).view(np.uint64)
    order = np.arange(len(keys))
    spare, spare_order = np.empty_like(rest), np.empty_like(order)
    for shift in range(0, int(rest.max()).bit_length(), _DIGIT_BITS):
        _distribute(rest, order, unsigned(shift), np.zeros(1 << _DIGIT_BITS, np.int64), spare, spare_order)
        rest, order, spare, spare_order = spare, spare_order, rest, order
    return order


def first_seen(values: Ints) -> tuple[Ints, Labels]:
    """The distinct values in the order of their appearance, and the position of each value among them."""
    values = np.ascontiguousarray(values, np.int64).view()
    values.flags.writeable = False
    codes, distinct = np.empty(len(values), np.int32), np.empty(0, np.int64)
    done, bits = 0, 14
    while done < len(values):
        bits += 2
        table = np.full(2 << bits, -1, np.int64)  # a value and its code, side by side
        known, distinct = distinct, np.empty(1 << bits - 1, np.int64)
        known.flags.writeable = False
        _, count = _number(known, 0, table, bits, distinct, 0, np.empty(len(known), np.int32))
        done, count = _number(values, done, table, bits, distinct, count, codes)
        distinct = distinct[:count]
    return distinct, codes


@lean_kernel
def _distribute(keys: Ints, order: Ints, shift: int, starts: Ints, sorted_keys: Ints, sorted_order: Ints) -> None:
    mask = unsigned(len(starts) - 1)
    for key in keys:
        starts[key >> shift & mask] += 1
    total = 0
    for digit in range(len(starts)):
        starts[digit], total = total, total + starts[digit]
    for row in range(len(keys)):
        digit = keys[row] >> shift & mask
        place = unsigned(starts[digit])
        starts[digit] += 1
        sorted_keys[place], sorted_order[place] = keys[row], order[row]


@lean_kernel
def _number(
    values: Ints, start: int, table: Ints, bits: int, distinct: Ints, count: int, codes: Labels
) -> tuple[int, int]:
    """Goes on until the table is half full. Returns where it stopped, and the number of distinct values."""
    shift, mask = unsigned(64 - bits), (1 << bits) - 1
    for row in range(start, len(values)):
        prefetch(table, 2 * np.int64(unsigned(values[min(row + _AHEAD, len(values) - 1)]) * _GOLDEN >> shift))
        slot = np.int64(unsigned(values[row]) * _GOLDEN >> shift)
        while table[2 * slot + 1] >= 0 and table[2 * slot] != values[row]:
            slot = (slot + 1) & mask
        if table[2 * slot + 1] < 0:
            if count == len(distinct):
                return row, count
            table[2 * slot], table[2 * slot + 1], distinct[count] = values[row], count, values[row]
            count += 1
        codes[row] = table[2 * slot + 1]
    return len(values), count
