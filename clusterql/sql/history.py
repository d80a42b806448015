"""The layout of a versioned table, and the SQL that picks versions from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import INTEGER, Column, Schema, names
from clusterql.sql.text import listed, literal

CREATED_AT = "version_created_at"
AS_OF = "version_as_of"
QUERY = "version_query"
PER = "version_per"
FEATURES = "version_features"
HIGHEST_ID = "version_highest_id"
LOCK = "version_lock"
BOOKKEEPING = (CREATED_AT, AS_OF, QUERY, PER, FEATURES, HIGHEST_ID, LOCK)
MODEL_METHOD, MODEL_STATE, STREAM_STATE, MICRO_ID = "model_method", "model_state", "stream_state", "micro_id"

_FEATURE = '[{"name": "VARCHAR", "transform": "VARCHAR", "scaled": "BOOLEAN", "center": "DOUBLE", "scale": "DOUBLE"}]'
_STRUCT = r'STRUCT\(.*\b(settings|header)"? VARCHAR.*\)'
_OF_TERMS = {"size": f"{INTEGER}|HUGEINT", "terms": r"VARCHAR\[\d*\]", "weights": r"(DOUBLE|FLOAT|DECIMAL\S+\))\[\d*\]"}
_OF_STREAMS = {MICRO_ID: INTEGER, "version": INTEGER, "version_batches": r"BIGINT\[\]"}


def refuse_retyped(schema: Schema) -> None:
    """Plans rely on the types that clusterql gave the columns of a history, a model or a stream's state."""
    wanted = dict.fromkeys((FEATURES, PER, MODEL_METHOD), "(?!VARCHAR$).*")
    wanted |= {HIGHEST_ID: INTEGER, MODEL_STATE: _STRUCT, STREAM_STATE: _STRUCT}
    wanted |= {"cluster": INTEGER} if schema.find(MODEL_STATE, STREAM_STATE) else {}
    wanted |= _OF_TERMS if holds_terms(schema) else _OF_STREAMS if schema.find(STREAM_STATE) else {}
    for name, pattern in wanted.items():
        if (column := schema.find(name)) and not re.fullmatch(pattern, column.type, re.DOTALL):
            found = "stored as text, as after a trip through CSV" if column.type == "VARCHAR" else column.type[:60]
            raise InputError(
                f"the column {column.sql} is {found}, which is not the type that clusterql gave it. "
                "Keep the table as it was made, in DuckDB or as Parquet"
            )


def holds_terms(schema: Schema) -> bool:
    """Whether it is a model of documents, whose clusters are matched by their terms."""
    return bool(schema.find_all(["size", "terms", "weights", MODEL_STATE]))


def features_value(json: str) -> str:
    return f"from_json({json}, '{_FEATURE}')"


def as_of_value(value: str | int | None, stamp: Column | None = None) -> str:
    """An `as_of` argument as a constant, of the type of the table's `stamp` if there is one. A zone becomes UTC."""
    if value is None:
        return "CAST(NULL AS TIMESTAMP)"
    if stamp and (stamp.is_text or stamp.type.endswith("TIME ZONE")):
        return f"CAST({literal(str(value))} AS {stamp.type})"
    if stamp and stamp.is_number != isinstance(value, int):
        raise InputError(f"as_of must be of the same kind as the table's {AS_OF}, which is {stamp.type}")
    if isinstance(value, int):
        return f"CAST({value} AS {stamp.type if stamp else 'BIGINT'})"
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        kinds = "a date, a timestamp or a whole number, such as '2026-03-01'"
        raise InputError(f"as_of must be {kinds}, not {literal(value[:80])}") from None
    time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return f"CAST(TIMESTAMP '{time}' AS {stamp.type if stamp else 'TIMESTAMP'})"


def refuse_reserved(schema: Schema) -> None:
    if schema.find("version") and schema.find(HIGHEST_ID):
        raise InputError(
            "these rows are a history already. Store a result by period with CREATE TABLE ... AS; "
            "to use one version anew, select the columns that you need from it"
        )
    if taken := [column.name for name in ("version", *BOOKKEEPING) if (column := schema.find(name))]:
        raise InputError(
            f"a history keeps its own data in {', '.join(taken)}. Rename such columns, "
            f"or leave them out with SELECT * EXCLUDE ({', '.join(taken)})"
        )


