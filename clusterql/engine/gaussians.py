"""Log densities and weighted estimates of Gaussians: the part of EM that mixtures and hidden Markov models share.

Points come as `columns`, shaped (channels, points), so that the inner loops run over points and vectorize. Covariances
are (components, channels) when diagonal and (components, channels, channels) when full. Kernels see both as the rows
of a lower triangle, (components, channels, 1 or channels), where a row of width 1 holds the diagonal entry.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import kernel_with
from clusterql.errors import InputError

# Both are shares of a channel's squared spread. The scatter keeps a component of a few points from collapsing onto
# them, and the variance does so for one of many equal points.
PRIOR_SCATTER = 1e-2
LEAST_VARIANCE = 1e-6
LARGEST_VALUE = 1e100  # sums of squares stay finite
SPREAD_SAMPLE = 4096
WIDE = 48  # channels from which matrix products outrun the kernels on full covariances
TILE = 256  # points whose deviations stay in the first-level cache

vectorized = kernel_with(fastmath={"reassoc", "contract"})


def as_columns(points: Floats) -> Floats:
    """A fresh (channels, points) copy, so that kernels meet one array type only."""
    return np.array(points.T, dtype=np.float64, order="C")


def centre_and_spread(columns: Floats) -> tuple[Floats, Floats]:
    """Each channel's median, and a standard deviation that far outliers do not inflate. It is 0 where constant."""
    lowest, highest = columns.min(axis=1), columns.max(axis=1)
    if not (np.all(lowest >= -LARGEST_VALUE) and np.all(highest <= LARGEST_VALUE)):
        raise InputError(f"a value lies beyond {LARGEST_VALUE:g}, too large to square; scale the columns first")
    ordered = np.sort(columns[:, :: max(1, columns.shape[1] // SPREAD_SAMPLE)], axis=1)
    length = ordered.shape[1]
    tail = min(length // 100 + 1, (length - 1) // 4)
    spread = ordered[:, tail : length - tail].std(axis=1)
    for channel in np.flatnonzero(ordered[:, tail] == ordered[:, length - tail - 1]):
        spread[channel] = columns[channel].std()
    extent = highest - lowest
    return ordered[:, length // 2], np.where(extent > 0, np.maximum(spread, 1e-12 * extent + 1 / LARGEST_VALUE), 0.0)


@dataclass(frozen=True)
class Densities:
    """Gaussians in the form in which they are quick to evaluate."""

    means: Floats  # (components, channels)
    whiteners: Floats  # rows of the inverse Cholesky factors
    log_peaks: Floats  # (components,), the log density at the mean

    @classmethod
    def of(cls, means: Floats, covariances: Floats) -> "Densities":
        if covariances.ndim == 2:
            diagonals = 1 / np.sqrt(covariances)
            whiteners = diagonals[:, :, None]
        else:
            runtime.checkpoint()  # with thousands of channels, each factoring takes seconds
            # Factoring the correlations keeps channels of very different scale from costing precision.
            deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))[:, None, :]
            factors = np.linalg.cholesky(covariances / deviations / deviations.mT)
            whiteners = np.linalg.inv(factors) / deviations
            diagonals = whiteners.diagonal(axis1=1, axis2=2)
        log_peaks = np.log(diagonals).sum(axis=1) - 0.5 * means.shape[1] * np.log(2 * np.pi)
        return cls(np.array(means, np.float64, order="C"), np.ascontiguousarray(whiteners, np.float64), log_peaks)

    def log(self, columns: Floats, start: int, stop: int) -> Floats:
        """The log density of points start..stop under each component, shaped (components, points)."""
        result = np.empty((len(self.means), stop - start))
        if self.whiteners.shape[2] >= WIDE:
            for logs, mean, whitener in zip(result, self.means, self.whiteners, strict=True):
                whitened = whitener @ (columns[:, start:stop] - mean[:, None])
                np.einsum("cp,cp->p", whitened, whitened, out=logs)
            return self.log_peaks[:, None] - 0.5 * result
        scratch = np.empty((len(columns) + 1, TILE))
        _log_densities(columns, start, self.means, self.whiteners, self.log_peaks, scratch, result)
        return result


@dataclass(frozen=True)
class Moments:
    """Weighted sums of deviations from `origins`. With origins near the means, no offset costs precision."""

    origins: Floats  # (components, channels)
    counts: Floats  # (components,)
    sums: Floats  # (components, channels)
    products: Floats  # shaped like the covariances; of a full matrix, the lower triangle

    @classmethod
    def of(cls, columns: Floats, start: int, weights: Floats, origins: Floats, full: bool) -> "Moments":
        """Sum over the points from `start` on, of which `weights` (components, points) has one column each."""
        components, channels = origins.shape
        sums = np.zeros((components, channels))
        products = np.zeros((components, channels, channels if full else 1))
        if products.shape[2] >= WIDE:
            for component, shares in enumerate(weights):
                held = np.flatnonzero(shares)  # in many dimensions, most points have no share in most components
                deviations = columns[:, start + held] - origins[component][:, None]
                weighted = deviations * shares[held]
                sums[component], products[component] = weighted.sum(axis=1), np.tril(weighted @ deviations.T)
        else:
            _add_moments(columns, start, weights, origins, np.empty((channels + 1, TILE)), sums, products)
        return cls(origins, weights.sum(axis=1), sums, products if full else products[:, :, 0])

    def __getitem__(self, components: Ints | slice) -> "Moments":
        return Moments(*(part[components] for part in (self.origins, self.counts, self.sums, self.products)))

    def __add__(self, other: "Moments") -> "Moments":
        """Pool two sets of points that were summed about the same origins."""
        return Moments(self.origins, self.counts + other.counts, self.sums + other.sums, self.products + other.products)

    def estimate(self, spread: Floats, blur: float = 0.0) -> tuple[Floats, Floats]:
        """The M step. `spread` is that of `centre_and_spread`, and `blur` times its square is added to each variance.

        A constant channel has variance 1 in every component, so that it favours none.
        """
        counts = np.maximum(self.counts, 1e-10)[:, None]
        shifts = self.sums / counts
        ridge = spread**2 * (PRIOR_SCATTER / counts + LEAST_VARIANCE + blur) + (spread == 0)
        rounding = 1e-12  # outweighs what the subtraction can lose, so the result is positive definite
        if self.products.ndim == 2:
            return self.origins + shifts, self.products / counts * (1 + rounding) - shifts**2 + ridge
        second = self.products / counts[:, :, None]
        covariances = second + second.mT - shifts[:, :, None] * shifts[:, None, :]
        diagonal = np.einsum("kii->ki", second) * (1 + rounding) - shifts**2 + ridge
        np.einsum("kii->ki", covariances)[:] = diagonal
        return self.origins + shifts, covariances


@vectorized
def _deviate(columns: Floats, start: int, length: int, origin: Floats, deviations: Floats) -> None:
    for channel in range(len(origin)):
        values, centre = columns[channel, start:], origin[channel]
        for point in range(length):
            deviations[channel, point] = values[point] - centre


@vectorized
def _log_densities(
    columns: Floats, start: int, means: Floats, whiteners: Floats, log_peaks: Floats, scratch: Floats, result: Floats
) -> None:
    components, channels, width = whiteners.shape
    whitened = scratch[channels]
    for tile in range(0, result.shape[1], TILE):
        length = min(TILE, result.shape[1] - tile)
        for component in range(components):
            _deviate(columns, start + tile, length, means[component], scratch)
            logs, peak = result[component, tile:], log_peaks[component]
            for point in range(length):
                logs[point] = peak
            for row in range(channels):
                weight = whiteners[component, row, min(row, width - 1)]
                if width == 1:
                    for point in range(length):
                        logs[point] -= 0.5 * (weight * scratch[row, point]) ** 2
                    continue
                for point in range(length):
                    whitened[point] = weight * scratch[row, point]
                for column in range(row):
                    weight = whiteners[component, row, column]
                    for point in range(length):
                        whitened[point] += weight * scratch[column, point]
                for point in range(length):
                    logs[point] -= 0.5 * whitened[point] ** 2


@vectorized
def _add_moments(
    columns: Floats, start: int, weights: Floats, origins: Floats, scratch: Floats, sums: Floats, products: Floats
) -> None:
    components, channels, width = products.shape
    weighted = scratch[channels]
    for tile in range(0, weights.shape[1], TILE):
        length = min(TILE, weights.shape[1] - tile)
        for component in range(components):
            _deviate(columns, start + tile, length, origins[component], scratch)
            shares = weights[component, tile:]
            for row in range(channels):
                total = square = 0.0
                for point in range(length):
                    value = shares[point] * scratch[row, point]
                    weighted[point] = value
                    total += value
                    square += value * scratch[row, point]
                sums[component, row] += total
                products[component, row, min(row, width - 1)] += square
                for column in range(min(row, width - 1)):
                    product = 0.0
                    for point in range(length):
                        product += weighted[point] * scratch[column, point]
                    products[component, row, column] += product
