"""Which rows of a matrix are equal, by a hash table."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.nearest import as_points


def first_equal(rows: Floats) -> Ints:
    """For each row, the first one that equals it."""
    rows, first = as_points(rows), np.empty(len(rows), np.int64)
    table = np.zeros(2 << len(rows).bit_length(), np.int64)
    for start, stop in runtime.blocks(len(rows), 1 + 2_000_000 // rows.shape[1]):
        runtime.checkpoint()
        _look_up(rows, start, stop, table, first)
    return first


@lean_kernel
def _look_up(rows: Floats, start: int, stop: int, table: Ints, first: Ints) -> None:
    """The table holds rows counted from 1."""
    for row in range(start, stop):
        mixed = np.uint64(0)
        for column in range(rows.shape[1]):
            mixed ^= np.float64(rows[row, column] + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        place = np.int64(mixed >> np.uint64(28)) & (len(table) - 1)
        while table[place]:
            column = 0
            while column < rows.shape[1] and rows[row, column] == rows[table[place] - 1, column]:
                column += 1
            if column == rows.shape[1]:
                break
            place = (place + 1) & (len(table) - 1)
        table[place] = table[place] or row + 1
        first[row] = table[place] - 1
