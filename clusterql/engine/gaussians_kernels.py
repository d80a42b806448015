"""The loops behind `gaussians`, which gives the arrays' shapes.

Points are taken a tile at a time, in which vector `slot * channels + channel` holds a channel of LANES points.
"""

import math

from clusterql.engine.arrays import Floats
from clusterql.engine.jit import LEAN, kernel_with, lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import LANES, broadcast, lane_sum, load, multiply_add, store

TILE = 8 * LANES  # points whose deviations stay in the first-level cache
LEAST_LOG_DENSITY = -1e290
ROUNDING = 1e-12  # of a second moment; it outweighs what taking off the mean can lose

vectorized = kernel_with(**LEAN, fastmath={"reassoc", "contract"})  # its sums may run in any order


def scratch_size(channels: int) -> int:
    return (2 * channels + 2) * TILE + 8


@lean_step
def _to_cache_line(scratch: Floats) -> int:
    """The floats to skip, since a load across two cache lines costs double."""
    return (64 - int(scratch.ctypes.data) % 64) // 8


@lean_step
def _gather(rows: Floats, start: int, length: int, tile: Floats) -> None:
    """The last vectors are filled up with zeros."""
    whole = length // LANES
    for row in range(len(rows)):
        values = rows[row, start:]
        for slot in range(whole):
            store(tile, slot * len(rows) + row, load(values, slot))
        if whole * LANES < length:
            store(tile, whole * len(rows) + row, broadcast(0.0))
            for lane in range(length - whole * LANES):
                tile[unsigned((whole * len(rows) + row) * LANES + lane)] = values[unsigned(whole * LANES + lane)]


