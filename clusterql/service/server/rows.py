"""A batch of rows as DataRow messages, a column at a time: only binary decimals take Python for each value."""

import struct
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pg_mimic.types import NUMERIC, encode_value_binary

from clusterql.service.server.types import Type

_BYTES = pa.large_binary()
_NOTHING, _COMMA, _QUOTE, _OPEN, _CLOSE, _NULL = pa.array([b"", b",", b'"', b"{", b"}", b"NULL"], _BYTES)
_JOIN = pc.JoinOptions(null_handling="replace")


def messages(columns: Sequence[Any], types: Sequence[Type], binary: Sequence[bool]) -> Any:
    """An Arrow array with a message for each row. `columns` are what the types' expressions gave."""
    parts, sizes = [], np.full(len(columns[0]), 6 + 4 * len(columns))
    for column, type, is_binary in zip(columns, types, binary, strict=True):
        values = _binary(column, type) if is_binary else _text(column, type)
        lengths = _lengths(values)
        parts += [_packed(lengths, ">i4"), values]
        sizes += np.maximum(lengths, 0)
    heads = np.empty(len(sizes), [("tag", "S1"), ("size", ">i4"), ("columns", ">i2")])
    heads["tag"], heads["size"], heads["columns"] = b"D", sizes, len(columns)
    return _joined(_packed(heads, heads.dtype), *parts)


def wire(rows: Any) -> memoryview:
    """The bytes of some of those messages, end to end."""
    offsets = _offsets(rows)
    return memoryview(rows.buffers()[2])[offsets[0] : offsets[-1]].cast("B")


def _offsets(values: Any) -> Any:
    return np.frombuffer(values.buffers()[1], np.int64)[values.offset : values.offset + len(values) + 1]


def _missing(values: Any) -> Any:
    return values.is_null().to_numpy(zero_copy_only=False)


def _lengths(values: Any) -> Any:
    offsets = _offsets(values)
    lengths = offsets[1:] - offsets[:-1]
    return np.where(_missing(values), -1, lengths) if values.null_count else lengths


def _packed(numbers: Any, layout: Any) -> Any:
    """Each row of a NumPy array as a string of bytes."""
    data = np.ascontiguousarray(numbers, layout)
    offsets = np.arange(len(data) + 1) * (data.nbytes // max(len(data), 1))
    return pa.Array.from_buffers(_BYTES, len(data), [None, pa.py_buffer(offsets), pa.py_buffer(data.tobytes())])


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, _NOTHING, options=_JOIN)


def _text(column: Any, type: Type) -> Any:
    if type.element:
        items = _text(column.flatten(), type.element)
        if type.element.text != "@":  # all but a number may hold a space, a comma or a quote
            escaped = pc.replace_substring(pc.replace_substring(items, b"\\", b"\\\\"), b'"', b'\\"')
            items = _where(items, _joined(_QUOTE, escaped, _QUOTE))
        return _where(column, _joined(_OPEN, _by_list(items.fill_null(_NULL), _counts(column), _COMMA), _CLOSE))
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "t", "f")
    texts = column.cast(pa.large_string())
    if pa.types.is_floating(column.type) and not np.isfinite(column.to_numpy(zero_copy_only=False)).all():
        texts = pc.replace_substring(pc.replace_substring(texts, "inf", "Infinity"), "nan", "NaN")
    return texts.cast(_BYTES)


def _binary(column: Any, type: Type) -> Any:
    if type.element:
        return _where(column, _binary_array(column, type.element))
    if type.oid == NUMERIC:
        return pa.array([text and encode_value_binary(NUMERIC, Decimal(text)) for text in column.to_pylist()], _BYTES)
    if not pa.types.is_primitive(column.type):
        return column.cast(_BYTES)
    numbers = (column.fill_null(pa.scalar(0).cast(column.type)) if column.null_count else column).to_numpy(False)
    return _where(column, _packed(numbers, f">{'f' if numbers.dtype.kind == 'f' else 'i'}{type.size}"))


def _binary_array(lists: Any, element: Type) -> Any:
    """One dimension that counts from 1. An empty array has no dimension."""
    items, counts = _binary(lists.flatten(), element), _counts(lists)
    cells = _by_list(_joined(_packed(_lengths(items), ">i4"), items), counts, _NOTHING)
    heads = np.tile([1, items.null_count > 0, element.oid, 0, 1], (len(lists), 1))
    heads[:, 3] = counts
    empty = pa.scalar(struct.pack("!iii", 0, 0, element.oid), _BYTES)
    return pc.if_else(counts > 0, _joined(_packed(heads, ">i4"), cells), empty)


def _counts(lists: Any) -> Any:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _by_list(items: Any, counts: Any, between: Any) -> Any:
    return pc.binary_join(pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), items), between)


def _where(column: Any, values: Any) -> Any:
    """`values`, but NULL where the column is."""
    return pc.if_else(column.is_valid(), values, None) if column.null_count else values
