"""The second half of the plan that every clustering function shares: from a step's answer to the user's rows."""

from clusterql.sql import history
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import Column, Schema, name_list, names
from clusterql.sql.text import PREFIX, identifier, listed
from clusterql.udfs.binding import Origin
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN
from clusterql.udfs.job import Job
from clusterql.udfs.method import Method
from clusterql.udfs.steps import Step

_ITEM = PREFIX + "item"


def plan(job: Job, method: Method, step: Step) -> str:
    scope, reading = job.scope, job.reading
    name = ROW if reading.rows else _ITEM
    outputs = {name: "BIGINT"} | method.columns
    if scope.per and not reading.rows:
        outputs[GROUP] = "BIGINT"
    if scope.period:
        outputs |= {PERIOD_TOKEN: "INTEGER", history.FEATURES: "VARCHAR", history.HIGHEST_ID: "INTEGER"}
    answers = job.run(step, outputs, name=name)
    carried = bool(scope.call["previous"] or (method.kind.of_terms and scope.call["model"]))
    scope.call.origin = Origin(names(scope.per), names(reading.key), reading.features, carried, method.kind.of_terms)
    rows, kept, order = _rows(job, answers, method)
    columns = {column.name: column.sql for column in kept} | {name: identifier(name) for name in method.columns}
    if scope.period:
        columns = as_history(job, reading.key, columns)
    return f"SELECT {listed(f'{value} AS {identifier(name)}' for name, value in columns.items())} FROM {rows}{order}"


def _rows(job: Job, answers: str, method: Method) -> tuple[str, Schema, str]:
    """The answers with the columns that the user knows their items by; those columns; and an ORDER BY clause."""
    scope, reading, pipeline = job.scope, job.reading, job.scope.pipeline
    schema = reading.rows[1] if reading.rows else Schema((*scope.per, *reading.key, *scope.period))
    scope.refuse_clash([*method.columns, *([] if reading.rows else names(reading.key))])
    if scope.period:
        history.refuse_reserved(schema)
    if reading.rows:
        rows = reading.rows[0]
        if replaced := [column for name in method.columns if (column := schema.find(name))]:
            rows = pipeline.step("kept", f"SELECT * EXCLUDE ({listed(c.sql for c in replaced)}) FROM {rows}")
        return pipeline.beside(rows, answers), schema.without(replaced), ""
    tokens = [token for token, used in ((GROUP, scope.per), (PERIOD_TOKEN, scope.period), (_ITEM, True)) if used]
    in_order = not scope.cuts and reading.key[0].is_integer
    rows = job.encoding.decode(answers, {_ITEM: reading.key})
    return rows, schema, "" if in_order else f" ORDER BY {listed(tokens)}"


def as_history(job: Job, item: list[Column], columns: dict[str, str]) -> dict[str, str]:
    """A result by period is laid out as a versioned table, so that every reader takes it."""
    scope = job.scope
    key = [*scope.per, *item]
    bookkeeping = {history.AS_OF: scope.period[0].sql}
    if scope.per:
        bookkeeping[history.PER] = name_list(scope.per)
    if job.reading.features:
        bookkeeping[history.FEATURES] = history.features_value(history.FEATURES)
    bookkeeping[history.HIGHEST_ID] = history.HIGHEST_ID
    return {column.name: column.sql for column in key} | {"version": PERIOD_TOKEN} | columns | bookkeeping
