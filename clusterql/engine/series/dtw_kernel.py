"""The DTW recurrence (Sakoe and Chiba 1978), for LANES pairs of series at a time.

Each lane holds one pair, with lengths and a band of its own, and no lane's result depends on another's. The first
series of a pair runs down the rows of the cost matrix and the second along its columns. Only one row is kept; for
paths, two bits a cell say where each came from.
"""

from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.lanes import LANES, add_squared_gap, below, broadcast, greater, lesser, load, store

WORK_PER_CALL = 1 << 24  # cells x channels of one lane: about 0.1 s
ROWS_PER_LOOK = 8  # between looks at whether every lane is past its limit


class Side(NamedTuple):
    """The first or the second series of all pairs."""

    values: Floats
    offsets: Ints
    chosen: Ints  # (pairs,) positions in the set
    held: Ints  # (LANES,) the series in each lane, or -1
    lengths: Ints  # (LANES,)
    steps: Floats  # (longest x channels, LANES); finite but meaningless past a lane's length


class Scratch(NamedTuple):
    row: Floats  # (columns + 1, LANES); slot j + 1 is column j
    walls: Floats  # (diagonals, LANES); infinite outside a lane's band, else 0
    limits: Floats  # (LANES,)
    moves: Ints  # (rows, widest row, 2) uint32, a bit a lane: up beats the diagonal; left beats both. May be empty.


@lean_step
def _interleave(side: Side, first_pair: int) -> int:
    """Put a batch's series in the lanes, and return the greatest length. Spare lanes repeat the last pair."""
    last_pair, channels = len(side.chosen) - 1, side.values.shape[1]
    longest, alike = 0, True
    for lane in range(LANES):
        alike &= side.chosen[min(first_pair + lane, last_pair)] == side.chosen[first_pair]
    for lane in range(LANES):
        series = side.chosen[min(first_pair + lane, last_pair)]
        start = side.offsets[series]
        length = side.offsets[series + 1] - start
        if side.held[lane] != series and not alike:
            for slot in range(np.uint64(length * channels)):
                side.steps[slot, lane] = side.values.flat[start * channels + np.int64(slot)]
        side.held[lane], side.lengths[lane] = series, length
        longest = max(longest, length)
    if alike:
        for at in range(length * channels):
            store(side.steps, at, broadcast(side.values.flat[start * channels + at]))
    return longest


@lean_step
def _build_walls(rows: Side, columns: Side, band: int, walls: Floats) -> tuple[int, int, bool]:
    """How far the lanes' bands reach behind and ahead of the diagonal, and whether they differ, so need walls."""
    least = most = columns.lengths[0] - rows.lengths[0]
    for lane in range(LANES):
        surplus = columns.lengths[lane] - rows.lengths[lane]
        least, most = min(least, surplus), max(most, surplus)
    behind, ahead = band + max(0, -least), band + max(0, most)
    walled = least != most and len(walls) > 0
    if walled:
        for lane in range(LANES):
            surplus = columns.lengths[lane] - rows.lengths[lane]
            for diagonal in range(-behind, ahead + 1):
                inside = min(0, surplus) - band <= diagonal <= max(0, surplus) + band
                walls[diagonal + behind, lane] = 0.0 if inside else np.inf
    return behind, ahead, walled


@lean_step
def _fill_row(
    rows: Side, columns: Side, scratch: Scratch, i: int, start: int, stop: int, wall: int, channels: int, trace: bool
) -> None:
    """cost[i, j] = gap ** 2 + min(up, diagonal, left). `wall` is the slot in `walls` of the first cell, or -1."""
    left = broadcast(np.inf)
    diagonal = load(scratch.row, start)
    store(scratch.row, start, left)
    value = load(rows.steps, i * channels)
    for j in range(start, stop):
        up = load(scratch.row, j + 1)
        earlier = lesser(up, diagonal)
        if trace:
            scratch.moves[i, np.uint64(j - start), 0] = below(up, diagonal)
            scratch.moves[i, np.uint64(j - start), 1] = below(left, earlier)
        left = add_squared_gap(lesser(left, earlier), value, load(columns.steps, j * channels))
        for channel in range(1, channels):
            left = add_squared_gap(
                left, load(rows.steps, i * channels + channel), load(columns.steps, j * channels + channel)
            )
        if wall >= 0:
            left = greater(left, load(scratch.walls, wall + j - start))
        store(scratch.row, j + 1, left)
        diagonal = up


