"""Analyses of a history that are pure SQL."""

from clusterql.errors import InputError
from clusterql.sql.history import AS_OF, CREATED_AT, QUERY, History, as_of_value, holds_terms
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Schema
from clusterql.sql.text import listed, literal


def calendar(pipeline: Pipeline, history: History) -> str:
    """A row for each version: version, before (the one before it) and as_of."""
    return pipeline.step(
        "calendar",
        f"SELECT version, lag(version) OVER (ORDER BY version) AS before, "
        f"max({history.column(AS_OF, 'TIMESTAMP')}) AS as_of "
        f"FROM {history.relation} WHERE version IS NOT NULL GROUP BY version",
        materialized=True,
    )


def known(pipeline: Pipeline, versions: str, number: int) -> str:
    """`number`, as an expression that fails if there is no such version."""
    there = "coalesce('The versions run from ' || min(version) || ' to ' || max(version), 'The table is empty')"
    error = pipeline.error(f"there is no version {number}. \0", there)
    return f"(SELECT CASE WHEN bool_or(version = {number}) THEN {number} ELSE {error} END FROM {versions})"


def chosen_pair(pipeline: Pipeline, history: History, a: int | None, b: int | None) -> str:
    """One row of (before, version). `b` defaults to the latest and `a` to the one before `b`, if there is one."""
    versions = calendar(pipeline, history)
    later = f"(SELECT max(version) FROM {versions})" if b is None else known(pipeline, versions, b)
    earlier = f"(SELECT max(version) FROM {versions} WHERE version < {later})"
    earlier = earlier if a is None else known(pipeline, versions, a)
    return pipeline.step("pair", f"SELECT {earlier} AS before, {later} AS version", materialized=True)


def paired(pipeline: Pipeline, history: History, pairs: str) -> str:
    """For each (before, version) of `pairs` and each key in either: version, k0, k1, ..., old, new, was and remains."""
    if holds_terms(history.schema):
        raise InputError("a model has clusters and no members that could move. Ask cluster_changes instead")
    if not history.item:
        raise InputError("the rows of this history have no key, so none can be followed. Name one with key := [...]")
    read = f"(FROM {history.relation} WHERE version IN (SELECT unnest([before, version]) FROM {pairs}))"
    whole = pipeline.after([history.refuse_doubled(pipeline, read)])
    sound = pipeline.step("sound", f"FROM {pairs} WHERE before IS NOT NULL AND {whole}", materialized=True)
    fields = [f"k{index}" for index in range(len(history.key))]
    key = listed(f"h.{column.sql} AS {field}" for column, field in zip(history.key, fields, strict=True))
    old, new = (
        f"(SELECT p.version, {key}, h.{history.cluster.sql} AS label FROM {history.relation} h "
        f"JOIN {sound} p ON h.version = p.{side})"
        for side in ("before", "version")
    )
    same = " AND ".join(f"a.{field} IS NOT DISTINCT FROM b.{field}" for field in fields)
    return pipeline.step(
        "paired",
        f"SELECT {listed(f'coalesce(a.{field}, b.{field}) AS {field}' for field in ['version', *fields])}, "
        "a.label AS old, b.label AS new, a.version IS NOT NULL AS was, b.version IS NOT NULL AS remains "
        f"FROM {old} a FULL JOIN {new} b ON a.version = b.version AND {same}",
    )


def moves(pipeline: Pipeline, history: History, pairs: str, *, dated: bool) -> str:
    """The keys that were added, removed or moved. With `dated`, `pairs` is a calendar, and rows name their version."""
    Schema(tuple(history.key)).refuse_clash(["old_cluster", "new_cluster", "change", *(["as_of"] if dated else [])])
    key = [f"k{index} AS {column.sql}" for index, column in enumerate(history.key)]
    columns = [*key, "old AS old_cluster", "new AS new_cluster"]
    columns.append("CASE WHEN NOT was THEN 'added' WHEN NOT remains THEN 'removed' ELSE 'moved' END AS change")
    rows = f"{paired(pipeline, history, pairs)} p"
    if dated:
        columns += ["version", "as_of"]
        rows += f" JOIN {pairs} USING (version)"
    order = listed(["p.version", *(f"p.k{index}" for index in range(len(key)))])
    return f"SELECT {listed(columns)} FROM {rows} WHERE was <> remains OR old IS DISTINCT FROM new ORDER BY {order}"


def summary(pipeline: Pipeline, history: History, ami: str) -> str:
    """A row for each version. `ami` is that aggregate over the columns `old` and `new`."""
    versions = calendar(pipeline, history)
    cluster = history.cluster.sql
    real = f"{cluster} >= 0" if history.cluster.is_integer else f"{cluster} IS NOT NULL"
    identity = f"row({listed([*(column.sql for column in history.per), cluster])})"
    items = "CAST(sum(size) AS BIGINT)" if holds_terms(history.schema) else "count(*)"
    counts = (
        f"SELECT version, min({history.column(CREATED_AT, 'TIMESTAMPTZ')}) AS created_at, "
        f"min({history.column(QUERY, 'VARCHAR')}) AS query, {items} AS items, "
        f"count(DISTINCT {identity}) FILTER ({real}) AS clusters FROM {history.relation} GROUP BY version"
    )
    agreement = "SELECT NULL AS version, CAST(NULL AS DOUBLE) AS ami"
    if history.item:
        groups = listed(["version", *(f"k{index}" for index in range(len(history.per)))])
        by_group = f"SELECT version, {ami} AS ami, count(*) AS n FROM {paired(pipeline, history, versions)} "
        by_group += f"WHERE old IS NOT NULL AND new IS NOT NULL GROUP BY {groups}"
        agreement = f"SELECT version, sum(ami * n ORDER BY ami, n) / sum(n) AS ami FROM ({by_group}) GROUP BY version"
    return (
        f"SELECT version, created_at, as_of, query, items, clusters, ami FROM {versions} "
        f"JOIN ({counts}) USING (version) LEFT JOIN ({agreement}) USING (version) "
        f"WHERE {pipeline.after([history.refuse_doubled(pipeline, history.relation)])} ORDER BY version"
    )


def one_version(pipeline: Pipeline, history: History, version: int | None, as_of: str | int | None) -> str:
    """The rows of `version`, or of the latest at the time `as_of`, or of the latest."""
    if version is not None:
        number = known(pipeline, calendar(pipeline, history), version)
    elif as_of is not None:
        stamp = history.schema.find(AS_OF)
        if stamp is None:
            raise InputError(f"as_of needs the column {AS_OF}, which this table lacks. Give a version instead")
        time = as_of_value(as_of, stamp)
        earliest = f"coalesce('The earliest is as of ' || min(as_of), {literal('None was stored with as_of :=')})"
        error = pipeline.error("no version is as of \0 or earlier. \0", time, earliest)
        found = f"max(version) FILTER (as_of <= {time})"
        number = f"(SELECT coalesce({found}, {error}) FROM {calendar(pipeline, history)})"
    else:
        number = history.latest(pipeline)
    return history.whole(pipeline, pipeline.step("version", f"FROM {history.relation} WHERE version = {number}"))
