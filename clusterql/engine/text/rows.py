"""Rows of unequal length in one flat array, worked on in blocks."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clusterql.engine.arrays import Ints


def row_blocks(offsets: Ints, size: int) -> list[tuple[int, int]]:
    """(start, stop) pairs of whole rows, each with about `size` cells. There is always one at least."""
    cuts = np.searchsorted(offsets, np.arange(offsets[0] + size, offsets[-1], size)).tolist()
    return list(pairwise([0, *sorted({*cuts, len(offsets) - 1})]))


def offsets_of(lengths: Ints) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(offsets: Ints) -> Ints:
    """The row of each cell."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def drain(parts: list[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """Concatenate, and empty the list on the way, so that memory never holds the whole twice."""
    stop = sum(map(len, parts))
    whole = np.empty(stop, dtype)
    while parts:
        part = parts.pop()
        whole[stop - len(part) : stop] = part
        stop -= len(part)
    return whole
