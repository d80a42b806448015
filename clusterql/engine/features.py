"""From input columns to a matrix of points: complete, coded, and in an order that the rows fix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.coding import Coding as Coding
from clusterql.engine.coding import forward, frozen, in_blocks
from clusterql.engine.jit import lean_kernel
from clusterql.engine.lanes import prefetch
from clusterql.engine.ordering import LOW, MIDDLE, REACH, SHRINK, Extent, canonical_order, extent_of
from clusterql.errors import InputError

_PREFETCH_ROWS = 16


@dataclass(slots=True)  # each group makes one for each column, and a frozen one takes four times as long
class Block:
    """One input column. NaN marks a missing value."""

    name: str
    values: Floats  # (rows,), or (rows, width) for a column of vectors or categories
    transform: str | None = None  # 'log' or 'log1p'
    scaled: bool = True
    parts: Sequence[str] = ()  # names for the dimensions of a wide block, if not name[1], name[2], ...

    @property
    def names(self) -> list[str]:
        if self.values.ndim == 1:
            return [self.name]
        return list(self.parts) or [f"{self.name}[{place + 1}]" for place in range(self.values.shape[1])]


@dataclass(frozen=True)
class Features:
    points: Floats  # (complete rows, dimensions), C order
    rows: Ints  # the input row of each point
    coding: Coding


def encode(
    blocks: Sequence[Block], *, reorder: bool = True, keys: Ints | None = None, centred: bool = True, unit: bool = False
) -> Features:
    """Leave out rows with a missing value, and code the rest.

    With `reorder`, the result does not depend on the order of the rows, and `keys` orders rows that are equal.
    Without `centred`, or with `unit`, only the scaled blocks are centred.
    """
    blocks = [replace(b, transform="log1p") if b.transform == "log" and (b.values <= 0).any() else b for b in blocks]
    raw, rows, extent = complete(blocks)
    order = canonical_order(raw, extent, None if keys is None else keys[rows]) if reorder else np.arange(len(raw))
    points, sums = gathered(raw, order, extent)
    coding = coding_from(blocks, extent, sums, len(raw), centred=centred, unit=unit)
    points, kept = rescaled(points, coding)
    return Features(points, (order if len(rows) == len(blocks[0].values) else rows[order])[kept], coding)


def encode_like(coding: Coding, blocks: Sequence[Block], *, reorder: bool = True) -> Features:
    """As `encode`, with the coding of other rows."""
    raw, rows, _ = complete(blocks, transformed=False)
    if (width := raw.shape[1]) != len(coding.names):
        raise InputError(f"the rows have {width} values each, and the model was fitted on {len(coding.names)}")
    points, kept, extent = complete([Block("points", coding.encode(raw))])
    order = canonical_order(points, extent, None) if reorder else np.arange(len(points))
    return Features(points.take(order, axis=0), rows[kept[order]], coding)


def complete_rows(blocks: Sequence[Block]) -> tuple[Floats, Ints, tuple[str, ...]]:
    """The values, not transformed, of the rows that lack none; those rows' numbers; and the dimensions' names."""
    return *complete(blocks, transformed=False)[:2], _dimensions(blocks)[0]


def complete(blocks: Sequence[Block], *, transformed: bool = True) -> tuple[Floats, Ints, Extent]:
    """The values of the rows that lack none, those rows' numbers, and their extent."""
    raw = _stack([forward(b.values, b.transform) if b.transform and transformed else b.values for b in blocks])
    rows = np.arange(len(raw))
    if (extent := extent_of(raw)) is None:
        if (infinite := np.isinf(raw).any(axis=0)).any():
            name = _dimensions(blocks)[0][infinite.argmax()]
            raise InputError(f'the column "{name}" holds an infinite value. Filter or cap it')
        rows = np.flatnonzero(~np.isnan(raw).any(axis=1))
        raw = frozen(raw.take(rows, axis=0))
        extent = extent_of(raw)
        assert extent is not None
    return raw, rows, extent


