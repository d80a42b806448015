"""The mean of each state, and its covariances at each lag.

Products are summed within segments and divided by the state's steps at every lag, as in the Yule-Walker equations.
That makes the covariance of a window block-Toeplitz and never indefinite, however short the segments are.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.gaussians_kernels import vectorized
from clusterql.engine.jit import unsigned
from clusterql.engine.series.hmm_passes import Steps

TILE = 512  # steps that stay in cache
WORK_PER_CALL = 2**27


@dataclass(frozen=True)
class LaggedMoments:
    counts: Ints  # (states,)
    means: Floats  # (states, channels)
    covariances: Floats  # (states, lags, channels, channels)

    @classmethod
    def of(cls, steps: Steps, labels: Labels, lags: int) -> "LaggedMoments":
        """Steps labelled -1 are left out. Every state has a step."""
        edges = _segment_edges(steps, labels)
        owners, states, channels = labels[edges[:-1]].astype(np.int64), int(labels.max()) + 1, len(steps.columns)
        counts = np.bincount(owners + 1, np.diff(edges))[1:].astype(np.int64)
        sums = np.zeros((states + 1, channels))
        np.add.at(sums, owners, np.add.reduceat(steps.columns, edges[:-1], axis=1).T)
        means, products = sums[:-1] / counts[:, None], np.zeros((states, lags, channels, channels))
        scratch = np.empty((channels, TILE + lags))
        for start, stop in runtime.blocks(len(steps), max(TILE, WORK_PER_CALL // products[0].size)):
            runtime.checkpoint()
            first = int(np.searchsorted(edges, start, "right")) - 1
            _add_products(steps.columns, edges[first:], owners[first:], start, stop, means, scratch, products)
        return cls(counts, means, products / counts[:, None, None, None])

    def pooled(self, firsts: Ints, seconds: Ints) -> "LaggedMoments":
        """Of pairs of states, each taken as one. It holds where segments are long against the window."""
        counts = self.counts[firsts] + self.counts[seconds]
        share = (self.counts[firsts] / counts)[:, None]
        gaps = self.means[firsts] - self.means[seconds]
        between = (share * (1 - share) * gaps)[:, None, :, None] * gaps[:, None, None, :]
        excess = self.covariances[firsts] - self.covariances[seconds]
        covariances = self.covariances[seconds] + share[..., None, None] * excess + between
        return LaggedMoments(counts, self.means[seconds] + share * gaps, covariances)


def _segment_edges(steps: Steps, labels: Labels) -> Ints:
    """Where each run of one label in one series starts, and last the end of all."""
    begins = np.append(steps.opens, True)
    begins[1:-1] |= labels[1:] != labels[:-1]
    return np.flatnonzero(begins)


@vectorized
def _add_products(
    columns: Floats, edges: Ints, owners: Ints, start: int, stop: int, means: Floats, scratch: Floats, products: Floats
) -> None:
    """For the steps from `start` to `stop`, of which the first lies in the first segment."""
    _, lags, channels, _ = products.shape
    for segment in range(len(owners)):
        state, end = owners[segment], min(edges[segment + 1], stop)
        if edges[segment] >= stop:
            break
        if state < 0:
            continue
        for tile in range(max(edges[segment], start), end, TILE):
            origin = max(tile - lags + 1, edges[segment])
            length = min(tile + TILE, end) - origin
            for channel in range(channels):
                values, mean = columns[channel, origin:], means[state, channel]
                for step in range(length):
                    scratch[channel, step] = values[step] - mean
            for lag in range(min(lags, length)):
                first = max(tile - origin, lag)
                for later in range(channels):
                    for earlier in range(channels):
                        total = 0.0
                        for step in range(length - first):
                            total += (
                                scratch[later, unsigned(first + step)] * scratch[earlier, unsigned(first - lag + step)]
                            )
                        products[state, lag, later, earlier] += total
