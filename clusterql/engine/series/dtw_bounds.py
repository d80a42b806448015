"""A lower bound on the cost of DTW: LB_Keogh (Keogh and Ratanamahatana 2005), with the first and last cells exact."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import kernel
from clusterql.engine.lanes import LANES, add_squared_gap, broadcast, greater, lesser, load, store
from clusterql.engine.series.collection import SeriesSet

ROUNDING = 1 - 1e-9  # a bound must not pass a cost that it equals on paper


def lower_bounds(series: SeriesSet, a: Ints, b: Ints, band: int | None) -> Floats:
    """Shaped (a, b): no more than the cost between each of `a` and each of `b`."""
    return np.maximum(_one_way(series, a, b, band), _one_way(series, b, a, band).T) * ROUNDING


def _one_way(series: SeriesSet, queries: Ints, others: Ints, band: int | None) -> Floats:
    both = np.concatenate([queries, others])
    lengths = series.offsets[both + 1] - series.offsets[both]
    longest = int(lengths.max())
    radius = longest if band is None else min(longest, int(band) + longest - int(lengths.min()))
    batches = np.resize(others, (-(-len(others) // LANES), 1, LANES))
    # A short series repeats its last step, which leaves its envelope valid.
    at = np.minimum(series.offsets[batches] + np.arange(longest)[:, None], series.offsets[batches + 1] - 1)
    steps = np.ascontiguousarray(series.values[at].swapaxes(2, 3))  # (batches, longest, channels, LANES)
    bounds = np.empty((len(batches), len(queries), LANES))
    lower, upper = np.empty_like(steps[0]), np.empty_like(steps[0])
    for batch, out in zip(steps, bounds, strict=True):
        _envelope(batch, radius, lower, upper)
        _cost_outside(series.values, series.offsets, queries, batch, lower, upper, out)
    return bounds.swapaxes(0, 1).reshape(len(queries), -1)[:, : len(others)]


@kernel
def _envelope(steps: Floats, radius: int, lower: Floats, upper: Floats) -> None:
    length, channels, _ = steps.shape
    for i in range(length):
        for channel in range(channels):
            least, most = broadcast(np.inf), broadcast(-np.inf)
            # Step 0 always meets step 0.
            for j in range(max(0, i - radius), min(length, i + radius + 1) if i else 1):
                value = load(steps, j * channels + channel)
                least, most = lesser(least, value), greater(most, value)
            store(lower, i * channels + channel, least)
            store(upper, i * channels + channel, most)


@kernel
def _cost_outside(
    values: Floats, offsets: Ints, queries: Ints, steps: Floats, lower: Floats, upper: Floats, bounds: Floats
) -> None:
    length, channels, _ = steps.shape
    for query in range(len(queries)):
        start, last = offsets[queries[query]], offsets[queries[query] + 1] - 1
        total = broadcast(0.0)
        for slot in range((last - start) * channels):
            value = broadcast(values.flat[start * channels + slot])
            total = add_squared_gap(total, value, lesser(greater(value, load(lower, slot)), load(upper, slot)))
        for channel in range(channels):
            end = load(steps, (length - 1) * channels + channel)
            total = add_squared_gap(total, broadcast(values[last, channel]), end)
        store(bounds, query, total)
