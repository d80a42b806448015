"""`silhouette`."""

import numpy as np

from clusterql.engine.labels import dense
from clusterql.sql.pipeline import ROW
from clusterql.sql.text import PREFIX
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import labelled
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.steps import Options, python_step, step

_LABEL, _WIDTH = PREFIX + "label", PREFIX + "width"
_NOISE = -1


def plan(call: Call) -> str:
    source = call.sources["labelled"]
    cluster = labelled.cluster_column(source.schema)
    scope = labelled.scope_of(call, source, latest=True)
    reading = labelled.read(scope)
    encoding = Encoding.of(scope, reading)
    rows, columns = encoding.rows
    rows = Tokens(call.pipeline, (reading.relation, [cluster])).encode(rows, [cluster], _LABEL)
    clustered = f"CAST({cluster.sql} AS DOUBLE) <> {_NOISE}" if cluster.is_number else f"{cluster.sql} IS NOT NULL"
    inputs = {"rows": (rows, columns | {"label": f"CASE WHEN {clustered} THEN {_LABEL} ELSE {_NOISE} END"})}
    outputs = {ROW: "BIGINT", _WIDTH: "DOUBLE"}
    answers = python_step(call.pipeline, measure, reading.options, inputs, outputs, encoding.checks)
    return labelled.extended(call, reading, answers, {"cluster_silhouette": _WIDTH})


@step
def measure(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.metrics.silhouette import silhouette

    rows = given["rows"]
    labels, widths = np.empty(frames.length(rows), np.int32), np.full(frames.length(rows), np.nan)
    if not len(labels):
        return {}
    labels[rows["row"]] = np.where(rows["label"] == _NOISE, -1, dense(rows["label"])[1])
    for items in labelled.groups(rows, options):
        widths[items.names] = silhouette(items.data, labels[items.names])
    return {ROW: np.arange(len(widths)), _WIDTH: widths}
