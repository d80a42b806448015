"""Inputs and comparisons for the density and hierarchical methods."""

import numpy as np

from clusterql.engine import runtime
from tests import data


def blobs(rows, columns, seed=0, centres=6):
    random = np.random.default_rng(seed)
    means = random.normal(size=(centres, columns)) * 8 / columns**0.5
    return means[random.integers(centres, size=rows)] + random.normal(size=(rows, columns))


def labelled(name):
    columns = data.columns(name)
    points = np.column_stack([values for key, values in columns.items() if key not in ("id", "label")])
    return points.astype(np.float64), columns["label"]


def same_partition(first, second):
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    return len(pairs) == len(set(first.tolist())) == len(set(second.tolist()))


def on_threads(fit):
    """What `fit` gives on one thread and on three."""
    results = []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            results.append(fit())
    return results
