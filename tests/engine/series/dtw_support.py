"""A plain DTW, and series to try it on."""

from math import inf, sqrt

import numpy as np

from clusterql.engine.series.collection import SeriesSet
from tests import data


def plain_dtw(x, y, band=None):
    """The distance and the path."""
    best = {(-1, -1): (0.0, None)}
    for i in range(len(x)):
        for j in range(len(y)):
            if band is None or min(0, len(y) - len(x)) - band <= j - i <= max(0, len(y) - len(x)) + band:
                origin = min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=lambda cell: best.get(cell, (inf,))[0])
                best[i, j] = best[origin][0] + sum((p - q) ** 2 for p, q in zip(x[i], y[j], strict=True)), origin
    path = [(len(x) - 1, len(y) - 1)]
    while path[-1] != (0, 0):
        path.append(best[path[-1]][1])
    return sqrt(best[path[0]][0]), path[::-1]


def walks(seed, count, shortest, longest, channels=1):
    random = np.random.default_rng(seed)
    lengths = random.integers(shortest, longest + 1, count)
    return SeriesSet.of([random.normal(size=(length, channels)).cumsum(axis=0) for length in lengths])


def real(name, count=None):
    """A data set's z-normalized series, as a list, and their classes."""
    columns = data.columns(name)
    order = np.lexsort((columns["t"], columns["series_id"]))
    values = np.column_stack([column[order] for key, column in columns.items() if key.startswith("v")]).astype(float)
    cuts = np.flatnonzero(np.diff(columns["series_id"][order])) + 1
    series = [(one - one.mean(axis=0)) / one.std(axis=0) for one in np.split(values, cuts)]
    return series[:count], columns["label"][order][np.r_[0, cuts]][:count]
