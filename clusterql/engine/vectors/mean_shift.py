"""Mean shift with a flat window (Comaniciu and Meer 2002): each point goes to the nearest peak of density.

Windows start from the occupied cells of a grid, fullest first. Where there are many, the rest go in waves, farthest
from the known peaks first, until a wave finds no new peak.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.labels import dense
from clusterql.engine.vectors.centroids import Centroids, Nearest
from clusterql.engine.vectors.core_distances import core_squares
from clusterql.engine.vectors.equal_rows import first_equal
from clusterql.engine.vectors.kd_search import ALL, CALL_WORK, Scratch, resume, scratch
from clusterql.engine.vectors.kd_tree import Tree, build, square_limit
from clusterql.engine.vectors.nearest import in_blocks, nearest, squared_distance
from clusterql.engine.vectors.seeding import sample
from clusterql.engine.vectors.tiles import WIDTH, count_lanes, first_lane, near_box, near_point, sum_lanes
from clusterql.errors import InputError

MOST_WORK = 2e12  # peaks times points times columns, with overheads
_WAVE_WORK = 2**31  # windows times points times columns, in the first wave
_GRID_COLUMNS = 3  # beyond these a cell is wider than a window, and most points are seeds themselves
_GOLDEN = (5**0.5 - 1) / 2
_ROUNDS = 300
_SETTLED = 1e-3  # of the bandwidth
_SAMPLE = 2000
_SAMPLE_CELLS = 32_000  # wide points get a smaller sample
_FEWEST_INSIDE = 8  # points in the narrowest window that is tried
_RUNG = 1.12  # from one bandwidth that is tried to the next
_WIDEST_RANGE = 30
_SHORTEST_RUN = 3
_STRAY_SHARE = 0.005  # a peak with less of the points is not counted


@dataclass(frozen=True)
class Peaks(Nearest):
    model: Centroids
    bandwidth: float


class _Windows(NamedTuple):
    centres: Floats  # tiles
    moving: Ints  # by tile, a mask
    counts: Ints  # by slot: the points inside
    rounds: Ints  # by tile


def mean_shift(points: Floats, bandwidth: float | None = None, start: Labels | None = None) -> Peaks:
    """`start` is not used: a flat window settles in many places, so the labels do not tell where the peaks were."""
    tree = build(points)
    if bandwidth is None:
        bandwidth = _estimate_bandwidth(points, tree)
    peaks = _find_peaks(points, tree, bandwidth)
    labels, distance = nearest(points, peaks)
    used, labels = dense(labels)
    return Peaks(labels, distance, Centroids(peaks[used]), bandwidth)


def _find_peaks(points: Floats, tree: Tree, bandwidth: float) -> Floats:
    limit = square_limit(bandwidth, points)
    seeds = _seeds(points, bandwidth)
    leaf_sums = tree.tiles.sum(axis=2)
    peaks: Floats = np.empty((0, points.shape[1]))
    counts: Ints = np.empty(0, np.int64)
    wave = max(2 * WIDTH, min(_WAVE_WORK // points.size, 4096 if points.shape[1] <= _GRID_COLUMNS else 0))
    while len(seeds):
        known = len(peaks)
        found, inside = _climb(tree, leaf_sums, seeds[:wave], limit)
        peaks, counts = _highest(np.vstack([peaks, found]), np.append(counts, inside), limit)
        if len(seeds) <= wave or len(peaks) <= known:
            break
        seeds, wave = seeds[wave:], 2 * wave
        distances = nearest(seeds, peaks)[1]
        seeds = seeds[np.argsort(-distances, kind="stable")[: np.count_nonzero(distances > bandwidth)]]
        if len(peaks) > WIDTH and (len(peaks) + len(seeds)) * (points.size + 6 * len(points)) > MOST_WORK:
            raise InputError(
                f"a bandwidth of {bandwidth:g} leaves up to {len(peaks) + len(seeds):,} peaks among {len(points):,} "
                "rows, which would take too long. Use a larger bandwidth, or dbscan or kmeans"
            )
    return peaks


def _estimate_bandwidth(points: Floats, tree: Tree) -> float:
    """On a sample, the middle of the longest run of bandwidths that give one number of peaks, above 1."""
    size = max(_SAMPLE // 4, min(_SAMPLE_CELLS // points.shape[1], _SAMPLE))
    points = sample(points, size, np.random.default_rng(0))
    count = len(points)
    tree = tree if count == len(tree.order) else build(points)
    reaches = (np.sqrt(core_squares(tree, max(k, 2))[:count]) for k in (max(_FEWEST_INSIDE, count // 100), count // 3))
    narrow, wide = sorted(float(np.median(reach) or np.mean(reach)) for reach in reaches)
    if not wide:
        # Only copies of a few points, which a window that holds no two of them keeps apart.
        distinct = points[first_equal(points) == np.arange(count)]
        return float(np.sqrt(core_squares(build(distinct), 2)[: len(distinct)].min())) / 2 or 1.0
    narrow = max(narrow, wide / _WIDEST_RANGE)
    ladder = wide / _RUNG ** np.arange(1 + int(np.log(wide / narrow) / np.log(_RUNG)))
    found = []
    for bandwidth in ladder:
        sizes = np.bincount(nearest(points, _find_peaks(points, tree, bandwidth))[0])
        found.append(np.count_nonzero(sizes >= max(2, _STRAY_SHARE * count)))
        if found[-1] ** 2 > 2 * count:
            break
    rungs = np.arange(len(found))
    runs = [run for run in np.split(rungs, np.flatnonzero(np.diff(found)) + 1) if found[run[0]] > 1] or [rungs]
    best = max(reversed(runs), key=len)
    if len(best) < _SHORTEST_RUN:  # no number stands out, so take the middle of them all
        best = np.concatenate(runs)
    return float(np.sqrt(ladder[best[0]]) * np.sqrt(ladder[best[-1]]))


def _seeds(points: Floats, bandwidth: float) -> Floats:
    """The centres of the occupied cells, and the points that the window of their own cell does not reach."""
    with np.errstate(over="ignore", invalid="ignore"):
        centres = np.round(np.divide(points, bandwidth, dtype=np.float64)) * bandwidth
        seeds = np.where(np.linalg.norm(centres - points, axis=1, keepdims=True) < bandwidth, centres, points)
    sizes = np.bincount(first_equal(seeds))
    first = np.flatnonzero(sizes)
    # The points may be sorted, and a wave should come from all over.
    return seeds[first[np.argsort(first * _GOLDEN % 1 - sizes[first], kind="stable")]]


def _climb(tree: Tree, leaf_sums: Floats, seeds: Floats, limit: float) -> tuple[Floats, Ints]:
    """Where each window settles, and how many points it holds there."""
    centres = build(seeds).tiles  # nearby windows share a tile
    tiles, columns, _ = centres.shape
    moving = np.full(tiles, ALL)
    moving[-1] >>= tiles * WIDTH - len(seeds)
    windows = _Windows(centres, moving, np.zeros(tiles * WIDTH, np.int64), np.zeros(tiles, np.int64))

    def block(start: int, stop: int) -> None:
        resume(_shift, tree, scratch(tree, (WIDTH, columns)), start, stop, leaf_sums, windows, limit)

    runtime.checkpoint("climbing")
    in_blocks(block, tiles, 1 + 400_000 // tree.tiles.size)
    return centres.transpose(0, 2, 1).reshape(-1, columns)[: len(seeds)], windows.counts[: len(seeds)]


def _highest(peaks: Floats, counts: Ints, limit: float) -> tuple[Floats, Ints]:
    """Drop each peak that has a higher one within a bandwidth."""
    order = np.lexsort((-peaks[:, 0], -counts))
    peaks, counts = peaks[order], counts[order]
    kept = np.ones(len(peaks), np.bool_)
    for start, stop in runtime.blocks(len(peaks), 1 + 100_000_000 // peaks.size):
        runtime.checkpoint()
        _suppress(peaks, start, stop, limit, kept)
    return peaks[kept], counts[kept]


@lean_kernel
def _suppress(peaks: Floats, start: int, stop: int, limit: float, kept: Bools) -> None:
    for peak in range(start, stop):
        if kept[peak]:
            for lower in range(peak + 1, len(peaks)):
                kept[lower] &= squared_distance(peaks, peak, peaks, lower) >= limit


@lean_kernel
def _shift(tree: Tree, space: Scratch, tile: int, stop: int, leaf_sums: Floats, windows: _Windows, limit: float) -> int:
    """Move each window to the mean of its points, again and again."""
    centres, sums, reads = windows.centres, space.notes, 0
    while tile < stop and reads * centres.shape[1] < CALL_WORK:
        reads += _gather(tree, space, tile, leaf_sums, windows, limit)
        lanes = windows.moving[tile]
        while lanes:
            lane, lanes = first_lane(lanes), lanes & (lanes - 1)
            count, moved = windows.counts[tile * WIDTH + lane], 0.0
            for column in range(centres.shape[1] if count else 0):
                mean = sums[lane, column] / count
                moved += (mean - centres[tile, column, lane]) ** 2
                centres[tile, column, lane] = mean
            if moved <= _SETTLED**2 * limit:
                windows.moving[tile] &= ~(1 << lane)
        windows.rounds[tile] += 1
        if not windows.moving[tile] or windows.rounds[tile] == _ROUNDS:
            tile += 1
    return tile


@lean_step
def _gather(tree: Tree, space: Scratch, tile: int, leaf_sums: Floats, windows: _Windows, limit: float) -> int:
    """Count and sum the points in each moving window."""
    tiles, limits, squares, sums = tree.tiles, space.limits, space.squares, space.notes
    stack, moving = space.stack, windows.moving[tile]
    for lane in range(WIDTH):
        limits[lane] = limit
        if moving >> lane & 1:
            windows.counts[tile * WIDTH + lane] = 0
            for column in range(tiles.shape[1]):
                sums[lane, column] = 0.0
    stack[0], depth, reads = 1, 1, 0
    while depth:
        depth, reads = depth - 1, reads + 1
        node = stack[depth]
        lanes = near_box(windows.centres, tile, tree.low, tree.high, node, limits) & moving
        if lanes and node < tree.base:
            stack[depth], stack[depth + 1], depth = 2 * node + 1, 2 * node, depth + 2
            continue
        leaf = node - tree.base
        while lanes:
            lane, lanes, reads = first_lane(lanes), lanes & (lanes - 1), reads + 2
            found = near_point(tiles, leaf, windows.centres, tile, lane, limit, squares)
            windows.counts[tile * WIDTH + lane] += count_lanes(found)
            for column in range(tiles.shape[1] if found else 0):
                whole = found == ALL
                sums[lane, column] += leaf_sums[leaf, column] if whole else sum_lanes(tiles, leaf, column, found)
    return reads
