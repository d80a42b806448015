"""From input columns to a matrix of points: transformed, centred, scaled, and in an order that the rows fix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.jit import kernel
from clusterql.engine.labels import argsort
from clusterql.engine.lanes import prefetch
from clusterql.errors import InputError

_BLOCK_CELLS = 1 << 17
_PREFETCH_ROWS = 16


@dataclass(frozen=True)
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
class Coding:
    """How the user's units map to the points', by dimension: (transform(value) - center) / scale."""

    names: tuple[str, ...]
    transforms: tuple[str | None, ...]
    center: Floats
    scale: Floats
    least: Floats  # transformed. Under 'log', a later value of zero or less counts as this
    unit: bool = False  # whether each point is then scaled to length 1

    def encode(self, values: Floats) -> Floats:
        """Bit for bit what `encode` made of the same values."""
        points: Floats = np.array(values, np.float32 if values.dtype == np.float32 else np.float64, order="C")
        for transform, chosen in self._transformed:
            part = points[:, chosen]
            points[:, chosen] = np.where(
                (part <= 0) & (part > -np.inf) & (transform == "log"), self.least[chosen], _forward(part, transform)
            )
        _rescale(points, self.center, 1 / self.scale)
        return _directions(points) if self.unit else points

    def decode(self, points: Floats) -> Floats:
        values = points * self.scale + self.center
        for transform, chosen in self._transformed:
            part = values[:, chosen]
            values[:, chosen] = np.exp(part) if transform == "log" else np.sign(part) * np.expm1(np.abs(part))
        return values

    @cached_property
    def _transformed(self) -> list[tuple[str, Bools]]:
        return [(name, np.array([t == name for t in self.transforms])) for name in set(self.transforms) if name]


@dataclass(frozen=True)
class Features:
    points: Floats  # (complete rows, dimensions), C order
    rows: Ints  # the input row of each point
    coding: Coding


class Extent(NamedTuple):
    """Working in half ranges about the middle keeps every sum finite, and loses nothing to a large offset."""

    low: Floats
    middle: Floats
    reach: Floats
    shrink: Floats  # 1 over the reach, or 0

    @classmethod
    def of(cls, low: Floats, high: Floats) -> "Extent":
        reach = high / 2 - low / 2
        return cls(low, low / 2 + high / 2, reach, np.divide(1, reach, out=np.zeros_like(reach), where=reach > 1e-300))


def _forward(values: Floats, transform: str | None) -> Floats:
    with np.errstate(all="ignore"):
        return (
            values
            if not transform
            else np.log(values)
            if transform == "log"
            else np.sign(values) * np.log1p(np.abs(values))
        )


def _directions(vectors: Floats) -> Floats:
    """Each row at length 1, or NaN where it has no length."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        return vectors / lengths.astype(vectors.dtype)[:, None]


def complete_rows(blocks: Sequence[Block]) -> tuple[Floats, Ints, tuple[str, ...]]:
    """The values, not transformed, of the rows that lack none; those rows' numbers; and the dimensions' names."""
    return complete([replace(block, transform=None) for block in blocks])[:3]


def encode_like(coding: Coding, blocks: Sequence[Block], *, reorder: bool = True) -> Features:
    """As `encode`, with the coding of other rows."""
    raw, rows, names = complete_rows(blocks)
    if len(names) != len(coding.names):
        raise InputError(f"the rows have {len(names)} values each, and the model was fitted on {len(coding.names)}")
    ordered = encode([Block("points", coding.encode(raw), scaled=False)], reorder=reorder, centred=False)
    return Features(ordered.points, rows[ordered.rows], coding)


def encode(
    blocks: Sequence[Block], *, reorder: bool = True, keys: Ints | None = None, centred: bool = True, unit: bool = False
) -> Features:
    """Leave out rows with a missing value, and code the rest.

    With `reorder`, points are sorted along a fixed direction, so the result does not depend on the order of the rows.
    Unlike a hash, that order also holds when a column changes its unit, or a sum changes its last digit.
    `keys` orders rows that are equal. Without `centred`, or with `unit`, only the scaled blocks are centred.
    """
    blocks = [replace(b, transform="log1p") if b.transform == "log" and (b.values <= 0).any() else b for b in blocks]
    raw, rows, _, low, high = complete(blocks)
    extent = Extent.of(low, high)
    order = canonical_order(raw, extent, None if keys is None else keys[rows]) if reorder else np.arange(len(raw))
    points, sums = gathered(raw, order, extent)
    coding = coding_from(blocks, extent, sums, len(raw), centred=centred, unit=unit)
    points, kept = rescaled(points, coding)
    return Features(points, rows[order][kept], coding)


