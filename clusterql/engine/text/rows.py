"""Rows of unequal length in one flat array, worked on in blocks."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clusterql.engine.arrays import Floats, Ints, Labels

Part: TypeAlias = tuple[Ints, Labels, Any]  # some rows: their lengths, and each cell's term and value


def row_blocks(offsets: Ints, size: int) -> list[tuple[int, int]]:
    """(start, stop) pairs of whole rows, each with about `size` cells. There is always one at least."""
    if offsets[-1] - offsets[0] <= size:
        return [(0, len(offsets) - 1)]
    cuts = np.searchsorted(offsets, np.arange(offsets[0] + size, offsets[-1], size)).tolist()
    return list(pairwise([0, *sorted({*cuts, len(offsets) - 1})]))


def offsets_of(lengths: Ints) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def rows_of(offsets: Ints) -> Ints:
    """The row of each cell."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def row_totals(offsets: Ints, cells: Floats) -> Floats:
    """The sum over each row of a value for each cell."""
    totals, filled = np.zeros(len(offsets) - 1), offsets[1:] > offsets[:-1]
    totals[filled] = np.add.reduceat(cells, offsets[:-1][filled], dtype=np.float64)
    return totals


def stacked(parts: list[Part]) -> tuple[Ints, Labels, Floats]:
    """Offsets, terms and values. It empties the list."""
    lengths, terms, values = map(list, zip(*parts, strict=True))
    parts.clear()
    return offsets_of(np.concatenate(lengths)), drain(terms, np.int32), drain(values, np.float64)


def drain(parts: list[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """Concatenate, and empty the list on the way, so that memory never holds the whole twice."""
    stop = sum(map(len, parts))
    whole = np.empty(stop, dtype)
    while parts:
        part = parts.pop()
        whole[stop - len(part) : stop] = part
        stop -= len(part)
    return whole
