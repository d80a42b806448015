"""Dense tables with a row for each term or document, padded with zeros to whole SIMD vectors."""

from typing import Any

import numpy as np

from clusterql.engine.aligned import aligned_zeros
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.jit import lean_step
from clusterql.engine.lanes import LANES, load, multiply_add, spread


def padded(rows: int, k: int) -> Floats:
    """Zeros in rows of whole vectors, none of which straddles a cache line."""
    return aligned_zeros((rows, -(-k // LANES) * LANES), np.float32)


@lean_step
def weighted_rows(terms: Labels, weights: Floats, table: Floats, slot: int) -> Any:
    """One vector of the sum of the terms' rows. Two sums in turn hide the latency of each."""
    slots = table.shape[1] // LANES
    even = odd = spread(np.float32(0))
    for cell in range(1, len(terms), 2):
        even = multiply_add(load(table, terms[cell - 1] * slots + slot), spread(weights[cell - 1]), even)
        odd = multiply_add(load(table, terms[cell] * slots + slot), spread(weights[cell]), odd)
    if len(terms) % 2:
        last = len(terms) - 1
        even = multiply_add(load(table, terms[last] * slots + slot), spread(weights[last]), even)
    return multiply_add(even, spread(np.float32(1)), odd)
