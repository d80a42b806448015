"""Finds the id, the time and the values of series, and unfolds series that come one to a row."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Scope

_TIME, _SERIES = PREFIX + "time", PREFIX + "series"


@dataclass(frozen=True)
class LongForm:
    numbered: str  # a row for each step
    schema: Schema
    timed: str  # the same rows, with a number that sorts as their time does
    id: Column | None
    time: Column
    values: list[Column]
    checks: list[str]

    @classmethod
    def of(cls, scope: Scope, *, several: bool) -> "LongForm":
        """`several` says that one series alone would make no sense, so an id must be found."""
        call, pipeline, free = scope.call, scope.pipeline, scope.free
        relation, schema = scope.source.relation, scope.source.schema
        time = free.require(call["time"], "time") if call["time"] else free.find(*features.TIME_NAMES)
        id = free.require(call["id"], "id") if call["id"] else free.find("series_id")
        named = schema.require_all(call["columns"], "columns")
        lists = [c for c in named or free if _holds_series(c) and (named or not features.is_reserved(c))]
        if lists and not time:
            id = id or _likely_id(free) or next(iter(free.without(lists)), None)
            relation, schema, id, time = _unfolded(pipeline, relation, schema, lists, id)
            values = [schema.require(column.name, "columns") for column in lists]
        else:
            time = time or _only_moment(free.without([id]))
            id = id or (_likely_id(free.without([time])) if several else None)
            if several and not id:
                raise InputError(f"found no column series_id among: {schema}. Name the series' id with id := '...'")
            values = features.choose(free.without([id, time]), schema, call["columns"])
        if text := [column for column in values if column.is_text]:
            raise InputError(f"the column {text[0].sql} holds text, and a series needs numbers. Cast it")
        rows = pipeline.numbered(relation)
        key = [id, time] if id else [time]
        advice = "Each step needs a time of its own"
        advice += "" if id else "; if these are several series, name their id with id := '...'"
        timed, moment = _timed(pipeline, rows, time)
        checks = [
            pipeline.refuse_nulls(rows, key, "Filter such rows out", values[:1]),
            pipeline.refuse_repeats(moment, [*scope.cuts, *key], advice),
        ]
        if not named:
            checks += features.refuse_numbers_as_text(pipeline, rows, free.without(key), None)
        return cls(rows, schema, timed, id, time, values, checks)

    @property
    def columns(self) -> dict[str, str]:
        return {"time": _TIME} | {features.slot(column.name): features.value(column) for column in self.values}

    def with_series_tokens(self, pipeline: Pipeline) -> tuple[str, str]:
        """`timed` with a token for each series, and that column's name."""
        id = [self.id] if self.id else []
        return Tokens(pipeline, (self.numbered, id)).encode(self.timed, id, _SERIES), _SERIES


def _holds_series(column: Column) -> bool:
    return column.is_vector or (column.element is not None and column.element.is_vector)


def _likely_id(schema: Schema) -> Column | None:
    ids = [column for column in schema if column.is_named_as_id]
    return ids[0] if len(ids) == 1 else schema.find("id")


def _only_moment(schema: Schema) -> Column:
    moments = [column for column in schema if column.is_moment and not features.is_reserved(column)]
    if len(moments) != 1:
        found = f"both {moments[0].sql} and {moments[1].sql} could be the time" if moments else "found no time column"
        raise InputError(
            f"{found}. Name the column that orders the steps with time := '...'. There are: {schema.with_types}"
        )
    return moments[0]


def _timed(pipeline: Pipeline, rows: str, time: Column) -> tuple[str, str]:
    """`rows` with the column _TIME; and `rows` with the time in a type in which equal times are equal."""
    if time.type == "VARCHAR":
        # As text, '10' sorts before '9', and 01/02 may be January or February.
        message = f"the time {time.sql} is text, and '\0' is not an ISO date. Convert it with strptime or a cast"
        iso = f"if(regexp_matches({time.sql}, '^\\s*\\d{{4}}'), TRY_CAST({time.sql} AS TIMESTAMPTZ), NULL)"
        parsed = pipeline.checked(iso, (f"{time.sql} IS NOT NULL AND {iso} IS NULL", pipeline.error(message, time.sql)))
        rows = pipeline.step("parsed", f"SELECT * REPLACE ({parsed} AS {time.sql}) FROM {rows}")
        time = Column(time.name, "TIMESTAMP WITH TIME ZONE")
    if time.is_moment or time.type == "DOUBLE":
        number = f"epoch_{'ns' if time.type == 'TIMESTAMP_NS' else 'us'}({time.sql})" if time.is_moment else time.sql
        return pipeline.step("timed", f"SELECT *, {number} AS {_TIME} FROM {rows}"), rows
    return Tokens(pipeline, (rows, [time])).encode(rows, [time], _TIME), rows


def _unfolded(
    pipeline: Pipeline, relation: str, schema: Schema, lists: list[Column], id: Column | None
) -> tuple[str, Schema, Column, Column]:
    """A row for each element of the lists, at the times 0, 1, ... A series without any keeps one row of NULL."""
    time = Column("t", "BIGINT")
    if id is None:
        id = Column("series_id", "BIGINT")
        relation = pipeline.step("identified", f"SELECT row_number() OVER () - 1 AS series_id, * FROM {relation}")
        schema = Schema((id, *schema))
    if schema.find(time.name):
        raise InputError('the column "t" is in the way of the steps\' numbers. Rename it')
    longest = f"greatest(1, {listed(f'len({column.sql})' for column in lists)})"
    columns = [f"unnest({c.sql}) AS {c.sql}" if c in lists else c.sql for c in schema]
    steps = pipeline.step("unfolded", f"SELECT {listed(columns)}, unnest(range({longest})) AS t FROM {relation}")
    return steps, Schema((*((c in lists and c.element) or c for c in schema), time)), id, time
