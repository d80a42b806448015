"""`dendrogram`."""

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import Schema
from clusterql.sql.text import PREFIX, listed, struct
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import Encoding, refuse_unsteady
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.steps import Options, python_step, step

_MERGE = {"step": "BIGINT", "node": "BIGINT", "left_node": "BIGINT", "right_node": "BIGINT"}
_MERGE |= {"distance": "DOUBLE", "size": "BIGINT"}
_SIDES = ("left", "right")
COLUMNS = [*_MERGE, *(f"{side}_key" for side in _SIDES)]
_RANK, _KEY = PREFIX + "rank", PREFIX + "key"
_VECTORS = Vectors()


def plan(call: Call) -> str:
    pipeline, scope = call.pipeline, Scope.of(call, "t")
    if clash := [column for name in COLUMNS if (column := Schema(tuple(scope.per)).find(name))]:
        raise InputError(f"the result has a column {clash[0].sql} of its own, so rename that column to cut by it")
    reading = _VECTORS.plan(scope)
    encoding = Encoding.of(scope, reading)
    relation, columns = encoding.rows
    # A row without a key is known by its features.
    key = reading.key or features.choose(scope.free, scope.source.schema, call["columns"])
    order = listed(f"{column.sql} ASC NULLS LAST" for column in key)
    ranked = pipeline.step("ranked", f"SELECT *, rank() OVER (ORDER BY {order}) AS {_RANK} FROM {relation}")
    outputs = {PREFIX + name: type for name, type in _MERGE.items()} | {PREFIX + side: "BIGINT" for side in _SIDES}
    outputs |= {GROUP: "BIGINT"} if scope.per else {}
    inputs = {"rows": (ranked, columns | {"key": _RANK})}
    merges = python_step(pipeline, merge, call.arguments | reading.options, inputs, outputs, encoding.checks)
    value = key[0].sql if len(key) == 1 else struct({column.name: column.sql for column in key})
    keys = pipeline.step("keys", f"SELECT {ROW}, {value} AS {_KEY} FROM {reading.relation}")
    shown = [*(f"m.{column.sql}" for column in scope.per), *(f"{PREFIX}{name} AS {name}" for name in _MERGE)]
    shown += [f"{side}_row.{_KEY} AS {side}_key" for side in _SIDES]
    joins = " ".join(f"LEFT JOIN {keys} {side}_row ON {side}_row.{ROW} = m.{PREFIX}{side}" for side in _SIDES)
    by_step = listed(f"{name} ASC" for name in [*([GROUP] if scope.per else []), PREFIX + "step"])
    return f"SELECT {listed(shown)} FROM {encoding.decode(merges, {})} m {joins} ORDER BY {by_step}"


@step
def merge(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.vectors.agglomerative import hierarchy

    if not frames.length(given["rows"]):
        return {}
    refuse_unsteady(given["rows"])
    features.refuse_empty(given["rows"], options["inputs"])
    parts = []
    for group, rows in frames.split(given["rows"], "group"):
        items = _VECTORS.load(rows, options)
        count = len(items.names)
        if count < 2 or items.keys is None:
            continue
        merges = hierarchy(items.data, options["linkage"])
        by_key, number = np.argsort(items.keys, kind="stable"), np.arange(2 * count - 1)
        number[by_key] = np.arange(count)
        left, right = np.sort([number[merges.left], number[merges.right]], axis=0)
        row = np.append(items.names[by_key], np.full(count - 1, -1))
        part = {"step": np.arange(1, count), "node": number[count:], "left_node": left, "right_node": right}
        part |= {"distance": merges.height, "size": merges.size[count:], "left": row[left], "right": row[right]}
        parts.append({PREFIX + name: values for name, values in part.items()} | {GROUP: np.full(count - 1, group)})
    return frames.concatenate(parts)
