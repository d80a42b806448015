"""Sparse vectors as kernels take them, and the sums and dot products of groups of them."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.labels import argsort
from clusterql.engine.text.rows import Part, row_totals, stacked
from clusterql.engine.topics.corpus import Corpus

TASK_CELLS = 2**19  # about a millisecond of work, which repays a thread
_LONG = 2**23  # cells, from which the work on one group is cut into pieces

lowest_bit: Any = numbers.trailing_zeros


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
        return row_totals(self.offsets, cells)

    def lengths(self) -> Floats:
        return np.sqrt(self.total(self.values**2))

    def divided(self, by_row: Floats) -> "Rows":
        values = np.repeat(np.where(by_row > 0, by_row, 1), self.sizes)
        return rows_of(self.offsets, self.terms, np.divide(self.values, values, out=values), self.width)

    def take(self, rows: Ints) -> "Rows":
        part = Corpus(self.offsets, self.terms, self.values, ()).take(rows)
        return rows_of(part.offsets, part.terms, part.counts, self.width)

    def only(self, wanted: Bools) -> "Rows":
        cells = np.flatnonzero(wanted)
        return rows_of(np.searchsorted(cells, self.offsets), self.terms[cells], self.values[cells], self.width)


class Groups(NamedTuple):
    """Group g is `rows[starts[g]:starts[g + 1]]`."""

    starts: Ints
    rows: Ints


def frozen(array: Any, dtype: Any) -> Any:
    """Contiguous and read-only, whatever it was."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def rows_of(offsets: Ints, terms: Ints, values: Floats, width: int) -> Rows:
    return Rows(frozen(offsets, np.int64), frozen(terms, np.int32), frozen(values, np.float64), width)


def groups_of(labels: Ints, count: int) -> Groups:
    """The positions of each label from 0 to `count` - 1, ascending."""
    starts = np.cumsum(np.bincount(labels + 1, minlength=count + 1))
    # NumPy sorts 16 bits by radix.
    return Groups(starts, np.argsort(labels.astype(np.int16), kind="stable") if count < 2**15 else argsort(labels))


def each_alone(count: int) -> Groups:
    return Groups(np.arange(count + 1), np.arange(count))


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
    parts = runtime.parallel(lambda task: sums_of(rows, groups, *task, cells), tasks(cells))
    return rows_of(*stacked(parts), rows.width)


def sums_of(rows: Rows, groups: Groups, first: int, stop: int, cells: Ints) -> Part:
    """Of those groups, each of which has so many `cells`. The terms of `rows` may repeat, and be in any order."""
    room = np.minimum(cells[first:stop], rows.width).sum()
    sizes, terms, values = np.empty(stop - first, np.int64), np.empty(room, np.int32), np.empty(room)
    seen, marks = np.zeros(rows.width // 64 + 1, np.uint64), np.zeros(rows.width // 4096 + 1, np.uint64)
    used = _add_up(rows, groups, first, np.zeros(rows.width), seen, marks, sizes, terms, values)
    return sizes, terms[:used], values[:used]


def products(sources: Rows, groups: Groups, rows: Rows, partners: Ints, items: Ints) -> tuple[Floats, Floats]:
    """The dot product of each of `items` of `rows` with the sum of the group of `sources` that is its partner, or 0
    for partner -1; and the length of each sum."""
    count, members = len(groups.starts) - 1, groups.starts[1:] - groups.starts[:-1]
    work = members * (len(sources.terms) // sources.height + 1)
    if work.max() > _LONG and members.max() > 1:
        labels = np.full(sources.height, -1)
        labels[groups.rows[groups.starts[0] :]] = np.repeat(np.arange(count), members)
        return products(summed(sources, labels, count), each_alone(count), rows, partners, items)
    asked, pair_work = groups_of(partners, count), len(rows.terms) // rows.height + 1
    dots, lengths = np.zeros(len(partners)), np.zeros(count)

    def multiply(piece: tuple[int, int, int]) -> None:
        first, stop, place = piece
        some = Groups(np.minimum(np.maximum(asked.starts, place), place + most), asked.rows)
        _multiply(sources, groups, rows, some, items, first, stop, np.zeros(rows.width), dots, lengths)

    most = _LONG // pair_work + 1
    runtime.parallel(
        multiply,
        (
            (first, stop, place)
            for first, stop in tasks(work + (asked.starts[1:] - asked.starts[:-1]) * pair_work, 4 * TASK_CELLS)
            for place in range(asked.starts[first], asked.starts[stop] + 1, most)
        ),
    )
    return dots, lengths


@lean_step
def cells_of(rows: Rows, row: int) -> range:
    return range(unsigned(rows.offsets[row]), unsigned(rows.offsets[row + 1]))


@lean_kernel
def _add_up(
    rows: Rows, groups: Groups, first: int, sums: Floats, seen: Ints, marks: Ints, sizes: Ints, terms: Ints, out: Floats
) -> int:
    """`seen` has a bit for each term, and `marks` one for each word of that. Reading them sorts the terms."""
    used, one, six, low = 0, unsigned(1), unsigned(6), unsigned(63)
    for group in range(len(sizes)):
        for place in range(groups.starts[first + group], groups.starts[first + group + 1]):
            for cell in cells_of(rows, groups.rows[place]):
                term = unsigned(rows.terms[cell])
                sums[term] += rows.values[cell]
                seen[term >> six] |= one << (term & low)
                marks[term >> six >> six] |= one << (term >> six & low)
        before = used
        for mark in range(len(marks)):
            while marks[mark]:
                word = unsigned(64 * mark) + lowest_bit(marks[mark])
                marks[mark] &= marks[mark] - one
                while seen[word]:
                    term = (word << six) + lowest_bit(seen[word])
                    seen[word] &= seen[word] - one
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
