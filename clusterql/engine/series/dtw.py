"""Dynamic time warping (Sakoe and Chiba 1978): the root of the least sum of squared differences along a path.

`band` is the number of steps that a path may stray from the diagonal. Between series of unequal length it widens by
the difference, on the side of the longer one, so that a path always exists. A "cost" is a squared distance.
"""

from itertools import accumulate
from math import log2

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.engine.lanes import LANES
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw_kernel import Scratch, Side, advance
from clusterql.errors import InputError

MAX_CELLS = 2e13  # of all cost matrices of a call, times channels: about half an hour of one core
MAX_PATH_CELLS = 2**27  # of one matrix whose path is wanted: 1 GB
MAX_SERIES_VALUES = 2**21  # steps x channels of one series; the lanes take up to 768 bytes for each
MAX_VALUE = 1e140  # sums of squares stay finite, which also keeps every path inside its band
CELLS_PER_TASK = 2**22  # about 1 ms, which is worth a thread
_BLOCKS_AT_ONCE = 64  # bounds the memory for partial sums


def dtw(first: SeriesSet, second: SeriesSet, band: int | None = None) -> Floats:
    """The distance from `first[i]` to `second[i]`, for each i."""
    if len(first) != len(second):
        raise InputError(f"DTW got {len(first)} series to pair with {len(second)}. Give the same number of each.")
    if not len(first):
        return np.empty(0)
    first, second = checked(band, first, second)
    # A lone pair costs as much as a full batch.
    sizes = cells(first.lengths, second.lengths, band) * first.values.shape[1]
    check_cells(max(sizes.sum(), sizes.max() * LANES))
    order = np.lexsort((second.lengths, first.lengths))  # lanes of like length waste the least
    distance = np.empty(len(first))
    distance[order] = np.sqrt(pair_costs(first, second, order, order, band))
    return distance


def checked(band: int | None, *sets: SeriesSet) -> list[SeriesSet]:
    """Refuse what DTW cannot compare, and return the sets in the one array layout that the kernels are compiled for."""
    if band is not None and band < 0:
        raise InputError(f"band is {band}. Give a number of steps, 0 or more, or NULL for no band.")
    channels = [series.values.shape[1] for series in sets]
    if min(channels) != max(channels) or not channels[0]:
        counts = " and ".join(map(str, channels))
        raise InputError(f"The series have {counts} values at each step. Give them the same value columns.")
    for series in sets:
        if (size := int(series.lengths.max(initial=0)) * channels[0]) > MAX_SERIES_VALUES:
            raise InputError(
                f"A series has {size:,} values, over the limit of {MAX_SERIES_VALUES:,} for DTW. "
                "Average it over longer steps, or cut it into parts."
            )
        if not -MAX_VALUE <= series.values.min(initial=0) <= series.values.max(initial=0) <= MAX_VALUE:
            raise InputError(f"A series has a value beyond {MAX_VALUE:g}, too large to square. Scale the values down.")
    return [
        SeriesSet(np.require(s.values, float, ("C", "W")), np.require(s.offsets, np.int64, ("C", "W"))) for s in sets
    ]


def cells(rows: Ints | float, columns: Ints | float, band: int | None) -> Floats:
    """How many cells the band leaves in cost matrices of these sizes."""
    short, long = np.minimum(rows, columns, dtype=float), np.maximum(rows, columns, dtype=float)
    corner = 0.0 if band is None else np.maximum(short - 1 - float(band), 0)
    return short * long - corner * (corner + 1)


def check_cells(count: float) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"DTW would fill {count:.1e} cells, over the limit of {MAX_CELLS:.0e}. "
            "Set a narrower band, such as a tenth of the length, or use fewer or shorter series."
        )


def check_path_cells(height: int, width: int) -> None:
    if height * width > MAX_PATH_CELLS:
        raise InputError(
            f"Aligning these series takes a table of {height * width:,} cells, over the limit of {MAX_PATH_CELLS:,}. "
            "Set a narrower band, or use shorter series."
        )


