"""`knn_graph`."""

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX, listed, struct
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.steps import Options, python_step, step

VECTORS = Vectors()
_SOURCE, _TARGET, _WEIGHT = (PREFIX + name for name in ("source", "target", "weight"))


class _Keyed(Scope):
    """Edges name rows by their key, so it is always read and checked."""

    @property
    def tracked(self) -> bool:
        return True


def plan(call: Call) -> str:
    scope = _Keyed.of(call, "vectors")
    if clash := Schema(tuple(scope.per)).find("source", "target", "weight"):
        raise InputError(f"the result has a column {clash.sql} of its own, so rename that column to cut by it")
    reading = VECTORS.plan(scope)
    if not reading.key:
        raise InputError(
            "edges name rows by their key, and there is no column id or *_id. Name the columns that identify a row "
            "with key := [...], or store the rows with row_number() OVER () AS id"
        )
    encoding = Encoding.of(scope, reading)
    outputs = {_SOURCE: "BIGINT", _TARGET: "BIGINT", _WEIGHT: "DOUBLE"} | ({GROUP: "BIGINT"} if scope.per else {})
    options = call.arguments | reading.options
    edges = python_step(call.pipeline, connect, options, {"rows": encoding.rows}, outputs, encoding.checks)
    ends = {end: [Column(f"{end}_{place}", "") for place in range(len(reading.key))] for end in (_SOURCE, _TARGET)}
    source, target = (
        struct({key.name: part.sql for key, part in zip(reading.key, end, strict=True)}) if end[1:] else end[0].sql
        for end in ends.values()
    )
    columns = [*(c.sql for c in scope.per), f"{source} AS source", f"{target} AS target", f"{_WEIGHT} AS weight"]
    return f"SELECT {listed(columns)} FROM {encoding.decode(edges, ends)}"


@step
def connect(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.vectors.neighbours_graph import knn_graph

    if not frames.length(given["rows"]):
        return {}
    features.refuse_empty(given["rows"], options["inputs"])
    parts = []
    for group, rows in frames.split(given["rows"], "group"):
        items = VECTORS.load(rows, options)
        if items.keys is not None and len(items.keys) > 1:
            graph = knn_graph(items.data, options["k"], exact=options["exact"], seed=options["seed"])
            one, other = items.keys[graph.source], items.keys[graph.target]
            part = {_SOURCE: np.minimum(one, other), _TARGET: np.maximum(one, other), _WEIGHT: graph.weight}
            parts.append(part | {GROUP: np.broadcast_to(group, len(one))})
    return frames.concatenate(parts)
