"""Runs a fit on Parquet files that the workers read."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os.path import abspath, getsize, isfile
from typing import NamedTuple

import duckdb
import numpy as np

from clusterql.engine import features_parts, runtime
from clusterql.engine.arrays import Floats
from clusterql.engine.features import Block, Features
from clusterql.engine.parts import collect, derive
from clusterql.errors import InputError
from clusterql.sql.schema import Column
from clusterql.sql.text import listed, literal
from clusterql.udfs import frames
from clusterql.udfs.choosing import best_k
from clusterql.udfs.distributed.parquet_plan import ENGINES, ROW_IN_FILE
from clusterql.udfs.fitting import Fit
from clusterql.udfs.frames import Frame, Lists
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items
from clusterql.udfs.method import Method, engine_function
from clusterql.udfs.steps import Options

ROWS_PER_READ = 1 << 19


class _Stretch(NamedTuple):
    file: str
    bytes: int
    start: int
    stop: int


def fit_files(method: Method, options: Options, files: Frame) -> Iterator[Fit]:
    """One fit, unless no row is complete. It has a model, but no items."""
    if not (reads := _reads(files)):
        return
    inputs = options["inputs"]
    held = derive([partial(_read, inputs, options["stored_as"], stretches) for stretches in reads])
    layout = _layout(inputs, np.array(collect(_survey, held)))
    encoded = features_parts.encode(held, partial(_blocks, layout), layout, unit=options["metric"] == "cosine")
    if not encoded:
        return
    points, coding = encoded
    k = options["k"] or best_k(method, points, options)
    found = engine_function(ENGINES[method.name])(points, **method.settings(options | {"k": k}))
    ids = np.argsort(np.lexsort((found.first_rows, -found.sizes)))
    nothing = np.empty(0, np.int64)
    items = Items(None, nothing, features=Features(np.empty((0, points.width)), nothing, coding))
    yield Fit(0, 0, items, found, ids)


def _reads(files: Frame) -> list[list[_Stretch]]:
    """The rows of all the files, in equal shares."""
    edges = np.cumsum([0, *files["rows"]]).tolist()
    paths = [abspath(files["file"].words[code]) for code in files["file"].codes]
    return [
        [
            _Stretch(path, size, max(start, first) - first, min(stop, last) - first)
            for path, size, first, last in zip(paths, files["bytes"].tolist(), edges, edges[1:], strict=False)
            if max(start, first) < min(stop, last)
        ]
        for start, stop in runtime.blocks(edges[-1], max(ROWS_PER_READ, -(-edges[-1] // features_parts.MOST_PARTS)))
    ]


def _read(inputs: Sequence[Options], types: Sequence[str], stretches: Sequence[_Stretch]) -> list[Floats]:
    """Each feature's values. As in DuckDB's own scan, all files are read with the types of the first."""
    columns = [Column(feature["name"], type) for feature, type in zip(inputs, types, strict=True)]
    typed = listed(f"CAST({column.sql} AS {column.type}) AS {column.sql}" for column in columns)
    parts = []
    with duckdb.connect(config={"threads": 1}) as con:
        for file, size, start, stop in stretches:
            runtime.checkpoint()
            if not isfile(file) or getsize(file) != size:
                raise InputError(
                    f"a worker does not see {literal(file)} as it is here. Give every worker the files at the same "
                    "path, or write the source as a query, which is read here"
                )
            scan = f"read_parquet({literal(glob.escape(file))}, {ROW_IN_FILE} = true)"
            rows = f"SELECT {typed} FROM {scan} WHERE {ROW_IN_FILE} >= {start} AND {ROW_IN_FILE} < {stop}"
            try:
                table = con.sql(f"SELECT {listed(map(features.value, columns))} FROM ({rows})").to_arrow_table()
            except duckdb.Error as error:
                raise InputError(f"could not read {literal(file)}: {str(error).splitlines()[0]}") from None
            slots = (features.slot(column.name) for column in columns)
            parts.append({s: frames.from_arrow(c.combine_chunks()) for s, c in zip(slots, table.columns, strict=True)})
    return [block.values for block in features.blocks(frames.concatenate(parts), inputs)]


def _survey(columns: Sequence[Floats]) -> list[tuple[int, bool]]:
    """For each feature its width, or 0 if it has no value; and whether a value is 0 or less."""
    return [(0 if np.isnan(values).all() else values[0].size, bool((values <= 0).any())) for values in columns]


def _layout(inputs: Sequence[Options], surveys: np.ndarray) -> list[Block]:
    """Blocks without rows, from the `_survey` of each read."""
    widths, not_positive = surveys.T  # each (features, reads)
    frame = {}
    for feature, found in zip(inputs, widths, strict=True):
        # A row for each width stands for the column in the ordinary checks.
        lengths = np.repeat(np.unique(found[found > 0]) if found.any() else 1, 2)
        values = np.full(lengths.sum(), 0.0 if found.any() else np.nan)
        vectors = feature["form"] == "vector"
        frame[features.slot(feature["name"])] = Lists(values, np.append(0, lengths.cumsum())) if vectors else values
    features.refuse_empty(frame, inputs)
    return [
        replace(block, values=block.values[:0], transform="log1p" if block.transform and low.any() else block.transform)
        for block, low in zip(features.blocks(frame, inputs), not_positive, strict=True)
    ]


def _blocks(layout: Sequence[Block], columns: Sequence[Floats]) -> list[Block]:
    """Vectors that are all NULL were read with a width of 1."""
    return [
        replace(block, values=np.broadcast_to(values, (len(values), *block.values.shape[1:])))
        for block, values in zip(layout, columns, strict=True)
    ]
