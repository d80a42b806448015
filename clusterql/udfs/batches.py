"""Fits many small `per` groups in one call of an engine that can keep them apart."""

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.labels import by_size, dense
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame

_BATCH_ROWS = 1 << 15


def cut(rows: Frame, most_rows: int) -> tuple[list[Frame], Frame]:
    """The groups of up to `most_rows`, in frames of many whole ones; and the other groups' rows."""
    if not frames.length(rows):
        return [], rows
    groups = dense(rows["group"])[1]
    sizes = np.bincount(groups)
    if not (small := sizes <= most_rows).any():
        return [], rows
    batch = np.where(small, np.cumsum(sizes * small) // _BATCH_ROWS, -1)[groups]
    batches = dict(frames.split(rows | {"batch": batch}, "batch"))
    others = batches.pop(-1, None) or frames.take(rows, slice(0))
    return list(batches.values()), others


def paired(groups: Ints | None, values: Ints) -> tuple[Ints, Ints, Labels]:
    """The distinct pairs of a group and a value, in order, as two arrays; and each given pair's position among them."""
    distinct, codes = dense(values)
    names, numbers = dense(np.zeros(1, np.int64) if groups is None else groups)
    if len(names) <= 1:
        return names.repeat(len(distinct)), distinct, codes
    pairs, codes = dense(numbers.astype(np.int64) * len(distinct) + codes)
    return names[pairs // len(distinct)], distinct[pairs % len(distinct)], codes


def ids_by_size(labels: Labels, groups: Ints) -> Ints:
    """For each label, its number by size among those of its group. `groups` is by item."""
    owners = np.empty(labels.max() + 2, np.int64)  # the last takes the noise
    owners[labels] = groups
    order = by_size(labels)[0]
    order = order[np.argsort(owners[order], kind="stable")]
    ids = np.empty(len(order), np.int64)
    ids[order] = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return ids