def pair_costs(
    first: SeriesSet,
    second: SeriesSet,
    a: Ints,
    b: Ints,
    band: int | None,
    *,
    limits: Floats | None = None,
    sums: Floats | None = None,
) -> Floats:
    """The cost from `first[a[i]]` to `second[b[i]]`, for `checked` sets. It is fastest where b repeats every LANES.

    A cost above `limits[i]` may come back infinite. Or else, `sums`, shaped (steps of first, channels + 1), gains for
    each step of `first` the values that the paths align with it, and in the last column their number. If each of
    `first` is in one pair, it may have a further column, for the first row of `second.values` that each step meets.
    """
    costs = np.full(len(a), np.inf)
    if not len(a):
        return costs
    a, b, channels = a.astype(np.int64), b.astype(np.int64), first.values.shape[1]

    def run(block: tuple[int, int]) -> Floats:
        part = slice(*block)
        height, width, skew, _ = (
            whole if len(blocks) == 1 else _extent(first.offsets, second.offsets, a[part], b[part], 0)
        )
        radius = max(height, width) if band is None else min(int(band), max(height, width))
        diagonals = 2 * radius + 1 + skew
        row, walls, down, across = _vectors(
            width + 1, diagonals if radius < max(height, width) else 0, height * channels, width * channels
        )
        moves = np.empty((0 if sums is None else height, min(width, diagonals), 2), np.uint32)
        scratch, lanes = Scratch(row, walls, np.empty(LANES), moves), np.full((4, LANES), -1, np.int64)
        rows = Side(first.values, first.offsets, a[part], lanes[0], lanes[1], down)
        columns = Side(second.values, second.offsets, b[part], lanes[2], lanes[3], across)
        own_limits = np.empty(0) if limits is None else limits[part]
        own_sums = np.zeros((0, 0) if sums is None else sums.shape)
        pair = step = 0
        while True:
            pair, step = advance(rows, columns, scratch, radius, own_limits, costs[part], own_sums, pair, step)
            if pair >= len(rows.chosen):
                return own_sums
            runtime.checkpoint()

    whole = _extent(
        first.offsets, second.offsets, a, b, MAX_SERIES_VALUES if band is None else min(int(band), MAX_SERIES_VALUES)
    )
    batches = -(-len(a) // LANES)
    work = whole[3] / len(a) * batches * LANES * channels
    tasks = 2 ** max(0, round(log2(work / CELLS_PER_TASK)))  # a power of two divides well among cores
    blocks = runtime.blocks(len(a), LANES * -(-batches // tasks))
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        for partial in runtime.parallel(run, blocks[start : start + _BLOCKS_AT_ONCE]):
            if sums is not None:
                sums += partial
    return costs


@lean_kernel
def _extent(first: Ints, second: Ints, a: Ints, b: Ints, band: int) -> tuple[int, int, int, float]:
    """From the sets' offsets: the most rows and columns, the diagonals that unequal lengths add, and the work."""
    height, width, behind, ahead, work = 0, 0, 0, 0, 0.0
    for pair in range(len(a)):
        rows, columns = first[a[pair] + 1] - first[a[pair]], second[b[pair] + 1] - second[b[pair]]
        height, width = max(height, rows), max(width, columns)
        behind, ahead = max(behind, rows - columns), max(ahead, columns - rows)
        corner = max(min(rows, columns) - 1 - band, 0)
        work += rows * (columns + 8) - corner * (corner + 1)
    return height, width, behind + ahead, work


def _vectors(*counts: int) -> list[Floats]:
    """Zeros shaped (count, LANES) that start on a cache line, since a load across two lines costs double."""
    spare = np.zeros(sum(counts) * LANES + 8)
    start = -spare.ctypes.data % 64 // 8
    vectors = spare[start : start - 8].reshape(-1, LANES)
    return [vectors[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)]