@lean_kernel
def log_densities(
    columns: Floats, start: int, means: Floats, whiteners: Floats, log_peaks: Floats, scratch: Floats, result: Floats
) -> None:
    components, channels, width = whiteners.shape
    tile, zero, one = scratch[_to_cache_line(scratch) :], broadcast(0.0), broadcast(1.0)
    deviations = tile[channels * TILE :]
    for first in range(0, result.shape[1], TILE):
        length = min(TILE, result.shape[1] - first)
        _gather(columns, start + first, length, tile)
        for component in range(components):
            whitener, logs = whiteners[component], result[component, first:]
            for slot in range((length + LANES - 1) // LANES):
                square = zero
                for row in range(channels):
                    gap = multiply_add(broadcast(-means[component, row]), one, load(tile, slot * channels + row))
                    if width == 1:
                        whitened = multiply_add(broadcast(whitener[row, 0]), gap, zero)
                        square = multiply_add(whitened, whitened, square)
                    else:
                        store(deviations, row, gap)
                for pair in range((channels + 1) // 2 if width > 1 else 0):  # two rows share each load
                    upper, lower, row = zero, zero, channels - 1 - 2 * pair
                    for column in range(row + 1):
                        gap = load(deviations, column)
                        upper = multiply_add(broadcast(whitener[unsigned(max(row - 1, 0)), column]), gap, upper)
                        lower = multiply_add(broadcast(whitener[unsigned(row), column]), gap, lower)
                    square = multiply_add(lower, lower, multiply_add(upper, upper, square) if row else square)
                found = multiply_add(square, broadcast(-0.5), broadcast(log_peaks[component]))
                if (slot + 1) * LANES <= length:
                    store(logs, slot, found)
                else:
                    store(deviations, 0, found)
                    for lane in range(length - slot * LANES):
                        logs[unsigned(slot * LANES + lane)] = deviations[lane]


@lean_kernel
def add_moments(
    columns: Floats,
    start: int,
    weights: Floats,
    origins: Floats,
    scratch: Floats,
    counts: Floats,
    sums: Floats,
    products: Floats,
) -> None:
    components, channels, width = products.shape
    tile, zero, one = scratch[_to_cache_line(scratch) :], broadcast(0.0), broadcast(1.0)
    deviations, shares = tile[channels * TILE :], tile[2 * channels * TILE :]
    weighted = shares[TILE:]
    for first in range(0, weights.shape[1], TILE):
        length = min(TILE, weights.shape[1] - first)
        slots = (length + LANES - 1) // LANES
        _gather(columns, start + first, length, tile)
        for component in range(components):
            _gather(weights[component : component + 1], first, length, shares)
            total = zero
            for slot in range(slots):
                total = multiply_add(load(shares, slot), one, total)
            counts[component] += lane_sum(total)
            for row in range(channels):
                total, square, origin = zero, zero, broadcast(-origins[component, row])
                for slot in range(slots):
                    gap = multiply_add(origin, one, load(tile, slot * channels + row))
                    value = multiply_add(load(shares, slot), gap, zero)
                    total, square = multiply_add(value, one, total), multiply_add(value, gap, square)
                    if width > 1:
                        store(deviations, row * slots + slot, gap)
                        store(weighted, slot, value)
                sums[component, row] += lane_sum(total)
                products[component, row, unsigned(min(row, width - 1))] += lane_sum(square)
                for column in range(min(row, width - 1)):
                    total = zero
                    for slot in range(slots):
                        total = multiply_add(load(weighted, slot), load(deviations, column * slots + slot), total)
                    products[component, row, column] += lane_sum(total)


@vectorized
def whiten(factors: Floats, first: int, last: int, whiteners: Floats, log_peaks: Floats) -> bool:
    """Turn rows first..last of each covariance into those of its Cholesky factor, if it is positive definite.

    The same rows of `whiteners`, which start as zeros, get the factor's inverse, and `log_peaks` its diagonal's logs.
    """
    for component in range(len(factors)):
        factor, inverse = factors[component], whiteners[component]
        for row in range(first, last):
            diagonal = min(row, factor.shape[1] - 1)
            variance = factor[row, diagonal]
            for column in range(diagonal):
                known = 0.0
                for inner in range(column):
                    known += factor[unsigned(row), inner] * factor[column, inner]
                factor[row, column] = (factor[row, column] - known) * inverse[column, column]
                variance -= factor[row, column] * factor[row, column]
            if not variance > 0:
                return False
            inverse[row, diagonal] = scale = 1 / math.sqrt(variance)
            for column in range(diagonal):
                weight = -scale * factor[row, column]
                for inner in range(column + 1):
                    inverse[unsigned(row), inner] += weight * inverse[column, inner]
            log_peaks[component] += math.log(scale)
    return True


@lean_kernel
def estimate(
    counts: Floats, sums: Floats, products: Floats, scatter: Floats, variance: Floats, shifts: Floats, result: Floats
) -> None:
    """The means' `shifts` from the origins, and the covariances, whose diagonals gain `scatter / count + variance`."""
    components, channels, width = products.shape
    for component in range(components):
        count, shift = max(counts[component], 1e-10), shifts[component]
        for row in range(channels):
            shift[row], diagonal = sums[component, row] / count, min(row, width - 1)
            for column in range(diagonal):
                entry = products[component, row, column] / count - shift[row] * shift[column]
                result[component, row, column] = result[component, column, row] = entry
            own = products[component, row, diagonal] / count * (1 + ROUNDING) - shift[row] * shift[row]
            result[component, row, diagonal] = own + (scatter[row] / count + variance[row])


@lean_kernel
def subtract_highest(logs: Floats, least: float, highest: Floats) -> None:
    """Find each point's highest log, and turn the logs into differences from it, of at least `least`."""
    components, length = logs.shape
    for point in range(length):
        highest[point] = LEAST_LOG_DENSITY
    for component in range(components):
        for point in range(length):
            highest[point] = logs[component, point] if logs[component, point] > highest[point] else highest[point]
    for component in range(components):
        for point in range(length):
            log = logs[component, point]
            ratio = (log if log > LEAST_LOG_DENSITY else LEAST_LOG_DENSITY) - highest[point]  # a NaN from overflow too
            logs[component, point] = ratio if ratio > least else least


@lean_kernel
def normalize(shares: Floats, negligible: float, factors: Floats) -> None:
    """Scale each point's shares to a sum of 1. `factors` start as zeros. A share up to `negligible` becomes 0."""
    components, length = shares.shape
    for component in range(components):
        for point in range(length):
            factors[point] += shares[component, point]
    for point in range(length):
        factors[point] = 1 / factors[point]
    for component in range(components):
        for point in range(length):
            share = shares[component, point]
            shares[component, point] = share * factors[point] if share > negligible else 0.0
