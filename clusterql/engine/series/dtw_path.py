"""The best warping path of pairs of series: which step of one meets which of the other."""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.lanes import LANES
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw import MAX_PATH_CELLS, check_path_cells, checked, pair_costs


def dtw_paths(first: SeriesSet, second: SeriesSet, band: int | None = None) -> tuple[Ints, Ints, Ints]:
    """The path of `first[p]` and `second[p]` for each p, end to end.

    Returns each cell's row in `first.values` and in `second.values`, and the offsets of each path. Of equally good
    paths it takes the one that, walked backwards, steps back in both series, or else in the first.
    """
    first, second = checked(band, first, second)
    heights, widths = first.lengths, second.lengths
    for height, width in set(zip(heights.tolist(), widths.tolist(), strict=True)):
        check_path_cells(height, width if band is None else min(width, 2 * band + 1 + abs(height - width)))
    # For each step of `first`: how many steps it meets, and from which.
    runs = np.empty((len(first.values), 2), np.int64)
    order = np.lexsort((widths, heights))
    for start, stop in runtime.blocks(len(order), LANES):
        batch = order[start:stop]
        # Lanes share one table, as tall as the tallest and as wide as the widest.
        together = int(heights[batch].max()) * int(widths[batch].max()) <= MAX_PATH_CELLS
        for pairs in [batch] if together else batch[:, None]:
            rows = first.take(pairs)
            sums = np.zeros((len(rows.values), rows.values.shape[1] + 2))
            pair_costs(rows, second, np.arange(len(pairs)), pairs, band, sums=sums)
            shifts = np.repeat(first.offsets[pairs] - rows.offsets[:-1], rows.lengths)
            runs[np.arange(len(sums)) + shifts] = sums[:, -2:]
    counts, firsts = runs.T
    ends = np.append(0, np.cumsum(counts))
    in_second = np.arange(ends[-1]) + np.repeat(firsts - ends[:-1], counts)
    return np.repeat(np.arange(len(counts)), counts), in_second, ends[first.offsets]