def gathered(raw: Floats, order: Ints, extent: Extent) -> tuple[Floats, list[Floats]]:
    """The rows in `order`, and the sums that `coding_from` takes, for each `rows_per_block` of them."""
    raw, points = frozen(raw), np.empty(raw.shape, raw.dtype)

    def gather(rows: slice) -> Floats:
        sums = np.zeros((2, raw.shape[1]))
        _gather(raw, order[rows], extent, points[rows], sums)
        return sums

    return points, in_blocks(gather, raw)


def coding_from(
    blocks: Sequence[Block], extent: Extent, sums: Sequence[Floats], rows: int, *, centred: bool, unit: bool
) -> Coding:
    names, transforms, scaled = _dimensions(blocks)
    center, scale = np.empty(len(names)), np.empty(len(names))
    _standardize(reduce(np.add, sums), max(rows, 1), extent, np.array(scaled), centred and not unit, center, scale)
    return Coding(names, transforms, center, scale, extent[LOW], unit)


def rescaled(points: Floats, coding: Coding) -> tuple[Floats, Bools | slice]:
    """Overwrites transformed `points`. Returns them coded, and which are left: a row of zeros has no direction."""
    points = coding.rescale(points)
    if coding.unit and not (pointing := np.isfinite(points[:, 0])).all():
        return points[pointing], pointing
    return points, slice(None)


def _dimensions(blocks: Sequence[Block]) -> tuple[tuple[str, ...], tuple[str | None, ...], tuple[bool, ...]]:
    """The name of each, its transform, and whether it is scaled."""
    each = [(name, block.transform, block.scaled) for block in blocks for name in block.names]
    names, transforms, scaled = zip(*each, strict=True)
    return names, transforms, scaled


def _stack(columns: Sequence[Floats]) -> Floats:
    columns = [column[:, None] if column.ndim == 1 else column for column in columns]
    if len(columns) == 1:
        return frozen(np.ascontiguousarray(columns[0]))
    matrix = np.empty((len(columns[0]), sum([column.shape[1] for column in columns])))
    in_blocks(lambda rows: np.concatenate([column[rows] for column in columns], axis=1, out=matrix[rows]), matrix)
    return frozen(matrix)


@lean_kernel
def _gather(raw: Floats, order: Ints, extent: Extent, points: Floats, sums: Floats) -> None:
    """Copy the rows in `order`, and sum them and their squares."""
    first, second, middle, shrink = sums[0], sums[1], extent[MIDDLE], extent[SHRINK]
    for row in range(len(order)):
        ahead = order[row + _PREFETCH_ROWS if row + _PREFETCH_ROWS < len(order) else row] * raw.shape[1]
        for offset in range(0, (raw.shape[1] if raw.shape[1] < 32 else 32) + 7, 8):
            prefetch(raw, ahead + offset)
        source, target = raw[order[row]], points[row]
        for column in range(raw.shape[1]):
            target[column] = source[column]
    for row in range(len(order)):
        for column in range(raw.shape[1]):
            value = (points[row, column] - middle[column]) * shrink[column]
            first[column] += value
            second[column] += value * value


@lean_kernel
def _standardize(
    sums: Floats, rows: int, extent: Extent, scaled: Bools, centred: bool, center: Floats, scale: Floats
) -> None:
    for column in range(len(center)):
        middle, reach, mean = extent[MIDDLE, column], extent[REACH, column], sums[0, column] / rows
        spread = math.sqrt(sums[1, column] / rows - mean * mean) * reach  # NaN where rounding leaves less than 0
        center[column] = middle + mean * reach if scaled[column] or centred else 0.0
        # Scaling must not blow a few units in the last place, such as 0.1 + 0.2 against 0.3, up into a feature.
        varies = spread > 0 and reach > 4 * np.spacing(abs(middle))
        scale[column] = spread if scaled[column] and varies else 1.0
