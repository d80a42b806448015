"""Brings bulky rows to a step in compressed batches.

On its way through `list()` a column is copied four times, and its strings may not add up to over 2 GB.
"""

from itertools import chain
from typing import Any

from clusterql.engine import runtime
from clusterql.sql.text import struct
from clusterql.udfs import frames
from clusterql.udfs.frames import Blobs, Frame

FIELD = "packed batches"
_BATCHES_A_TASK = 64


def packed(relation: str, columns: dict[str, str]) -> tuple[str, dict[str, str]]:
    """An input that stands for the given one."""
    batches = f"SELECT _clusterql_pack({struct(columns)}) AS batch FROM {relation}"
    return f"({batches}) WHERE batch IS NOT NULL", {FIELD: "batch"}


def pack(rows: Any) -> Any:
    """The UDF. All the rows go into the first one's answer."""
    import pyarrow as pa

    table, sink = pa.Table.from_struct_array(rows), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return pa.concat_arrays([pa.array([sink.getvalue().to_pybytes()]), pa.nulls(len(rows) - 1, pa.binary())])


def unpack(batches: Blobs) -> Frame:
    import pyarrow as pa

    if not len(batches):
        return {}
    options = pa.ipc.IpcReadOptions(use_threads=False)

    def read(block: tuple[int, int]) -> list[Any]:
        some = batches.array[slice(*block)]
        return [pa.ipc.open_stream(one.as_buffer(), options=options).read_next_batch() for one in some]

    parts = list(chain.from_iterable(runtime.parallel(read, runtime.blocks(len(batches), _BATCHES_A_TASK))))
    if "key" in parts[0].schema.names:  # threads shuffle the batches, and a table that was in order is so again
        parts.sort(key=lambda part: part["key"][0].as_py() or 0)
    table = pa.Table.from_batches(parts)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del parts, table  # so that each column's batches go as soon as it is whole
    frame = {}
    while columns:
        name, column = columns.popitem()
        column = column.dictionary_encode() if column.type == pa.string() else column.cast(_wide(column.type))
        frame[name] = frames.from_arrow(column.combine_chunks())
        del column
        pa.default_memory_pool().release_unused()
    return frame


def _wide(type: Any) -> Any:
    """With 64-bit offsets."""
    import pyarrow as pa

    if pa.types.is_list(type):
        return pa.large_list(_wide(type.value_type))
    return {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(type, type)
