"""Plans a fit whose source the workers read themselves. The step gets the names of the files, and no row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import duckdb

from clusterql.sql import source
from clusterql.sql.text import listed, literal
from clusterql.udfs.binding import Call
from clusterql.udfs.distributed import sessions
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import Method
from clusterql.udfs.models import making, sampling

ENGINES = {"kmeans": "vectors.kmeans_parts:fit", "gmm": "vectors.gmm_parts:fit"}
LEAST_ROWS = 1_000_000  # fewer are no burden here, and are fitted sooner
ROW_IN_FILE = "file_row_number"
_RULED_OUT_BY = ("per", "period", "previous", "labels", "sample")


@dataclass(frozen=True)
class _Files(Vectors):
    listing: str = ""  # a query with a row for each file

    def plan(self, scope: Scope) -> Reading:
        reading, rows = super().plan(scope), scope.source.relation
        files = scope.pipeline.step("files", self.listing)
        return replace(
            reading,
            relation=files,
            columns={"file": "file_name", "rows": "num_rows", "bytes": "CAST(file_size_bytes AS BIGINT)"},
            checks=self.checks(scope, rows),
            options=reading.options | {"stored_as": [column.type for column in self.columns(scope)[1]]},
        )

    def checks(self, scope: Scope, rows: str) -> list[str]:
        """Those of the ordinary plan would make it hold all the rows. These stream."""
        schema, named = scope.source.schema, scope.call["columns"]
        suspects = schema if named else schema.without(schema.find_all(scope.call["key"] or []))
        return features.refuse_numbers_as_text(scope.pipeline, rows, suspects, named)


def labels(call: Call, method: Method, ordinary: str) -> str:
    return _either(call, method, ordinary, lambda like: sampling.label_all(call, method, *making.plan(call, like)))


def model(call: Call, method: Method) -> str:
    return _either(call, method, making.plan(call, method)[1], lambda like: making.plan(call, like)[1])


def _either(call: Call, method: Method, ordinary: str, by_workers: Callable[[Method], str]) -> str:
    """The `ordinary` query, or on a connection with a scheduler, the one that `by_workers` writes for a like method."""
    scheduled = sessions.with_scheduler()
    if not (scheduled and (listing := _listing(call, method))):
        return ordinary
    query = by_workers(replace(method, kind=_Files(listing=listing)))
    # A plan does not know which connection it is for.
    mine = f"_clusterql_session() IN ({listed(map(literal, scheduled))})"
    return f"FROM query(CASE WHEN {mine} THEN {literal(query)} ELSE {literal(ordinary)} END)"


def _listing(call: Call, method: Method) -> str | None:
    """A query for the source's files, if the workers are to read them."""
    if method.name not in ENGINES or any(call[name] for name in _RULED_OUT_BY):
        return None
    assert isinstance(method.kind, Vectors)
    scope = Scope.of(call, method.kind.source.name)
    query, opening = source.select_all(scope.source.text), "FROM read_parquet("
    # A worker has none of the connection's secrets, so it could not open a URL.
    if not query.startswith(opening) or "://" in scope.source.text or scope.source.schema.find(ROW_IN_FILE):
        return None
    if any(column.is_text for column in method.kind.columns(scope)[1]):
        return None
    listing = f"FROM parquet_file_metadata({query.removeprefix(opening)}"
    try:
        with duckdb.connect() as con:
            ((rows,),) = con.execute(f"SELECT sum(num_rows) {listing}").fetchall()
    except duckdb.Error:  # the connection finds the files by a setting of its own
        return None
    return listing if rows >= LEAST_ROWS else None
