"""Finds the id, the time and the values of series."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.workspace import Rows
from clusterql.sql.schema import Column, names
from clusterql.sql.text import listed
from clusterql.udfs.inputs import features


@dataclass(frozen=True)
class Series:
    steps: str  # a subquery of `id`, `time`, `v0`, `v1`, ... and any further columns
    id: Column | None
    time: Column
    values: list[Column]

    @classmethod
    def of(cls, subject: Subject, rows: Rows, several: bool = False, further: tuple[str, ...] = ()) -> "Series":
        """A key names the id and then the time. `several` says that one series alone would make no sense."""
        schema, key = own_columns(rows.schema), subject.named("key", rows.schema)
        ids, times = (names(key[:1]), names(key[1:])) if several or len(key) > 1 else ([], names(key))
        likely = [c.name for c in schema if c.is_named_as_id] + ["id"] if several else []
        id = schema.find(*subject.recipe.names("id"), *ids, "series_id", *likely)
        others = [c for c in schema.without([schema.find(*features.TIME_NAMES)]) if c.is_text or c.is_integer]
        id = id or (others[0] if several and others else None)
        free = schema.without([id])
        moments = [column.name for column in free if column.is_moment]
        time = free.find(*subject.recipe.names("time"), *times, *features.TIME_NAMES, *moments[:1])
        usable = [c for c in free.without([time]) if not features.is_reserved(c)]
        values = subject.named("columns", free) or [c for c in usable if (c.is_number if time else c.is_vector)]
        if not values or not all(column.is_number if time else column.is_vector for column in values):
            raise InputError(f"found no time and values among: {schema}. Name them with --key and --columns")
        amounts = [f"CAST({'r.' + c.sql if time else f'unnest(r.{c.sql})'} AS DOUBLE)" for c in values]
        columns = [
            f"{f'r.{id.sql}' if id else 'row_number() OVER () - 1' if several else 0} AS id",
            f"{f'r.{time.sql}' if time else f'unnest(range(len(r.{values[0].sql})))'} AS time",
            *(f"{amount} AS v{place}" for place, amount in enumerate(amounts)),
            *(f"r.{name}" for name in further),
        ]
        return cls(f"(SELECT {listed(columns)} FROM {rows.name} r)", id, time or Column("step", "BIGINT"), values)
