"""Sparse vectors as kernels take them, and the sums and dot products of groups of them."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.labels import argsort
from clusterql.engine.topics.model import Topics

TASK_CELLS = 2**19  # about a millisecond of work, which repays a thread


class Rows(NamedTuple):
    """A matrix by rows, in which terms ascend. Make one with `rows_of`, so that kernels see one type."""

    offsets: Ints
    terms: Labels
    values: Floats
    width: int

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def total(self, cells: Floats) -> Floats:
        """The sum over each row of a value for each cell."""
        totals, filled = np.zeros(self.height), self.sizes > 0
        totals[filled] = np.add.reduceat(cells, self.offsets[:-1][filled])
        return totals

    def lengths(self) -> Floats:
        return np.sqrt(self.total(self.values**2))


class Groups(NamedTuple):
    """Group g is `rows[starts[g]:starts[g + 1]]`."""

    starts: Ints
    rows: Ints


def frozen(array: Any, dtype: Any) -> Any:
    """Contiguous and read-only, whatever it was."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def aligned(height: int, width: int) -> Floats:
    """Zeros of float32 that start on a cache line."""
    room = np.zeros(height * width + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: height * width].reshape(height, width)


def rows_of(offsets: Ints, terms: Ints, values: Floats, width: int) -> Rows:
    return Rows(frozen(offsets, np.int64), frozen(terms, np.int32), frozen(values, np.float64), width)


def groups_of(labels: Ints, count: int) -> Groups:
    """The positions of each label from 0 to `count` - 1, ascending."""
    starts = np.cumsum(np.bincount(labels + 1, minlength=count + 1))
    # NumPy sorts 16 bits by radix.
    return Groups(starts, np.argsort(labels.astype(np.int16), kind="stable") if count < 2**15 else argsort(labels))


def tasks(work: Ints, size: int = TASK_CELLS) -> list[tuple[int, int]]:
    """Cut a list of pieces of work into (start, stop) pairs that hold about `size` of it each."""
    if work.sum() <= size:
        return [(0, len(work))]
    cuts = (np.flatnonzero(np.diff((np.cumsum(work) - work) // size)) + 1).tolist()
    return list(zip([0, *cuts], [*cuts, len(work)], strict=True))


def summed(rows: Rows, labels: Ints, count: int) -> Rows:
    """For each label, the sum of its rows."""
    groups = groups_of(labels, count)
    cells = np.bincount(labels + 1, rows.sizes, count + 1)[1:].astype(np.int64)
    sizes = np.zeros(count + 1, np.int64)

    def add_up(task: tuple[int, int]) -> tuple[Ints, Floats]:
        room = np.minimum(cells[slice(*task)], rows.width).sum()
        terms, values = np.empty(room, np.int32), np.empty(room)
        seen = np.zeros(rows.width // 64 + 1, np.uint64)
        used = _add_up(rows, groups, *task, np.zeros(rows.width), seen, sizes[1:], terms, values)
        return terms[:used], values[:used]

    terms, values = zip(*runtime.parallel(add_up, tasks(cells)), strict=True)
    return rows_of(np.cumsum(sizes), np.concatenate(terms), np.concatenate(values), rows.width)


def products(sources: Rows, groups: Groups, rows: Rows, partners: Ints, items: Ints) -> tuple[Floats, Floats]:
    """The dot product of each of `items` of `rows` with the sum of the group of `sources` that is its partner, or 0
    for partner -1; and the length of each sum."""
    count = len(groups.starts) - 1
    asked = groups_of(partners, count)
    dots, lengths = np.zeros(len(partners)), np.zeros(count)
    work = np.diff(groups.starts) * (len(sources.terms) // sources.height + 1)
    work += np.diff(asked.starts) * (len(rows.terms) // rows.height + 1)
    runtime.parallel(
        lambda task: _multiply(sources, groups, rows, asked, items, *task, np.zeros(rows.width), dots, lengths),
        tasks(work, 4 * TASK_CELLS),
    )
    return dots, lengths


def as_topics(rows: Rows, known: Ints, idf: Floats) -> Topics:
    """A model whose first row also lists, at weight 0, the `known` terms that are in no row."""
    offsets, terms, weights, width = rows
    listed = np.zeros(width, np.bool_)
    listed[terms] = True
    missing = known[~listed[known]]
    if len(missing):
        places = np.searchsorted(terms[: offsets[1]], missing)
        terms, weights = np.insert(terms, places, missing), np.insert(weights, places, 0)
        offsets = np.append(0, offsets[1:] + len(missing))
    return Topics(offsets, terms, weights, np.zeros(rows.height), np.zeros(rows.height), idf)


@lean_step
def cells_of(rows: Rows, row: int) -> range:
    return range(unsigned(rows.offsets[row]), unsigned(rows.offsets[row + 1]))


@lean_kernel
def _add_up(
    rows: Rows, groups: Groups, first: int, stop: int, sums: Floats, seen: Ints, sizes: Ints, terms: Ints, out: Floats
) -> int:
    """`seen` has a bit for each term, so that reading it gives the terms in order."""
    used = 0
    for group in range(first, stop):
        for place in range(groups.starts[group], groups.starts[group + 1]):
            for cell in cells_of(rows, groups.rows[place]):
                term = unsigned(rows.terms[cell])
                sums[term] += rows.values[cell]
                seen[term >> unsigned(6)] |= unsigned(1) << (term & unsigned(63))
        before = used
        for word in range(len(seen)):
            while seen[word]:
                term = unsigned(64 * word) + trailing_zeros(seen[word])
                seen[word] &= seen[word] - unsigned(1)
                terms[used], out[used], sums[term] = term, sums[term], 0
                used += 1
        sizes[group] = used - before
    return used


@lean_kernel
def _multiply(
    sources: Rows,
    groups: Groups,
    rows: Rows,
    asked: Groups,
    items: Ints,
    first: int,
    stop: int,
    sums: Floats,
    dots: Floats,
    lengths: Floats,
) -> None:
    for group in range(first, stop):
        for place in range(groups.starts[group], groups.starts[group + 1]):
            for cell in cells_of(sources, groups.rows[place]):
                sums[unsigned(sources.terms[cell])] += sources.values[cell]
        for place in range(asked.starts[group], asked.starts[group + 1]):
            dot = 0.0
            for cell in cells_of(rows, items[asked.rows[place]]):
                dot += rows.values[cell] * sums[unsigned(rows.terms[cell])]
            dots[asked.rows[place]] = dot
        square = 0.0
        for place in range(groups.starts[group], groups.starts[group + 1]):
            for cell in cells_of(sources, groups.rows[place]):
                term = unsigned(sources.terms[cell])
                square += sums[term] * sums[term]
                sums[term] = 0
        lengths[group] = np.sqrt(square)
