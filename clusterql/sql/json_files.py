"""JSON files as people save them. DuckDB reads them; here is what it would let pass in silence."""

from dataclasses import dataclass, replace
from typing import Any

from clusterql.sql import file_values, source
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import listed, literal, struct


def _is_nested(column: Column) -> bool:
    return column.type.startswith(("STRUCT(", "MAP(")) or column.element is not None


def _holds_rows(column: Column) -> bool:
    return column.element is not None and column.type.startswith("STRUCT(")


@dataclass(frozen=True)
class JsonFile:
    path: str
    wrapper: Column | None = None  # the key that the rows are under

    @property
    def queries(self) -> list[str]:
        return [self._unwrapped(source.select_all(self.path))]

    def corrected(self, schema: Schema) -> "JsonFile":
        """For {"data": [...]}. DuckDB reads an array after a byte-order mark in that shape too."""
        first, *others = schema.columns
        return replace(self, wrapper=first) if _holds_rows(first) and not (others or self.wrapper) else self

    def tidied(self, pipeline: Pipeline, relation: str, schema: Schema, settings: dict[str, Any]) -> tuple[str, Schema]:
        """A column of mixed types becomes text, so that one "N/A" among numbers is noticed as it is in CSV."""
        values = [
            f"{c.sql} ->> '$' AS {c.sql}"
            if c.type == "JSON"
            else file_values.checked(pipeline, c, self.path, self._as_text(c))
            for c in schema
        ]
        checks = []
        if advice := self.advice(schema):
            message = f"{literal(self.path)} is one object, and not a row for each item. {advice}"
            checks.append(pipeline.refuse(f"FROM {relation} HAVING count(*) = 1", message))
        rows = pipeline.step("tidied", f"SELECT {listed(values)} FROM {relation} WHERE {pipeline.after(checks)}")
        return rows, Schema(tuple(Column(c.name, "VARCHAR") if c.type == "JSON" else c for c in schema))

    def advice(self, schema: Schema) -> str | None:
        """Where the columns may be the keys of one object around the data. Our own results are never that."""
        if schema.find("cluster") and not all(map(_is_nested, schema)):
            return None
        if lists := [column for column in schema if _holds_rows(column)]:
            query = f"SELECT unnest({lists[-1].sql}, max_depth := 2) FROM read_json({literal(self.path)})"
            return f"To read the rows under one of its keys, give a query such as $${query}$$"
        if all(map(_is_nested, schema)) and not (len(schema.columns) == 1 and schema.columns[0].element):
            return "Save it as an array of objects, or with an object on each line (orient='records' in pandas)"
        return None

    def _as_text(self, column: Column) -> str:
        name, type = (self.wrapper.name, f"STRUCT({column.sql} VARCHAR)[]") if self.wrapper else (column.name, "TEXT")
        records = "false" if name == "json" else "true"  # DuckDB's name for a value that is no object
        file = f"read_json({literal(self.path)}, columns = {struct({name: literal(type)})}, records = {records})"
        return self._unwrapped(f"FROM {file}")

    def _unwrapped(self, rows: str) -> str:
        return f"SELECT unnest({self.wrapper.sql}, max_depth := 2) {rows}" if self.wrapper else rows
