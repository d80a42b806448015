"""Principal components: the directions along which points vary most.

Hotelling, "Analysis of a complex of statistical variables into principal components", 1933. They come from the leading
eigenvectors of X'X or of XX', whichever is smaller.
"""

import math

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.blas import one_blas_thread

_MOST_FORMED = 2048  # a product with a longer side is applied to vectors and never formed
_MOST_SOLVED = 512  # a longer side goes to Lanczos, unless many of its eigenvectors are wanted
_BLOCK_CELLS = 1 << 21
_WAVE = 8  # blocks whose products are held at once


def pca(points: Floats, count: int) -> Floats:
    """The scores of centred points, as (count, points). Components beyond the number of dimensions are NaN.

    Each axis points the way of its largest loading, or of the first of several that are equal.
    """
    rows, columns = points.shape
    scores = np.zeros((count, rows))
    scores[columns:] = np.nan
    reach = max(float(points.max()), -float(points.min()))
    if not reach:
        return scores
    unit = 1.0 if 1e-6 < reach < 1e6 else math.ldexp(0.5, math.frexp(reach)[1])  # keeps squares in range
    points = points if unit == 1 else points / unit
    with one_blas_thread():
        axes = _axes(points, min(count, rows, columns)).astype(points.dtype)

        def project(part: slice) -> None:
            scores[: axes.shape[1], part] = (points[part] @ axes).T * unit

        runtime.parallel(project, _parts(points))
    return scores


def _axes(points: Floats, count: int) -> Floats:
    """As columns. Those along which the points vary by no more than rounding are left out."""
    wide = points.shape[1] > len(points)
    values, vectors = _leading(points.T if wide else points, count)
    axes = vectors[:, values > values[0] * 1e-15]
    if wide:
        # QR takes out what rounding leaves of the stronger axes in the weaker ones.
        axes = np.linalg.qr(points.T @ axes.astype(points.dtype)).Q
    sizes = np.abs(axes)
    largest = np.argmax(sizes >= sizes.max(axis=0) * (1 - 1e-5), axis=0)
    signed: Floats = axes * np.sign(axes[largest, np.arange(axes.shape[1])])
    return signed


def _leading(tall: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of tall'tall, falling, and their vectors as columns."""
    side = tall.shape[1]
    square = _times(tall, None) if side <= _MOST_FORMED else None
    if square is not None and side <= max(_MOST_SOLVED, 4 * count):
        values, vectors = np.linalg.eigh(square)
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        def apply(vector: Floats) -> Floats:
            runtime.checkpoint("finding components")
            return _times(tall, vector.astype(tall.dtype)) if square is None else square @ vector

        operator = LinearOperator((side, side), apply, dtype=np.float64)
        start = np.random.default_rng(0).normal(size=side)
        values, vectors = eigsh(operator, count, v0=start, tol=1e-6 if tall.dtype == np.float32 else 1e-10)
    order = np.argsort(-values, kind="stable")[:count]
    return values[order], vectors[:, order]


def _times(tall: Floats, vector: Floats | None) -> Floats:
    """tall'tall, or its product with a vector, summed block by block in float64."""

    def product(part: slice) -> Floats:
        block = tall[part]
        return block.T @ (block if vector is None else block @ vector)

    total, parts = np.zeros(tall.shape[1:] * (2 if vector is None else 1)), _parts(tall)
    for start, stop in runtime.blocks(len(parts), _WAVE if vector is None else len(parts)):
        for term in runtime.parallel(product, parts[start:stop]):
            total += term
    return total


def _parts(matrix: Floats) -> list[slice]:
    return [slice(*block) for block in runtime.blocks(len(matrix), max(1, _BLOCK_CELLS // matrix.shape[1]))]