@lean_step
def _is_hopeless(scratch: Scratch, start: int, stop: int) -> bool:
    """Every path crosses this row, and costs only grow along a path."""
    least = broadcast(np.inf)
    for j in range(start, stop):
        least = lesser(least, load(scratch.row, j + 1))
    return below(load(scratch.limits, 0), least) == (1 << LANES) - 1


@lean_step
def _add_path(rows: Side, columns: Side, moves: Ints, lane: int, behind: int, sums: Floats) -> None:
    """Walk a lane's path backwards, adding each column's values, and a count of one, to the row that it meets.

    Where `sums` has a further column, that gets the first step of the second set that the row meets.
    """
    channels = rows.values.shape[1]
    row_start, column_start = rows.offsets[rows.held[lane]], columns.offsets[columns.held[lane]]
    i, j = rows.lengths[lane] - 1, columns.lengths[lane] - 1
    while i >= 0 and j >= 0:
        target, cell = np.uint64(row_start + i), np.uint64(j - max(0, i - behind))
        for channel in range(channels):
            sums[target, channel] += columns.values[np.uint64(column_start + j), channel]
        sums[target, channels] += 1.0
        if sums.shape[1] > channels + 1:
            sums[target, channels + 1] = column_start + j
        up, left = moves[np.uint64(i), cell, 0] >> lane & 1, moves[np.uint64(i), cell, 1] >> lane & 1
        i -= 1 - left
        j -= left | (1 - up)


@lean_kernel
def advance(
    rows: Side,
    columns: Side,
    scratch: Scratch,
    band: int,
    limits: Floats,
    costs: Floats,
    sums: Floats,
    pair: int,
    i: int,
) -> tuple[int, int]:
    """Work for a moment from row `i` of the batch that starts at `pair`, and return where to go on.

    `costs` starts infinite, and may stay so where it would pass `limits`. `limits` and `sums` may be empty.
    """
    channels, trace, work = rows.values.shape[1], len(sums) > 0, 0
    while pair < len(costs):
        height, width = _interleave(rows, pair), _interleave(columns, pair)
        behind, ahead, walled = _build_walls(rows, columns, band, scratch.walls)
        used, shortest = min(LANES, len(costs) - pair), height
        for lane in range(LANES):
            shortest = min(shortest, rows.lengths[lane])
            scratch.limits[lane] = limits[pair + min(lane, used - 1)] if len(limits) else np.inf
        if i == 0:
            for slot in range(width + 1):
                store(scratch.row, slot, broadcast(np.inf if slot else 0.0))
        while i < height:
            if work > WORK_PER_CALL:
                return pair, i
            start, stop = max(0, i - behind), min(width, i + ahead + 1)
            wall = start - i + behind if walled else -1
            # The constants let LLVM strip the two most common cases down to the bare recurrence.
            if channels > 1 or walled:
                _fill_row(rows, columns, scratch, i, start, stop, wall, channels, trace)
            elif trace:
                _fill_row(rows, columns, scratch, i, start, stop, -1, 1, True)
            else:
                _fill_row(rows, columns, scratch, i, start, stop, -1, 1, False)
            work += (stop - start + 8) * channels
            i += 1
            if i >= shortest:
                for lane in range(used):
                    if rows.lengths[lane] == i:
                        costs[pair + lane] = scratch.row[columns.lengths[lane], lane]
            if len(limits) and i % ROWS_PER_LOOK == 0 and _is_hopeless(scratch, start, stop):
                break
        if trace:
            for lane in range(used):
                _add_path(rows, columns, scratch.moves, lane, behind, sums)
        pair, i = pair + LANES, 0
    return pair, i
