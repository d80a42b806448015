"""Prints a query's result."""

import csv
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import duckdb

from clusterql.sql.schema import Column
from clusterql.sql.text import listed

_TABLE_ROWS = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _rows(result: duckdb.DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in result.to_arrow_reader(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _as_table(result: duckdb.DuckDBPyRelation) -> None:
    result.show(max_rows=_TABLE_ROWS)


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    return f"'{cell}" if cell and cell.startswith(_FORMULA_STARTS) else cell


def _as_csv(result: duckdb.DuckDBPyRelation) -> None:
    columns = [Column(name, str(type)) for name, type in zip(result.columns, result.types, strict=True)]
    texts = [place for place, column in enumerate(columns) if not column.is_number]
    rows = _rows(result.project(listed(f"CAST(#{place + 1} AS VARCHAR)" for place in range(len(columns)))))
    first = next(rows, None)  # so that a query that fails prints no header
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_as_text(column.name) for column in columns)
    for row in chain([first] if first else [], rows):
        cells = list(row)
        for place in texts:
            cells[place] = _as_text(cells[place])
        writer.writerow(cells)


def _as_json(result: duckdb.DuckDBPyRelation) -> None:
    """An object on each line."""
    for (line,) in _rows(result.project("to_json(struct_pack(UNPACK(COLUMNS(*))))")):
        print(line)


FORMATS: dict[str, Callable[[duckdb.DuckDBPyRelation], None]] = {"table": _as_table, "csv": _as_csv, "json": _as_json}