def gathered(raw: Floats, order: Ints, extent: Extent) -> tuple[Floats, list[Floats]]:
    """The rows in `order`, and the sums that `coding_from` takes, for each `rows_per_sum` of them."""
    raw, points = _frozen(raw), np.empty(raw.shape, raw.dtype)

    def gather(cut: tuple[int, int]) -> Floats:
        return _gather(raw, order[slice(*cut)], extent.middle, extent.shrink, points[slice(*cut)])

    return points, runtime.parallel(gather, _cuts(raw))


def coding_from(
    blocks: Sequence[Block], extent: Extent, sums: Sequence[Floats], rows: int, *, centred: bool, unit: bool
) -> Coding:
    names = tuple(name for block in blocks for name in block.names)
    transforms = tuple(block.transform for block in blocks for _ in block.names)
    low, middle, reach, _ = extent
    mean, square = sum(sums, np.zeros((2, len(names)))) / max(rows, 1)
    spread = np.sqrt(np.maximum(square - mean**2, 0)) * reach
    scaled = np.array([block.scaled for block in blocks for _ in block.names])
    center = np.where(scaled | (centred and not unit), middle + mean * reach, 0.0)
    scale = np.where(scaled & (spread > 0) & ~_is_constant(middle, reach), spread, 1.0)
    return Coding(names, transforms, center, scale, low, unit)


def rescaled(points: Floats, coding: Coding) -> tuple[Floats, Bools | slice]:
    """Overwrites transformed `points`. Returns them coded, and which are left: a row of zeros has no direction."""
    runtime.parallel(lambda cut: _rescale(points[slice(*cut)], coding.center, 1 / coding.scale), _cuts(points))
    if coding.unit:
        points = _directions(points)
        if not (pointing := np.isfinite(points[:, 0])).all():
            return points[pointing], pointing
    return points, slice(None)


def complete(blocks: Sequence[Block]) -> tuple[Floats, Ints, tuple[str, ...], Floats, Floats]:
    """As `complete_rows`, but transformed, and then each dimension's least and greatest value."""
    names = tuple(name for block in blocks for name in block.names)
    raw = _stack([_forward(block.values, block.transform) for block in blocks], len(names))
    rows = np.arange(len(raw))
    low, high = _extent(raw)
    if not np.isfinite([low, high]).all():
        if (infinite := np.isinf(raw).any(axis=0)).any():
            raise InputError(f'the column "{names[infinite.argmax()]}" holds an infinite value. Filter or cap it')
        rows = np.flatnonzero(~np.isnan(raw).any(axis=1))
        raw = _frozen(raw[rows])
        low, high = _extent(raw)
    return raw, rows, names, low, high


def _is_constant(middle: Floats, reach: Floats) -> Bools:
    """Scaling must not blow a few units in the last place, such as 0.1 + 0.2 against 0.3, up into a feature."""
    return reach <= 4 * np.spacing(np.abs(middle))


