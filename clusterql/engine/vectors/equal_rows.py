"""Which rows of a matrix are equal, by a hash table."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel


def first_equal(rows: Floats) -> Ints:
    """For each row, the first one that equals it."""
    bits = np.add(rows, 0.0, dtype=np.float64, order="C").view(np.uint64)  # the sum turns -0.0 into 0.0
    table, first = np.full(2 << len(rows).bit_length(), -1), np.empty(len(rows), np.int64)
    for start, stop in runtime.blocks(len(rows), 1 + 2_000_000 // rows.shape[1]):
        runtime.checkpoint()
        _look_up(bits, start, stop, table, first)
    return first


@lean_kernel
def _look_up(bits: Ints, start: int, stop: int, table: Ints, first: Ints) -> None:
    for row in range(start, stop):
        mixed = np.uint64(0)
        for column in range(bits.shape[1]):
            mixed ^= bits[row, column]
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        place = np.int64(mixed >> np.uint64(28)) & (len(table) - 1)
        while table[place] >= 0:
            column = 0
            while column < bits.shape[1] and bits[row, column] == bits[table[place], column]:
                column += 1
            if column == bits.shape[1]:
                break
            place = (place + 1) & (len(table) - 1)
        if table[place] < 0:
            table[place] = row
        first[row] = table[place]
