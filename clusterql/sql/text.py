"""Quoting. Users' text enters a plan through these functions and in no other way."""

from collections.abc import Iterable

# Starts every name that a plan makes up, so that none of them shadows a user's table or column.
PREFIX = "__cq_"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def identifiers(names: Iterable[str]) -> str:
    return listed(map(identifier, names))


def struct(fields: dict[str, str]) -> str:
    return "{" + listed(f"{literal(name)}: {value}" for name, value in fields.items()) + "}"


def shown(names: Iterable[str]) -> str:
    """An expression that spells out these columns of the current row, for an error message."""
    parts = [f"{literal(name + ' = ')} || coalesce(CAST({identifier(name)} AS VARCHAR), 'NULL')" for name in names]
    return f"concat_ws(', ', {listed(parts)})"
