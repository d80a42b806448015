"""The temporary tables and views that one report works with."""

import uuid
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import duckdb

from clusterql.sql import source
from clusterql.sql.csv_files import CsvFile
from clusterql.sql.json_files import JsonFile
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX, listed, literal
from clusterql.udfs.binding import Call, Source, text_file
from clusterql.udfs.inputs.kind import Scope


@dataclass(frozen=True)
class Rows:
    name: str  # needs no quotes
    schema: Schema

    def scope(self, **arguments: Any) -> Scope:
        """As the source of a call with these arguments, for an input's adapter to find its columns in."""
        return Scope(Call(arguments, Pipeline("report", 0)), Source(self.name, self.name, self.schema, []), [], [])


def call(function: str, *rows: Rows, **settings: Any) -> str:
    """A call of one of clusterql's table functions, without the settings that are None or empty."""

    def constant(value: Any) -> str:
        if isinstance(value, list):
            return f"[{listed(map(constant, value))}]"
        return literal(value) if isinstance(value, str) else str(value)

    named = [f'"{name}" := {constant(value)}' for name, value in settings.items() if value not in (None, [])]
    return f"{function}({listed([*(literal(each.name) for each in rows), *named])})"


class Workspace:
    """Leaves nothing behind on the connection, and works on a read-only database."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self.con = con
        self._made: list[tuple[str, str]] = []

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            for form, name in reversed(self._made):
                self.fetch(f"DROP {form} IF EXISTS temp.{name}")
        except duckdb.Error:
            if error is None:  # otherwise the caller's transaction has failed, and its rollback drops them
                raise

    def has_failed(self) -> bool:
        """Whether an error has ended the caller's transaction."""
        try:
            self.fetch("SELECT 1")
        except duckdb.TransactionException:
            return True
        return False

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self.con.execute(query).fetchall()

    def row(self, query: str) -> tuple[Any, ...]:
        return self.fetch(query)[0]

    def count(self, rows: Rows) -> int:
        return self.row(f"SELECT count(*) FROM {rows.name}")[0]

    def view(self, query: str) -> Rows:
        return self._create("VIEW", query)

    def table(self, query: str) -> Rows:
        return self._create("TABLE", query)

    def open(self, given: object, settings: dict[str, Any], *, stored: bool = False) -> Rows:
        """Tables and Parquet are read in place. Anything else may be costly or differ each time, so it is read once.

        `settings` are the clustering's arguments, which may speak of a file's columns.
        """
        if not isinstance(given, str):
            name = _new_name()
            self.con.register(name, given)
            try:
                return self.table(f"FROM {name}")
            finally:
                self.con.unregister(name)
        if file := text_file(given):
            return self._read(file, settings)
        rows = source.select_all(given, stored=stored)
        view = f"FROM duckdb_views() WHERE lower(view_name) = lower({literal(source.name_parts(given)[-1])})"
        return self.table(rows) if source.is_query(given) or self.fetch(view) else self.view(rows)

    def _read(self, file: CsvFile | JsonFile, settings: dict[str, Any]) -> Rows:
        """As a function reads it. The result is a view, so that a doubtful column fails only where it is used."""
        while (corrected := file.corrected(*map(self._schema, file.queries))) != file:
            file = corrected
        rows, pipeline = self.table(file.queries[0]), Pipeline("report", 0)
        tidied, _ = file.tidied(pipeline, rows.name, rows.schema, settings)
        return self.view(pipeline.query(f"FROM {tidied}"))

    def _schema(self, rows: str) -> Schema:
        return Schema(tuple(Column(*column[:2]) for column in self.fetch(f"DESCRIBE {rows}")))

    def _create(self, form: str, query: str) -> Rows:
        name = _new_name()
        self.fetch(f"CREATE TEMP {form} {name} AS {query}")
        self._made.append((form, name))
        return Rows(name, self._schema(name))


def _new_name() -> str:
    return f"{PREFIX}report_{uuid.uuid4().hex}"
