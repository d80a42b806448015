"""What `save` was asked to store."""

import json
from dataclasses import dataclass
from typing import Any

import duckdb

from clusterql.sql import history as layout
from clusterql.sql.source import select_all
from clusterql.sql.text import identifier
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.history.writing import AS_OF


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
        if history is not None and (as_of := AS_OF.check(json.loads(self._as_of(con)))) is not None:
            latest = f"SELECT max(version) FROM ({select_all(history)}) WHERE {layout.AS_OF} = {as_of}"
            if (version := con.execute(latest).fetchall()[0][0]) is not None:
                return version
        raise duckdb.InvalidInputException("save: the query gave no rows, and a version cannot be empty")

    def _as_of(self, con: duckdb.DuckDBPyConnection) -> str:
        return con.execute("SELECT coalesce(to_json(?), 'null')", [self.options["as_of"]]).fetchall()[0][0]
