"""Between the user's units and the points': a transform, a centre and a scale for each dimension."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats
from clusterql.engine.jit import lean_kernel

Result = TypeVar("Result")

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Coding:
    """How the user's units map to the points', by dimension: (transform(value) - center) / scale.

    To encode rows of several groups at once, `center`, `scale` and `least` may have a row for each.
    """

    names: tuple[str, ...]
    transforms: tuple[str | None, ...]
    center: Floats
    scale: Floats
    least: Floats  # transformed. Under 'log', a later value of zero or less counts as this
    unit: bool = False  # whether each point is then scaled to length 1

    def encode(self, values: Floats) -> Floats:
        """Bit for bit what `features.encode` made of the same values."""
        points: Floats = np.array(values, np.float32 if values.dtype == np.float32 else np.float64, order="C")
        for transform, chosen in self._transformed:
            part = points[:, chosen]
            low = (part <= 0) & (part > -np.inf) & (transform == "log")
            points[:, chosen] = np.where(low, self.least[..., chosen], forward(part, transform))
        return self.rescale(points)

    def rescale(self, points: Floats) -> Floats:
        """The rest of `encode`, which overwrites points that are transformed. A row without a direction is NaN."""
        factor = 1 / self.scale
        if factor.ndim == 2:
            _rescale(points.reshape(1, -1), self.center.ravel(), factor.ravel())
        else:
            in_blocks(lambda rows: _rescale(points[rows], self.center, factor), points)
        if self.unit:
            with np.errstate(all="ignore"):
                lengths = np.sqrt(np.einsum("ij,ij->i", points, points, dtype=np.float64))
                points /= lengths.astype(points.dtype)[:, None]
        return points

    def decode(self, points: Floats) -> Floats:
        values = points * self.scale + self.center
        for transform, chosen in self._transformed:
            part = values[:, chosen]
            values[:, chosen] = np.exp(part) if transform == "log" else np.sign(part) * np.expm1(np.abs(part))
        return values

    @cached_property
    def _transformed(self) -> list[tuple[str, Bools]]:
        return [(name, np.array([t == name for t in self.transforms])) for name in set(self.transforms) if name]


def forward(values: Floats, transform: str) -> Floats:
    with np.errstate(all="ignore"):
        return np.log(values) if transform == "log" else np.sign(values) * np.log1p(np.abs(values))


def rows_per_block(dimensions: int) -> int:
    return max(1, _BLOCK_CELLS // dimensions)


def in_blocks(task: Callable[[slice], Result], matrix: Floats) -> list[Result]:
    """`task` on each `rows_per_block` of the rows, and at least once."""
    if matrix.size <= _BLOCK_CELLS:
        return [task(slice(None))]
    cuts = runtime.blocks(len(matrix), rows_per_block(matrix.shape[1]))
    return runtime.parallel(task, [slice(*cut) for cut in cuts])


def frozen(matrix: Floats) -> Floats:
    """Arrow's arrays are read-only. Making all others so spares each kernel a second compilation."""
    if matrix.flags.writeable:
        matrix = matrix.view()
        matrix.setflags(write=False)
    return matrix


@lean_kernel
def _rescale(points: Floats, center: Floats, factor: Floats) -> None:
    for row in range(points.shape[0]):
        for column in range(points.shape[1]):
            points[row, column] = (points[row, column] - center[column]) * factor[column]
