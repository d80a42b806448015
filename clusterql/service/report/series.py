"""Series as steps with plain names, whatever form they came in."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.workspace import Rows
from clusterql.sql.schema import Column, names
from clusterql.sql.text import listed
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.long_form import LongForm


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
        id, time = schema.find(*subject.recipe.names("id"), *ids), schema.find(*subject.recipe.names("time"), *times)
        if several and not (id or schema.find("id") or any(column.is_named_as_id for column in schema)):
            # A stored result does not say what the call named as its id.
            others = schema.without([time, schema.find(*features.TIME_NAMES)])
            id = next((column for column in others if column.is_text or column.is_integer), None)
        scope = rows.scope(id=id and id.name, time=time and time.name, columns=names(subject.named("columns", schema)))
        form = LongForm.of(scope, several=several)
        if lists := [column for column in form.values if not column.is_number]:
            raise InputError(f"each step holds a list in {lists[0].sql}, and a line needs one number")
        columns = [
            f"{f'r.{form.id.sql}' if form.id else 0} AS id, r.{form.time.sql} AS time",
            *(f"CAST(r.{column.sql} AS DOUBLE) AS v{place}" for place, column in enumerate(form.values)),
            *(f"r.{name}" for name in further),
        ]
        steps = scope.pipeline.query(f"SELECT {listed(columns)} FROM {form.numbered} r")
        return cls(f"({steps})", form.id, form.time, form.values)
