"""DTW distances within a set of series: every pair, or each series' nearest others.

The pairs are cut into square tiles. The search for the nearest is exact. It skips a pair whose lower bound shows that
neither series would keep it, and abandons one whose cost gets that high (Rakthanmanon et al. 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import TypeVar

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.jit import kernel
from clusterql.engine.lanes import LANES
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw import cells, check_cells, checked, pair_costs
from clusterql.engine.series.dtw_bounds import ROUNDING, lower_bounds
from clusterql.errors import InputError

MAX_PAIRS = 100_000_000  # 1.6 GB of output; every pair of 14,142 series
TILE = 256  # series on a side
MAX_BOUNDED_VALUES = 4096  # in one series; the envelopes of longer ones would take too much time and memory at once
_CELLS_PER_SECOND = 1e10  # more than one core fills

Tile = tuple[Ints, Ints]
Measured = tuple[Ints, Ints, Floats]  # the two series of each pair, and their distance
Job = TypeVar("Job")


@dataclass(frozen=True)
class Pairs:
    a: Ints  # int32 positions, ascending
    b: Ints  # for each a: ascending, or with `top` nearest first
    distance: Floats


def dtw_pairs(series: SeriesSet, *, band: int | None = None, top: int | None = None) -> Pairs:
    """Each pair once, with a < b; or each series' `top` nearest others, ties going to the lower position."""
    if top is not None and top < 1:
        raise InputError(f"top is {top}. Give 1 or more, or NULL for every pair.")
    (series,) = checked(band, series)
    count = len(series)
    if count < 2:
        return Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    every_pair = count * (count - 1) // 2
    top = None if top is None else min(int(top), count - 1)
    wanted = every_pair if top is None else count * top
    if wanted > MAX_PAIRS:
        raise InputError(
            f"{count:,} series would give {wanted:,} pairs, over the limit of {MAX_PAIRS:,}. "
            "Set top to a small number, such as top := 5, for each series' nearest others only."
        )
    lengths = np.sort(series.lengths)
    sample = lengths[np.arange(min(count, 200)) * (count - 1) // (min(count, 200) - 1)]
    sizes = cells(sample[:, None], sample, band)
    np.fill_diagonal(sizes, 0)
    mean = sizes.sum() / (sizes.size - len(sample))
    check_cells(work := max(mean * every_pair, sizes.max() * LANES) * series.values.shape[1])
    seconds = work / _CELLS_PER_SECOND
    return _every_pair(series, band, seconds) if top is None else _nearest_others(series, band, top, seconds)


def _tiles(series: SeriesSet) -> list[Tile]:
    """Series of like length share a tile. Tiles near the diagonal come first, so that every series soon has a limit."""
    order = np.argsort(series.lengths, kind="stable")
    groups = [order[start:stop] for start, stop in runtime.blocks(len(order), TILE if len(order) > 512 else 2 * LANES)]
    return [(groups[at], groups[at + gap]) for gap in range(len(groups)) for at in range(len(groups) - gap)]


def _listed(tile: Tile, wanted: Bools) -> tuple[Ints, Ints]:
    """A tile's wanted pairs, each once, in an order that keeps the same series in the lanes for long."""
    rows, columns = tile
    padded = np.zeros((len(rows), -(-len(columns) // LANES) * LANES), bool)
    padded[:, : len(columns)] = np.triu(wanted, 1) if rows is columns else wanted
    batch, row, lane = np.nonzero(padded.reshape(len(rows), -1, LANES).swapaxes(0, 1))
    return rows[row], columns[batch * LANES + lane]


def _cover(
    tiles: list[Tile],
    prepare: Callable[[Tile], Job],
    measure: Callable[[Job], Measured],
    keep: Callable[[Ints, Ints, Floats], None],
    seconds: float,
) -> None:
    """Only `measure` may run on a worker. Tiles go there in growing waves, each prepared with what was kept so far."""
    if not runtime.workers():
        runtime.parallel(lambda tile: keep(*measure(prepare(tile))), tiles)
        return
    done, wave = 0, sum(rows is columns for rows, columns in tiles)
    while jobs := [prepare(tile) for tile in tiles[done : done + wave]]:
        for measured in runtime.spread(measure, jobs, seconds):
            keep(*measured)
        done, wave = done + wave, 2 * wave


def _every_pair(series: SeriesSet, band: int | None, seconds: float) -> Pairs:
    positions = np.arange(len(series), dtype=np.int32)
    later = len(series) - 1 - positions.astype(np.int64)
    first_slot = np.cumsum(later) - later
    distance, partners = np.empty(later.sum()), np.empty(later.sum(), np.int32)

    def measure(tile: Tile) -> Measured:
        a, b = _listed(tile, np.ones((len(tile[0]), len(tile[1])), bool))
        return a, b, np.sqrt(pair_costs(series, series, a, b, band))

    def keep(a: Ints, b: Ints, found: Floats) -> None:
        low, high = np.minimum(a, b), np.maximum(a, b)
        slots = first_slot[low] + high - low - 1
        distance[slots], partners[slots] = found, high

    _cover(_tiles(series), lambda tile: tile, measure, keep, seconds)
    return Pairs(np.repeat(positions, later), partners, distance)


def _nearest_others(series: SeriesSet, band: int | None, top: int, seconds: float) -> Pairs:
    count = len(series)
    # One heap a series, worst on top. The order in which threads fill them changes the work but not the result.
    distance, partners = np.full((count, top), np.inf), np.full((count, top), count, np.int32)
    lock = Lock()
    bounded = series.lengths.max() * series.values.shape[1] <= MAX_BOUNDED_VALUES

    def with_limits(tile: Tile) -> tuple[Tile, Floats, Floats]:
        with lock:
            return tile, distance[tile[0], 0] ** 2 / ROUNDING, distance[tile[1], 0] ** 2 / ROUNDING

    def measure(job: tuple[Tile, Floats, Floats]) -> Measured:
        tile, limit = job[0], np.empty(count)
        rows, columns = tile
        limit[rows], limit[columns] = job[1:]
        limits = np.maximum.outer(limit[rows], limit[columns])
        bounds = lower_bounds(series, rows, columns, band) if bounded and np.isfinite(limits).any() else 0.0
        a, b = _listed(tile, limits >= bounds)
        found = np.sqrt(pair_costs(series, series, a, b, band, limits=np.maximum(limit[a], limit[b])))
        finished = np.isfinite(found)
        return a[finished], b[finished], found[finished]

    def keep(a: Ints, b: Ints, found: Floats) -> None:
        with lock:
            _offer(distance, partners, a, b, found)
            _offer(distance, partners, b, a, found)

    def sort(block: tuple[int, int]) -> None:
        part = slice(*block)
        order = np.lexsort((partners[part], distance[part]))
        rows = np.arange(*block)[:, None]
        distance[part], partners[part] = distance[rows, order], partners[rows, order]

    _cover(_tiles(series), with_limits, measure, keep, seconds)
    runtime.parallel(sort, runtime.blocks(count, max(1, 2**18 // top)))
    return Pairs(np.repeat(np.arange(count, dtype=np.int32), top), partners.ravel(), distance.ravel())


@kernel
def _is_worse(distance: float, partner: int, than_distance: float, than_partner: int) -> bool:
    return distance > than_distance or (distance == than_distance and partner > than_partner)


@kernel
def _offer(distance: Floats, partners: Ints, a: Ints, b: Ints, found: Floats) -> None:
    """Put each b in the heap of its a, in place of the worst there, if it is better."""
    top = distance.shape[1]
    for pair in range(len(a)):
        heap, partner, hole, child = a[pair], b[pair], 0, 1
        if _is_worse(found[pair], partner, distance[heap, 0], partners[heap, 0]):
            continue
        while child < top:
            if child + 1 < top and _is_worse(
                distance[heap, child + 1], partners[heap, child + 1], distance[heap, child], partners[heap, child]
            ):
                child += 1
            if _is_worse(found[pair], partner, distance[heap, child], partners[heap, child]):
                break
            distance[heap, hole], partners[heap, hole] = distance[heap, child], partners[heap, child]
            hole, child = child, 2 * child + 1
        distance[heap, hole], partners[heap, hole] = found[pair], partner
