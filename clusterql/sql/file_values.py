"""Values of CSV and JSON files at which DuckDB guesses. Each fails only where its column is used."""

from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import literal

_DATE = r"'^\s*(\d\d?)([-/. ])(\d\d?)[-/. ](\d+)', ['first', 'mark', 'second', 'third']"


def is_key(column: Column) -> bool:
    name = column.name.lower()
    return name in ("id", "node", "source", "target", "src", "dst") or column.is_named_as_id


def checked(pipeline: Pipeline, column: Column, path: str, as_text: str) -> str:
    """The column, for a SELECT. `as_text` is a query for the same file, with that column as it was written."""
    start = f"the column {column.sql} of {literal(path)} has"
    if column.is_moment:
        message = (
            f"{start} dates such as '\0', in which the order of day, month and year is not clear. Write them as "
            "2024-12-31, or read the file in a query, with a dateformat such as '%m/%d/%Y'"
        )
        unclear = f"(FROM {pipeline.step('unclear', _unclear_date(column, as_text), materialized=True)})"
        fault = f"{unclear} IS NOT NULL", pipeline.error(message, unclear)
    elif column.type == "DOUBLE" and is_key(column):
        message = f"{start} the id \0, which has lost its last digits. Save ids as text"
        fault = f"isfinite({column.sql}) AND abs({column.sql}) >= {2**53}", pipeline.error(message, column.sql)
    else:
        return column.sql
    return f"{pipeline.checked(column.sql, fault)} AS {column.sql}"


def _unclear_date(column: Column, as_text: str) -> str:
    """A date, if all of the column read in two ways. With dots, the month never comes first."""
    parts = f"SELECT {column.sql} AS text, unnest(regexp_extract({column.sql}, {_DATE})) FROM ({as_text})"
    parts += f" WHERE NOT regexp_matches({column.sql}, '^\\d{{4}}')"
    first, second, third = (f"max(TRY_CAST({part} AS INTEGER))" for part in ("first", "second", "third"))
    month_first = f"{first} <= 12 AND bool_or(mark <> '.' AND ltrim(first, '0') <> ltrim(second, '0'))"
    return f"SELECT max(text) FROM ({parts}) HAVING {second} <= 12 AND ({third} <= 31 OR {month_first})"
