"""Prints a query's result. SQL writes the lines of CSV and JSON, and their bytes go out as UTF-8."""

import sys
from collections.abc import Callable

import duckdb
import numpy as np

from clusterql.sql.schema import Column
from clusterql.sql.text import listed, literal

_TABLE_ROWS = 100
_BATCH_ROWS = 50_000

# A spreadsheet that separates at semicolons or tabs ignores our quotes, so cells also start after those and line ends.
_SIGN = r"[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
_FORMULA = rf'(^|[;\t\r\n])([\f"\p{{Z}}\p{{Cf}}]*{_SIGN})'
_CONTROL = r"^()([\t\r\n])"
_NEEDS_QUOTES = r'[,;"\t\r\n]'
_UP_TO_NOT_FINITE = r'((?:"(?:[^"\\]|\\.)*"|[^"])*?)(?:NaN|-?Infinity)'


def _as_table(result: duckdb.DuckDBPyRelation) -> None:
    result.show(max_rows=_TABLE_ROWS)


def _print_lines(lines: duckdb.DuckDBPyRelation, heading: bytes = b"") -> None:
    """`lines` has one column, of text with its line end. A query that fails at once prints no heading."""
    import pyarrow as pa

    sys.stdout.flush()
    for batch in lines.to_arrow_reader(_BATCH_ROWS):
        texts = batch.column(0).cast(pa.large_string())
        _, offsets, content = texts.buffers()
        start, end = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
        sys.stdout.buffer.writelines([heading, content[start:end]])
        heading = b""
    sys.stdout.buffer.write(heading)
    sys.stdout.buffer.flush()


def _text_field(value: str) -> str:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    text = f"CAST({value} AS VARCHAR)"
    safe = text
    for start in (_FORMULA, _CONTROL):
        safe = f"regexp_replace({safe}, {literal(start)}, '\\1''\\2', 'g')"
    return f"""CASE WHEN NOT regexp_matches({text}, {literal(f"{_NEEDS_QUOTES}|{_SIGN}")}) THEN {text}
                    WHEN regexp_matches({text}, {literal(_NEEDS_QUOTES)}) THEN '"' || replace({safe}, '"', '""') || '"'
                    ELSE {safe} END"""


def _csv_line(fields: list[str]) -> str:
    if len(fields) == 1:  # readers skip an empty line
        fields = [f"""coalesce(nullif(CAST({fields[0]} AS VARCHAR), ''), '""')"""]
    return "concat(" + ", ',', ".join(fields) + ", chr(10))"


def _as_csv(result: duckdb.DuckDBPyRelation) -> None:
    columns = [Column(name, str(type)) for name, type in zip(result.columns, result.types, strict=True)]
    with duckdb.connect() as con:
        names = f"SELECT unnest([{listed(literal(column.name) for column in columns)}]) AS name"
        heading = ",".join(name for (name,) in con.execute(f"SELECT {_text_field('name')} FROM ({names})").fetchall())
    fields = [f"#{place}" if c.is_number else _text_field(f"#{place}") for place, c in enumerate(columns, 1)]
    _print_lines(result.project(_csv_line(fields)), f"{heading}\n".encode())


def _as_json(result: duckdb.DuckDBPyRelation) -> None:
    """An object on each line. JSON has no NaN or infinity, so at any depth they become null."""
    objects = result.project("CAST(to_json(struct_pack(UNPACK(COLUMNS(*)))) AS VARCHAR) AS line")
    # With a NaN at the end, every search succeeds where the last one stopped, and so none starts inside a string.
    finite = f"regexp_replace(line || 'NaN', {literal(_UP_TO_NOT_FINITE)}, '\\1null', 'g')[:-5]"
    _print_lines(objects.project(f"if(contains(line, 'NaN') OR contains(line, 'Infinity'), {finite}, line) || chr(10)"))


FORMATS: dict[str, Callable[[duckdb.DuckDBPyRelation], None]] = {"table": _as_table, "csv": _as_csv, "json": _as_json}
