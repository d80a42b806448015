"""What `save` was asked to store."""

from dataclasses import dataclass
from typing import Any

import duckdb

from clusterql.sql.source import select_all
from clusterql.sql.text import identifier
from clusterql.udfs.declaration import TABLE_FUNCTIONS


class Overtaken(duckdb.TransactionException):
    """Another writer took this version's number."""


@dataclass(frozen=True)
class Request:
    query: str
    options: dict[str, Any]

    def rows(self, history: str | None) -> tuple[str, list[Any]]:
        """A query for the rows of the version after `history`, or of the first, and its parameters."""
        options = {name: value for name, value in self.options.items() if value is not None}
        if history is None:  # nothing is matched yet, so the rules of matching do not apply
            first, later = ({a.name for a in TABLE_FUNCTIONS[f].arguments} for f in ("first_version", "next_version"))
            options = {name: value for name, value in options.items() if name not in later - first}
        named = "".join(f", {identifier(name)} := ?" for name in options)
        if history is None:
            return f"FROM first_version(?{named})", [self.query, *options.values()]
        return f"FROM next_version(?, ?{named})", [history, self.query, *options.values()]

    def nothing_added(self, con: duckdb.DuckDBPyConnection, history: str | None) -> int:
        """The latest version's number if this was a retry of it. Otherwise the query had no rows, which is an error."""
        if history is not None and self.options["as_of"] is not None:
            latest = f"SELECT version FROM cluster_labels(?, as_of := ?) WHERE EXISTS ({select_all(self.query)})"
            if found := con.execute(f"{latest} LIMIT 1", [history, self.options["as_of"]]).fetchall():
                return found[0][0]
        raise duckdb.InvalidInputException("save: the query gave no rows, and a version cannot be empty")
