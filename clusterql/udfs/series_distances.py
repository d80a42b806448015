"""`dtw_pairs`."""

import numpy as np

from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX, listed
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.inputs.series import WholeSeries
from clusterql.udfs.steps import Options, python_step, step

_A, _B, _DISTANCE = (PREFIX + name for name in ("a", "b", "distance"))
_SERIES = WholeSeries()


def plan(call: Call) -> str:
    scope = Scope.of(call, "series")
    reading = _SERIES.plan(scope)
    encoding = Encoding.of(scope, reading)
    outputs = {_A: "BIGINT", _B: "BIGINT", _DISTANCE: "DOUBLE"} | ({GROUP: "BIGINT"} if scope.per else {})
    options = call.arguments | reading.options
    pairs = python_step(call.pipeline, measure, options, {"rows": encoding.rows}, outputs, encoding.checks)
    pairs = encoding.decode(pairs, {token: [Column(f"{token}_id", "")] for token in (_A, _B)})
    columns = [*(column.sql for column in scope.per), f"{_A}_id AS a", f"{_B}_id AS b", f"{_DISTANCE} AS distance"]
    return f"SELECT {listed(columns)} FROM {pairs}"


@step
def measure(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.series.dtw_pairs import dtw_pairs

    parts = []
    for group, rows in frames.split(given["rows"], "group"):
        items = _SERIES.load(rows, options)
        if len(items.names) > 1:
            pairs = dtw_pairs(items.data, band=options["band"], top=options["top"])
            part = {_A: items.names[pairs.a], _B: items.names[pairs.b], _DISTANCE: pairs.distance}
            parts.append(part | {GROUP: np.broadcast_to(group, len(pairs.a))})
    return frames.concatenate(parts)
