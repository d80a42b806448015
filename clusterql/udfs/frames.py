"""Whole columns as NumPy arrays, and their way from and to Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.labels import argsort
from clusterql.errors import InputError

MOST_PARTS = 1_000_000  # groups, periods or versions, each of which takes a millisecond or so at the least


@dataclass(frozen=True)
class Lists:
    """A column of lists. A NULL list is empty."""

    values: Any  # flat: an array, Texts, or Lists again
    offsets: Ints

    @classmethod
    def of_rows(cls, matrix: Any) -> "Lists":
        return cls(matrix.reshape(-1), np.arange(len(matrix) + 1) * matrix.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def __getitem__(self, rows: Any) -> "Lists":
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Lists(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return Lists(self.values[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)


@dataclass(frozen=True)
class Texts:
    """A column of strings, as positions in `words`, or -1 for NULL."""

    codes: Ints
    words: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> "Texts":
        return cls(
            np.array([-1 if text is None else row for row, text in enumerate(texts)], dtype=np.int64),
            [text or "" for text in texts],
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Texts":
        return Texts(self.codes[rows], self.words)


@dataclass(frozen=True)
class Blobs:
    """A column of BLOBs, left in its Arrow array. Long texts come this way, which makes no Python string of them."""

    array: Any

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Any) -> "Blobs":
        if isinstance(rows, slice):
            return Blobs(self.array[rows])
        return Blobs(self.array.take(np.flatnonzero(rows) if rows.dtype == np.bool_ else rows))

    def buffers(self) -> tuple[Any, Ints]:
        """The bytes, and where each value starts in them. A NULL is empty."""
        import pyarrow as pa

        array = self.array.cast(pa.large_binary())
        _, offsets, data = array.buffers()
        starts = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
        return np.frombuffer(data or b"", np.uint8), starts


# Columns by name. On the way in, a NULL number is NaN. On the way out, NaN and masked values are NULL.
Frame: TypeAlias = dict[str, Any]


def length(frame: Frame) -> int:
    return len(next(iter(frame.values()), ()))


def take(frame: Frame, rows: Any) -> Frame:
    return {name: column[rows] for name, column in frame.items()}


def by_row(frame: Frame, name: str) -> Frame:
    """Sorted by the column `name`, which holds each of 0, 1, 2, ... once."""
    rows = np.arange(length(frame))
    order = np.empty_like(rows)
    order[frame[name]] = rows
    return {other: rows if other == name else column[order] for other, column in frame.items()}


def nothing(type: str) -> Any:
    """A column without rows, for this SQL type."""
    if type.endswith("[]"):
        return Lists(nothing(type[:-2]), np.zeros(1, np.int64))
    return Texts.of([]) if type == "VARCHAR" else np.empty(0, np.float64 if type == "DOUBLE" else np.int64)


def padded(column: Any, count: int) -> Any:
    """With `count` NULLs at its end."""
    if not count:
        return column
    if isinstance(column, Lists):
        return Lists(column.values, np.append(column.offsets, np.full(count, column.offsets[-1])))
    if isinstance(column, Texts):
        return Texts(np.append(column.codes, np.full(count, -1)), column.words)
    return np.ma.concatenate([column, np.ma.array(np.zeros(count, column.dtype), mask=True)])


def split(frame: Frame, by: str) -> Iterator[tuple[int, Frame]]:
    """The rows for each value of the integer column `by`, in the order of those values. Without it, all as 0."""
    if not length(frame):
        return
    values = frame.get(by)
    if values is None or values.min() == values.max():
        yield 0 if values is None else int(values[0]), frame
        return
    order = argsort(values)
    starts = np.flatnonzero(np.diff(values[order])) + 1
    if len(starts) >= MOST_PARTS:
        raise InputError(
            f"there are {len(starts) + 1:,} {by}s, and the limit is {MOST_PARTS:,}. Check that per and period do not "
            "name a key or a fine time, or take some of them at a time"
        )
    for start, stop in pairwise([0, *starts.tolist(), len(order)]):
        yield int(values[order[start]]), take(frame, order[start:stop])


def concatenate(frames: Sequence[Frame]) -> Frame:
    if len(frames) <= 1:
        return frames[0] if frames else {}
    return {name: _concatenate([frame[name] for frame in frames]) for name in frames[0]}


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Lists):
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        return Lists(_concatenate([part.values for part in parts]), offsets)
    if isinstance(parts[0], Texts):
        codes = np.concatenate([part.codes for part in parts])
        if all(part.words is parts[0].words for part in parts):
            return Texts(codes, parts[0].words)
        shifts = np.repeat(np.cumsum([0, *(len(part.words) for part in parts[:-1])]), [len(part) for part in parts])
        return Texts(np.where(codes < 0, -1, codes + shifts), [word for part in parts for word in part.words])
    return (np.ma if np.ma.MaskedArray in map(type, parts) else np).concatenate(parts)


def from_arrow(array: Any) -> Any:
    import pyarrow as pa

    if hasattr(array, "offsets") and not array.null_count:
        offsets = _numbers(array.offsets)
        start, stop = int(offsets[0]), int(offsets[-1])
        return Lists(from_arrow(array.values.slice(start, stop - start)), np.subtract(offsets, start, dtype=np.int64))
    if pa.types.is_fixed_size_list(array.type) and not array.null_count:
        width = array.type.list_size
        values = array.values.slice(array.offset * width, len(array) * width)
        return Lists(from_arrow(values), np.arange(len(array) + 1) * width)
    if hasattr(array, "value_lengths"):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        return Lists(from_arrow(array.flatten()), np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return _numbers(array)
    if pa.types.is_decimal(array.type) or pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
        return from_arrow(array.cast(pa.float64()))
    if pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type):
        return Blobs(array)
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type) or hasattr(array, "dictionary")):
        raise InputError(f"values of the type {array.type} are not numbers")
    coded = (array.dictionary_decode() if hasattr(array, "dictionary") else array).dictionary_encode()
    return Texts(coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())


def _numbers(array: Any) -> Any:
    """By the buffer where that will do, for the reason that `to_arrow` gives."""
    if array.null_count or not len(array):
        return array.to_numpy(zero_copy_only=False)
    values = np.frombuffer(array.buffers()[1], _dtype(array.type), array.offset + len(array))[array.offset :]
    values.setflags(write=False)
    return values


def _dtype(type: Any) -> str:
    import pyarrow as pa

    return f"{'f' if pa.types.is_floating(type) else 'i' if pa.types.is_signed_integer(type) else 'u'}{type.byte_width}"


def to_arrow(column: Any, type: Any) -> Any:
    """Numbers go by their buffers, since pyarrow's own conversions first import pandas, wherever that is installed."""
    import pyarrow as pa

    if isinstance(column, Lists):
        offsets, values = to_arrow(column.offsets, pa.int64()), to_arrow(column.values, type.value_type)
        buffers = [_validity(column.lengths == 0), offsets.buffers()[1]]
        return pa.Array.from_buffers(pa.large_list(values.type), len(column), buffers, children=[values])
    if isinstance(column, Texts):
        return pa.array(column.words, type).take(pa.array(column.codes, mask=column.codes < 0))
    values = np.ascontiguousarray(column, _dtype(type))
    missing = getattr(column, "mask", False) | (values.dtype.kind == "f" and np.isnan(values))
    return pa.Array.from_buffers(type, len(values), [_validity(missing), pa.py_buffer(values)])


def _validity(missing: Any) -> Any:
    import pyarrow as pa

    return pa.py_buffer(np.packbits(~missing, bitorder="little")) if np.count_nonzero(missing) else None