@dataclass(frozen=True)
class History:
    relation: str
    schema: Schema
    key: list[Column]  # the `per` columns included
    per: list[Column]
    cluster: Column

    @classmethod
    def of(cls, label: str, relation: str, schema: Schema, key: list[str] | None, per: list[str] | None) -> "History":
        """`label` names the table in errors. `key` and `per` overrule what it says of itself."""
        version, cluster = schema.find("version"), schema.find("cluster")
        if version is None or cluster is None:
            raise InputError(
                f'{label} is not a versioned table: it has no column "{"cluster" if version else "version"}". '
                "Make one with first_version or clusterql.save"
            )
        if not version.is_integer:
            raise InputError(f'the column "version" of {label} must hold whole numbers, not {version.type}')
        refuse_retyped(schema)
        if version.type.startswith("U"):  # plans count back from a version, past 0
            relation = f"(SELECT * REPLACE (CAST(version AS BIGINT) AS {version.sql}) FROM {relation})"
        if per is None and (stored := schema.find(PER)):
            per = stored.listed_names
        groups = schema.require_all(per, "per")
        leading = [column for column in schema.columns[: schema.position("version")] if column != cluster]
        columns = list(dict.fromkeys([*groups, *(schema.require_all(key, "key") or leading)]))
        if columns == groups and not (schema.find(FEATURES) or holds_terms(schema)):
            raise InputError(f'{label} has no key columns before "version". Name them with key := [...]')
        return cls(relation, schema, columns, groups, cluster)

    @property
    def item(self) -> list[Column]:
        """The key within a group."""
        return [column for column in self.key if column not in self.per]

    @property
    def stable(self) -> bool:
        """Whether clusterql gave the ids."""
        return self.has(HIGHEST_ID)

    def has(self, name: str) -> bool:
        return self.schema.find(name) is not None

    def column(self, name: str, type: str) -> str:
        """A bookkeeping column, or NULL in a table without it."""
        return name if self.has(name) else f"CAST(NULL AS {type})"

    def latest(self, pipeline: Pipeline) -> str:
        """The last version's number, as an expression."""
        last = pipeline.step("latest", f"SELECT max(version) AS version FROM {self.relation}", materialized=True)
        return f"(SELECT version FROM {last})"

    def current(self, pipeline: Pipeline, per: Sequence[Column]) -> str:
        """The rows of the last version. If `per` names what tells versions apart, such as the period, of each one's."""
        further = [column.sql for column in per if column not in self.per]
        if not further:
            return pipeline.step("last", f"FROM {self.relation} WHERE version = {self.latest(pipeline)}")
        marks = listed(
            f"CASE WHEN bool_and(min({name}) IS NOT DISTINCT FROM max({name})) OVER () THEN min({name}) END AS m{index}"
            for index, name in enumerate(further)
        )
        versions = f"SELECT version, {marks} FROM {self.relation} GROUP BY version"
        last = f"SELECT max(version) FROM ({versions}) GROUP BY {listed(f'm{n}' for n in range(len(further)))}"
        last = pipeline.step("latest", last, materialized=True)
        return pipeline.step("last", f"FROM {self.relation} WHERE version IN (FROM {last})")

    def latest_of_groups(self, pipeline: Pipeline) -> str:
        """The rows of the last version that each `per` group is in."""
        groups = [column.sql for column in self.per]
        last = f"SELECT {listed([*groups, 'max(version) AS version'])} FROM {self.relation} GROUP BY ALL"
        same = " AND ".join(f"r.{column} IS NOT DISTINCT FROM l.{column}" for column in [*groups, "version"])
        return pipeline.step("last", f"FROM {self.relation} r SEMI JOIN ({last}) l ON {same}")

    def recall(self, pipeline: Pipeline, last: str, memory: int, remnant: float) -> str:
        """The rows of version `last`, and of those clusters in the `memory` versions before it that it has lost.

        A cluster is lost if it is gone, or has shrunk to under the share `remnant` of its size.
        """
        recent = pipeline.step("recent", f"FROM {self.relation} WHERE version BETWEEN {last} - {memory} AND {last}")
        cluster = [column.sql for column in (*self.per, self.cluster)]
        size = f"sum(count(*)) FILTER (version = {last}) OVER (PARTITION BY {listed(cluster)})"
        wanted = (
            f"SELECT version, {listed(cluster)} FROM {recent} GROUP BY version, {listed(cluster)} "
            f"QUALIFY version < {last} AND coalesce({size}, 0) < {remnant} * count(*)"
        )
        wanted = pipeline.step("wanted", wanted, materialized=True)  # the rows are read again for each dictionary
        same = " AND ".join(f"r.{column} IS NOT DISTINCT FROM s.{column}" for column in cluster)
        lost = f"FROM {recent} r SEMI JOIN {wanted} s ON r.version = s.version AND {same}"
        return pipeline.step("recalled", f"FROM {self.relation} WHERE version = {last} UNION ALL {lost}")

    def whole(self, pipeline: Pipeline, rows: str) -> str:
        """`rows`, once they have passed `refuse_doubled`."""
        return pipeline.step("whole", f"FROM {rows} WHERE {pipeline.after([self.refuse_doubled(pipeline, rows)])}")

    def refuse_doubled(self, pipeline: Pipeline, rows: str) -> str:
        """A check that no version among `rows` was stored twice."""
        if self.has(LOCK):
            doubled = f"FROM {rows} WHERE {LOCK} IS NOT NULL GROUP BY version HAVING count(*) > 1"
        elif self.item:
            doubled = f"FROM {rows} GROUP BY version, {listed(c.sql for c in self.key)} HAVING count(*) > 1"
        else:
            return "NULL"
        return pipeline.refuse(doubled, self.doubled, "version")

    @property
    def doubled(self) -> str:
        if not self.has(LOCK):
            return f"version \0 has more than one row for a key ({', '.join(names(self.key))}). Check key := [...]"
        return (
            f"version \0 holds rows twice, as when two writers store it at once. Delete one copy ({CREATED_AT} tells "
            f"them apart), and prevent it with CREATE UNIQUE INDEX ... ({LOCK})"
        )
