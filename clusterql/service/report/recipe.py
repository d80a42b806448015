"""Reads from a query's text which function made its clusters, and with what arguments. Nothing of it is run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from clusterql.service.report.workspace import Workspace
from clusterql.sql import source
from clusterql.sql.text import identifier, literal
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.method import METHODS

Node = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    function: str | None = None
    source: str | None = None  # what it clustered
    settings: dict[str, Any] = field(default_factory=dict)  # those of its arguments that are plain constants

    def names(self, argument: str) -> list[str]:
        value = self.settings.get(argument) or []
        return [name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]


def read(space: Workspace, query: str) -> Recipe:
    """Of the outermost function that clusters or fits a model."""
    if not source.is_query(query):
        return Recipe()
    nodes = list(_outermost_first(json.loads(space.row(f"SELECT json_serialize_sql({literal(query)})")[0])))
    fitting = {*METHODS, *(method.model.name for method in METHODS.values() if method.model)}
    # A name in the source may be one of the query's CTEs. Those that DuckDB makes for a relation hide nothing.
    ctes = [entry["key"] for node in nodes for entry in (node.get("cte_map") or {}).get("map", [])]
    for node in nodes:
        name = node["function"]["function_name"].lower() if node.get("type") == "TABLE_FUNCTION" else None
        if name not in TABLE_FUNCTIONS or not (settings := _settings(name, node["function"]["arguments"])):
            continue
        first = settings.pop(TABLE_FUNCTIONS[name].arguments[0].name, None)
        first = first if isinstance(first, str) else ""
        hidden = any(cte.lower() in first.lower() for cte in ctes)
        if name in fitting:
            return Recipe(name, None if hidden else first or None, settings)
        if (inner := read(space, first)).function:
            return Recipe(inner.function, None if hidden else inner.source, inner.settings)
    return Recipe()


def _outermost_first(tree: Any) -> Iterator[Node]:
    level = [tree]
    while level:
        yield from (node for node in level if isinstance(node, dict))
        parents = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for children in parents for child in children if isinstance(child, dict | list)]


def _settings(function: str, given: list[Node]) -> dict[str, Any]:
    declared = TABLE_FUNCTIONS[function].arguments
    return {
        (argument.get("name") or positional.name).lower(): _constant(argument["expression"])
        for argument, positional in zip(given, declared, strict=False)
    }


def _constant(node: Node) -> Any:
    """None for anything that would have to be computed."""
    if node["class"] == "COLUMN_REF":
        parts = node["column_names"]
        return parts[0] if len(parts) == 1 else ".".join(map(identifier, parts))
    if node["class"] == "FUNCTION" and node["function_name"] == "list_value":
        return [_constant(element["expression"]) for element in node["arguments"]]
    if node["class"] != "CONSTANT":
        return None
    kind, text = node["literal"]["kind"], node["literal"].get("text", "")
    if kind == "INTEGER" and text.isdecimal():
        return int(text)
    return {"STRING": text, "BOOLEAN": text == "true"}.get(kind)