def rows_per_sum(dimensions: int) -> int:
    return max(1, _BLOCK_CELLS // dimensions)


def _cuts(matrix: Floats) -> list[tuple[int, int]]:
    return runtime.blocks(len(matrix), rows_per_sum(matrix.shape[1]))


def _stack(columns: Sequence[Floats], width: int) -> Floats:
    if len(columns) == 1:
        return _frozen(np.ascontiguousarray(columns[0]).reshape(-1, width))
    matrix = np.empty((len(columns[0]), width))

    def fill(cut: tuple[int, int]) -> None:
        matrix[cut[0] : cut[1]] = np.vstack([column[cut[0] : cut[1]].T for column in columns]).T

    runtime.parallel(fill, _cuts(matrix))
    return _frozen(matrix)


def _frozen(matrix: Floats) -> Floats:
    """Arrow's arrays are read-only. Making all others so spares each kernel a second compilation."""
    view = matrix.view()
    view.flags.writeable = False
    return view


def _extent(raw: Floats) -> tuple[Floats, Floats]:
    """The least and greatest value of each dimension. A NaN or an infinity anywhere makes one of them not finite."""
    if not len(raw):
        return np.zeros(raw.shape[1]), np.zeros(raw.shape[1])
    parts = np.array(runtime.parallel(lambda cut: _bounds(raw[cut[0] : cut[1]]), _cuts(raw)))
    return parts[:, 0].min(axis=0), parts[:, 1].max(axis=0) + parts[:, 2].sum(axis=0)


def positions(raw: Floats, extent: Extent) -> Floats:
    """Along the direction by which rows are sorted."""
    # Sines of whole numbers have no rational relation, so that rows of small integers do not tie.
    weights = extent.shrink * (1.5 + np.sin(np.cumsum(extent.shrink > 0)))
    raw, position = _frozen(raw), np.empty(len(raw))
    runtime.parallel(lambda c: _project(raw[c[0] : c[1]], extent.middle, weights, position[c[0] : c[1]]), _cuts(raw))
    return position


def canonical_order(raw: Floats, extent: Extent, keys: Ints | None) -> Ints:
    position = positions(raw, extent)
    order = _argsort(position)
    position = position[order]
    ties = np.flatnonzero(position[1:] == position[:-1])
    differ = (raw[order[ties]] != raw[order[ties + 1]]).any()
    if differ or (len(ties) and keys is not None):
        tied = _tied(position)
        rows = order[tied]
        criteria = [*([] if keys is None else [keys[rows]]), *(raw[rows].T if differ else []), position[tied]]
        order[tied] = rows[np.lexsort(criteria)]
    return order


def _argsort(values: Floats) -> Ints:
    """By their single-precision bits as integers, which is fast, and then exactly where those tie."""
    if not len(values):
        return np.arange(0)
    bits = (values - values[len(values) // 2]).astype(np.float32).view(np.int32)
    bits ^= bits >> 31 & 0x7FFFFFFF
    order = argsort(bits)
    tied = _tied(bits[order])
    order[tied] = order[tied][np.argsort(values[order[tied]])]
    return order


def _tied(ordered: np.ndarray) -> Bools:
    """Which values equal a neighbour."""
    same = ordered[1:] == ordered[:-1]
    return np.append(same, False) | np.append(False, same)


@kernel
def _bounds(raw: Floats) -> Floats:
    found = np.zeros((3, raw.shape[1]))
    low, high, poison = found[0], found[1], found[2]
    for column in range(raw.shape[1]):
        low[column], high[column] = np.inf, -np.inf
    for row in range(raw.shape[0]):
        for column in range(raw.shape[1]):
            value = raw[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            poison[column] += value - value
    return found


@kernel
def _project(raw: Floats, middle: Floats, weights: Floats, position: Floats) -> None:
    for row in range(raw.shape[0]):
        total = 0.0
        for column in range(raw.shape[1]):
            total += (raw[row, column] - middle[column]) * weights[column]
        position[row] = total


@kernel
def _gather(raw: Floats, order: Ints, middle: Floats, shrink: Floats, points: Floats) -> Floats:
    """Copy the rows in `order`, and sum them and their squares."""
    sums = np.zeros((2, raw.shape[1]))
    first, second = sums[0], sums[1]
    for row in range(len(order)):
        ahead = order[min(row + _PREFETCH_ROWS, len(order) - 1)] * raw.shape[1]
        for offset in range(0, min(raw.shape[1], 32) + 7, 8):
            prefetch(raw, ahead + offset)
        for column in range(raw.shape[1]):
            points[row, column] = raw[order[row], column]
    for row in range(len(order)):
        for column in range(raw.shape[1]):
            value = (points[row, column] - middle[column]) * shrink[column]
            first[column] += value
            second[column] += value * value
    return sums


@kernel
def _rescale(points: Floats, center: Floats, factor: Floats) -> None:
    for row in range(points.shape[0]):
        for column in range(points.shape[1]):
            points[row, column] = (points[row, column] - center[column]) * factor[column]
