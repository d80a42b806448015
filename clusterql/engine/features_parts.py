"""`features.encode` for rows that stay on the workers. It gives the same points in the same order, bit for bit.

The order comes from a sample sort (Frazer and McKellar 1970). The sorted rows are then cut where their number alone
says, so nothing later depends on how they were stored, or on the workers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from clusterql.engine import features, runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.coding import Coding, rows_per_block
from clusterql.engine.features import Block
from clusterql.engine.ordering import Extent, canonical_order, extent_of, positions
from clusterql.engine.parts import Parts, collect, combine, derive
from clusterql.engine.runtime import Held

PART_CELLS = 1 << 22  # a pass over so many takes longer than a task's trip
MOST_PARTS = 128  # the sort has a task for each pair
_DRAWS_PER_PART = 64


def encode(
    held: list[Held], blocks_of: Callable[[Any], list[Block]], layout: Sequence[Block], *, unit: bool
) -> tuple[Parts, Coding] | None:
    """`blocks_of` turns each of `held` into blocks like those of `layout`. None if no row is complete.

    This empties `held`, so that each stage can go once the next is there.
    """
    stage = derive(partial(_complete, blocks_of), held)
    held.clear()
    counts, lows, highs = map(np.array, zip(*collect(_extent, stage), strict=True))
    if not (rows := int(counts.sum())):
        return None
    extent, width = extent_of(np.array([lows.min(axis=0), highs.max(axis=0)])), lows.shape[1]
    assert extent is not None
    step = rows_per_block(width)
    cuts = runtime.blocks(rows, step * -(-max(PART_CELLS // width, 1, -(-rows // MOST_PARTS)) // step))
    stage = _sorted(stage, extent, rows, len(cuts))
    stage = _cut(Parts.of(stage, width), cuts)
    sums = [one for part in collect(partial(_sums, extent), stage) for one in part]
    coding = features.coding_from(layout, extent, sums, rows, centred=True, unit=unit)
    stage = derive(partial(_rescaled, coding), stage)
    points = Parts.of(stage, width)
    return (points, coding) if len(points) else None


def _sorted(held: list[Held], extent: Extent, rows: int, count: int) -> list[Held]:
    """In about `count` stretches. Rows of equal position share one."""
    every = 1 + rows // (_DRAWS_PER_PART * count * len(held))
    drawn = np.sort(np.concatenate(collect(partial(_draw, extent, every), held)))
    bounds = np.unique(drawn[np.arange(1, count) * len(drawn) // count])
    dealt = derive(partial(_deal, extent, bounds), held)
    hands = [derive(itemgetter(stretch), dealt) for stretch in range(len(bounds) + 1)]
    return combine([partial(_sort, extent)] * len(hands), hands)


def _cut(rows: Parts, cuts: list[tuple[int, int]]) -> list[Held]:
    tasks, inputs = [], []
    for start, stop in cuts:
        first, last = np.searchsorted(rows.edges, [start, stop - 1], side="right") - 1
        tasks.append(partial(_slice, start - rows.edges[first : last + 1], stop - start))
        inputs.append(rows.held[first : last + 1])
    return combine(tasks, inputs)


def _complete(blocks_of: Callable[[Any], list[Block]], values: Any) -> Floats:
    return features.complete(blocks_of(values))[0]


def _extent(raw: Floats) -> tuple[int, Floats, Floats]:
    return len(raw), raw.min(axis=0, initial=np.inf).astype(float), raw.max(axis=0, initial=-np.inf).astype(float)


def _draw(extent: Extent, every: int, raw: Floats) -> Floats:
    return positions(np.ascontiguousarray(raw[::every]), extent)


def _deal(extent: Extent, bounds: Floats, raw: Floats) -> list[Floats]:
    stretches = np.searchsorted(bounds, positions(raw, extent)).astype(np.int16)
    ends = np.bincount(stretches, minlength=len(bounds) + 1).cumsum()
    return [raw.take(rows, axis=0) for rows in np.split(np.argsort(stretches, kind="stable"), ends[:-1])]


def _sort(extent: Extent, *pieces: Floats) -> Floats:
    raw = np.concatenate(pieces)
    return raw.take(canonical_order(raw, extent, None), axis=0)


def _slice(starts: Ints, length: int, *stretches: Floats) -> Floats:
    return np.concatenate([rows[max(at, 0) : at + length] for at, rows in zip(starts, stretches, strict=True)])


def _sums(extent: Extent, raw: Floats) -> list[Floats]:
    return features.gathered(raw, np.arange(len(raw)), extent)[1]


def _rescaled(coding: Coding, raw: Floats) -> Floats:
    return features.rescaled(raw.copy(), coding)[0]
