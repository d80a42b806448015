"""Declares a clustering function, and writes the plan that all of them share."""

from collections.abc import Mapping, Sequence

from clusterql.errors import InputError
from clusterql.sql import history
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import PREFIX, identifier, listed
from clusterql.udfs import fitting
from clusterql.udfs.arguments import PER, PERIOD, PREVIOUS, SMOOTH, Argument
from clusterql.udfs.binding import Call, Origin
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.fitting import Adds, Method
from clusterql.udfs.history.recall import GROUP, Past
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN, Encoding
from clusterql.udfs.inputs.kind import Kind, Reading, Scope
from clusterql.udfs.steps import python_step

_ITEM = PREFIX + "item"


def clustering(
    name: str,
    *,
    kind: Kind,
    engine: str,
    family: str,
    description: str,
    example: str,
    arguments: Sequence[Argument] = (),
    adds: Mapping[str, Adds] | None = None,
) -> None:
    """Declare `name`, which runs the function `engine` ('module:function' under clusterql.engine).

    That function gets the kind's data, then by name `start` and those of `arguments` that are not NULL and not the
    kind's own. It returns an object with `labels` and the attributes that `adds` names.
    """
    others = (*kind.arguments, *kind.optional, *(column.on_request for column in (adds or {}).values()))
    own = [argument for argument in arguments if argument not in others]
    method = Method(kind, engine, [argument.name for argument in own], dict(adds or {}))
    fitting.METHODS[name] = method
    shared = [argument for argument in kind.arguments if argument not in arguments]
    declare(
        TableFunction(
            name=name,
            family=family,
            description=description,
            arguments=[kind.source, *arguments, *shared, PER, PREVIOUS, PERIOD, SMOOTH],
            returns=listed([kind.returns, *method.columns]),
            example=example,
            plan=lambda call: _plan(call, method.asked(call.arguments)),
        )
    )


def _plan(call: Call, method: Method) -> str:
    pipeline = call.pipeline
    scope = Scope.of(call, method.kind.source.name)
    if call["smooth"] and not scope.period:
        raise InputError("smooth pulls each period toward the one before, so it needs period := '...'")
    reading = method.kind.plan(scope)
    past = None
    if "previous" in call.sources:
        past = Past.of_previous(pipeline, call.sources["previous"], scope.per, reading.key)
    encoding = Encoding.of(scope, reading, (past.rows, past.per, past.item) if past else None)
    inputs = {"rows": encoding.rows} | (past.inputs(encoding.groups, encoding.keys, reading.features) if past else {})
    outputs = {ROW if reading.rows else _ITEM: "BIGINT"} | method.columns
    if scope.per and not reading.rows:
        outputs[GROUP] = "BIGINT"
    if scope.period:
        outputs |= {PERIOD_TOKEN: "INTEGER", history.FEATURES: "VARCHAR", history.HIGHEST_ID: "INTEGER"}
    options = call.arguments | reading.options | {"function": pipeline.function, "features": reading.features}
    options |= {"name": next(iter(outputs)), "tracked": scope.tracked}
    answers = python_step(
        pipeline, fitting.fit, options, inputs, outputs, [*encoding.checks, *(past.checks if past else [])]
    )
    call.origin = Origin(names(scope.per), names(reading.key), reading.features)
    rows, kept, order = _rows(scope, reading, encoding, answers, method)
    columns = {column.name: column.sql for column in kept} | {name: identifier(name) for name in method.columns}
    if scope.period:
        columns = _as_history(scope, reading, columns)
    return f"SELECT {listed(f'{value} AS {identifier(name)}' for name, value in columns.items())} FROM {rows}{order}"


def _rows(scope: Scope, reading: Reading, encoding: Encoding, answers: str, method: Method) -> tuple[str, Schema, str]:
    """The answers with the columns that the user knows their items by; those columns; and an ORDER BY clause."""
    pipeline = scope.pipeline
    if reading.rows:
        rows, schema = reading.rows
        if scope.period:
            history.refuse_reserved(schema)
        replaced = [column for name in method.columns if (column := schema.find(name))]
        if clash := [column for column in replaced if column in scope.cuts]:
            raise InputError(f"the result replaces {clash[0].sql}, so rename that column to cut by it")
        if replaced:
            rows = pipeline.step("kept", f"SELECT * EXCLUDE ({listed(c.sql for c in replaced)}) FROM {rows}")
        return pipeline.beside(rows, answers), schema.without(replaced), ""
    schema = Schema((*scope.per, *reading.key, *scope.period))
    if clash := [c for name in (*names(reading.key), *method.columns) if (c := Schema(tuple(scope.cuts)).find(name))]:
        raise InputError(f"the result has a column {clash[0].sql} of its own, so rename that column to cut by it")
    if scope.period:
        history.refuse_reserved(schema)
    rows = encoding.decode(answers, {_ITEM: reading.key})
    tokens = [token for token, used in ((GROUP, scope.per), (PERIOD_TOKEN, scope.period), (_ITEM, True)) if used]
    in_order = not scope.cuts and reading.key[0].is_integer
    return rows, schema, "" if in_order else f" ORDER BY {listed(tokens)}"


def _as_history(scope: Scope, reading: Reading, columns: dict[str, str]) -> dict[str, str]:
    """A result by period is laid out as a versioned table, so that every reader takes it."""
    key: list[Column] = [*scope.per, *reading.key]
    bookkeeping = {history.AS_OF: scope.period[0].sql}
    if scope.per:
        bookkeeping[history.PER] = history.per_value(scope.per)
    if reading.features:
        bookkeeping[history.FEATURES] = history.features_value(history.FEATURES)
    bookkeeping[history.HIGHEST_ID] = history.HIGHEST_ID
    return {column.name: column.sql for column in key} | {"version": PERIOD_TOKEN} | columns | bookkeeping
