"""Log densities and weighted estimates of Gaussians: the part of EM that mixtures and hidden Markov models share.

Points come as `columns`, shaped (channels, points), so that the inner loops run over points and vectorize. Covariances
are (components, channels) when diagonal and (components, channels, channels) when full. Kernels see both as the rows
of a lower triangle, (components, channels, 1 or channels), where a row of width 1 holds the diagonal entry.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine import gaussians_kernels as kernels
from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.errors import InputError

# Both are shares of a channel's squared spread. The scatter keeps a component of a few points from collapsing onto
# them, and the variance does so for one of many equal points.
PRIOR_SCATTER = 1e-2
LEAST_VARIANCE = 1e-6
LARGEST_VALUE = 1e100  # sums of squares stay finite
SPREAD_SAMPLE = 4096
WIDE = 48  # channels from which matrix products outrun the kernel on full covariances' moments
_SLIGHT = 1e-12  # a share that those products leave out
_FACTORING_WORK = 500_000_000  # between checkpoints


def as_columns(points: Floats) -> Floats:
    """A fresh (channels, points) copy, so that kernels meet one array type only."""
    return np.array(points.T, dtype=np.float64, order="C")


def centre_and_spread(columns: Floats) -> tuple[Floats, Floats]:
    """Each channel's median, and a standard deviation that far outliers do not inflate. It is 0 where constant."""
    lowest, highest = columns.min(axis=1), columns.max(axis=1)
    if not np.maximum(-lowest, highest).max() <= LARGEST_VALUE:
        raise InputError(f"a value lies beyond {LARGEST_VALUE:g}, too large to square; scale the columns first")
    ordered = np.sort(columns[:, :: max(1, columns.shape[1] // SPREAD_SAMPLE)], axis=1)
    length = ordered.shape[1]
    tail = min(length // 100 + 1, (length - 1) // 4)
    spread = ordered[:, tail : length - tail].std(axis=1)
    for channel in (ordered[:, tail] == ordered[:, length - tail - 1]).nonzero()[0]:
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
        """Raises `LinAlgError` unless the covariances are positive definite."""
        components, channels = means.shape
        factors = np.array(np.atleast_3d(covariances), np.float64, order="C")
        whiteners, log_peaks = np.zeros(factors.shape), np.zeros(components)
        rows = _FACTORING_WORK // (factors.size + 1) + 1
        for first in range(0, channels, rows):
            if rows < channels:
                runtime.checkpoint()
            if not kernels.whiten(factors, first, min(first + rows, channels), whiteners, log_peaks):
                raise np.linalg.LinAlgError("A covariance is not positive definite")
        return cls(np.array(means, np.float64, order="C"), whiteners, log_peaks - channels / 2 * math.log(math.tau))

    def log(self, columns: Floats, start: int, stop: int) -> Floats:
        """The log density of points start..stop under each component, shaped (components, points)."""
        result, scratch = np.empty((len(self.means), stop - start)), np.empty(kernels.scratch_size(len(columns)))
        kernels.log_densities(columns, start, self.means, self.whiteners, self.log_peaks, scratch, result)
        return result


@dataclass(frozen=True)
class Moments:
    """Weighted sums of deviations from `origins`. With origins near the means, no offset costs precision."""

    origins: Floats  # (components, channels)
    counts: Floats  # (components,)
    sums: Floats  # (components, channels)
    products: Floats  # shaped like the covariances; of a full matrix, only the lower triangle counts

    @classmethod
    def of(cls, columns: Floats, start: int, weights: Floats, origins: Floats, full: bool) -> "Moments":
        """Sum over the points from `start` on, of which `weights` (components, points) has one column each."""
        components, channels = origins.shape
        counts, sums = np.zeros(components), np.zeros((components, channels))
        products = np.zeros((components, channels, channels if full else 1))
        if products.shape[2] >= WIDE:
            points = columns[:, start : start + weights.shape[1]].T.copy()
            for component, shares in enumerate(weights):
                held = np.flatnonzero(shares > _SLIGHT)  # in many dimensions, most points are in one component
                roots, deviations = np.sqrt(shares[held]), points[held]
                deviations -= origins[component]
                deviations *= roots[:, None]
                counts[component], sums[component] = shares[held].sum(), np.einsum("p,pc->c", roots, deviations)
                np.matmul(deviations.T, deviations, out=products[component])  # NumPy sees the symmetry
        else:
            scratch = np.empty(kernels.scratch_size(channels))
            kernels.add_moments(columns, start, weights, origins, scratch, counts, sums, products)
        return cls(origins, counts, sums, products if full else products[:, :, 0])

    def __getitem__(self, components: Ints | slice) -> "Moments":
        return Moments(
            self.origins[components], self.counts[components], self.sums[components], self.products[components]
        )

    def __add__(self, other: "Moments") -> "Moments":
        """Pool two sets of points that were summed about the same origins."""
        return Moments(self.origins, self.counts + other.counts, self.sums + other.sums, self.products + other.products)

    def estimate(self, ridge: "Ridge") -> tuple[Floats, Floats]:
        """The M step: means and covariances."""
        counts, sums, products = map(np.ascontiguousarray, (self.counts, self.sums, np.atleast_3d(self.products)))
        shifts, covariances = np.empty(sums.shape), np.empty(products.shape)
        kernels.estimate(counts, sums, products, ridge.scatter, ridge.variance, shifts, covariances)
        return self.origins + shifts, covariances.reshape(self.products.shape)


@dataclass(frozen=True)
class Ridge:
    """What is added to each channel's variance: `scatter` over the component's count, and `variance`."""

    scatter: Floats
    variance: Floats

    @classmethod
    def of(cls, spread: Floats, blur: Floats | float = 0.0) -> "Ridge":
        """`spread` is that of `centre_and_spread`, and `blur` a further variance in squared spreads.

        A constant channel has variance 1 in every component, so that it favours none.
        """
        squares = spread**2
        return cls(PRIOR_SCATTER * squares, (LEAST_VARIANCE + blur) * squares + (spread == 0))


def log_ratios(logs: Floats, least: float) -> Floats:
    """Take each point's highest log density off all of them, in place and down to `least`, and return it."""
    highest = np.empty(logs.shape[1])
    kernels.subtract_highest(logs, least, highest)
    return highest


def to_shares(weights: Floats, negligible: float = 0.0) -> Floats:
    """Scale each point's weights to a sum of 1, in place, and return the factors. A negligible weight becomes 0."""
    factors = np.zeros(weights.shape[1])
    kernels.normalize(weights, negligible, factors)
    return factors
