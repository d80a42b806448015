"""Brings bulky rows to a step in compressed batches.

On its way through `list()` a column is copied four times, and its strings may not add up to over 2 GB.
"""

from typing import Any

from clusterql.errors import InputError
from clusterql.sql.text import struct
from clusterql.udfs import frames
from clusterql.udfs.frames import Blobs, Frame

FIELD = "packed batches"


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
    try:
        table = pa.concat_tables(
            pa.ipc.open_stream(one.as_buffer(), options=options).read_all() for one in batches.array
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError("the rows arrived damaged. Please report this fault") from error
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table  # so that each column's batches go as soon as it is whole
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
