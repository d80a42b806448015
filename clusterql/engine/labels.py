"""Numbering clusters, and lining up keys."""

import numpy as np

from clusterql.engine.arrays import Ints, Labels

_MANY = 100_000  # values, from which a kernel repays the time that Numba takes to load
_NOISE = np.array([-1])


def argsort(keys: Ints) -> Ints:
    """Stable."""
    if len(keys) < _MANY:
        return np.argsort(keys, kind="stable")
    from clusterql.engine.sorting import radix_order

    return radix_order(keys)


def dense(values: Ints) -> tuple[Ints, Labels]:
    """The distinct values in order, and the position of each value among them."""
    if not len(values):
        return values, np.empty(0, np.int32)
    low, high = int(values.min()), int(values.max())
    if high - low > 4 * len(values) + 1024:
        if len(values) < _MANY:
            distinct, inverse = np.unique(values, return_inverse=True)
            return distinct, inverse.astype(np.int32)
        from clusterql.engine.sorting import first_seen

        seen, codes = first_seen(values)
        order = argsort(seen)
        ranks = np.empty(len(seen), np.int32)
        ranks[order] = np.arange(len(seen), dtype=np.int32)
        return seen[order], ranks[codes]
    offsets = values - low if low else values
    present = np.zeros(high - low + 1, np.bool_)
    present[offsets] = True
    distinct = np.flatnonzero(present) + low
    if len(distinct) == len(present):
        return distinct, offsets.astype(np.int32, copy=False)
    return distinct, (np.cumsum(present, dtype=np.int32) - 1)[offsets]


def by_size(labels: Ints) -> tuple[Ints, Labels]:
    """Renumber from 0 by decreasing size, then by first item. Negative labels are noise, -1.

    Returns the old label of each new number, and the new labels.
    """
    distinct, codes = dense(labels)
    first = np.full(len(distinct), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    order = np.lexsort((first, -np.bincount(codes, minlength=len(distinct))))
    order = order[distinct[order] >= 0]
    number = np.full(len(distinct), -1, np.int32)
    number[order] = np.arange(len(order))
    return distinct[order], number[codes]


def relabel(labels: Ints, ids: Ints) -> Ints:
    """`ids[labels]`, with noise kept at -1."""
    return np.concatenate((ids, _NOISE))[labels]


def positions(sorted_keys: Ints, keys: Ints) -> Ints:
    """Where each of `keys` stands in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    low, high = int(sorted_keys[0]), int(sorted_keys[-1])
    if high - low > 4 * len(sorted_keys):
        found = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    else:
        table = np.zeros(high - low + 1, np.int32)
        table[sorted_keys - low] = np.arange(len(sorted_keys), dtype=np.int32)
        found = table[np.clip(keys, low, high) - low]
    return np.where(sorted_keys[found] == keys, found, -1)


def pair_counts(first: Ints, second: Ints, width: int) -> tuple[Ints, Ints, Ints]:
    """The cells of the contingency table that are not empty, as (row, column, count). `second` is below `width`."""
    filled: Ints
    cells = first.astype(np.int64) * width + second
    if len(cells) and cells.max() < 4 * len(cells) + 1024:
        counts = np.bincount(cells)
        filled = np.flatnonzero(counts)
        counts = counts[filled]
    else:
        filled, codes = dense(cells)
        counts = np.bincount(codes)
    return filled // width, filled % width, counts
