"""`cluster_profile`."""

from clusterql.errors import InputError
from clusterql.sql import profile
from clusterql.sql.schema import Schema
from clusterql.udfs.binding import Call
from clusterql.udfs.inputs import features, labelled


def plan(call: Call) -> str:
    pipeline, source = call.pipeline, call.sources["labelled"]
    schema = source.schema
    cluster = labelled.cluster_column(schema)
    scope = labelled.scope_of(call, source, latest=True)
    if clash := Schema(tuple(scope.per)).find(*profile.COLUMNS):
        raise InputError(f"the result has a column {clash.sql} of its own, so rename that column to cut by it")
    free = scope.free.without(schema.require_all(scope.call["key"], "key"))
    columns = schema.require_all(call["columns"], "columns")
    usual = [column for column in free if not features.is_reserved(column)]
    columns = columns or [c for c in usual if c.is_number] or [c for c in usual if c.is_vector]
    if not columns:
        raise InputError(f"found no numeric column to describe among: {schema}. Name some with columns := [...]")
    if odd := [column for column in columns if not (column.is_number or column.is_vector or column.is_text)]:
        raise InputError(
            f"the column {odd[0].sql} is {odd[0].type}, and a profile describes numbers, lists of them and text"
        )
    rows = scope.source.relation if all(column.is_number for column in columns) else scope.source.held(pipeline)
    return profile.profile(pipeline, rows, scope.per, cluster, columns, features.MOST_CATEGORIES)
