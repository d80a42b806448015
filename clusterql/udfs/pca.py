"""`pca`."""

import re
from dataclasses import replace

import numpy as np

from clusterql.engine.blas import one_blas_thread
from clusterql.errors import InputError
from clusterql.sql.pipeline import ROW
from clusterql.sql.text import PREFIX
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import labelled
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.steps import Options, python_step, step

MOST_SCORES = 500_000_000  # rows x n: 4 GB, of which there are a few copies


def _components(count: int) -> dict[str, str]:
    return {f"pc{number}": f"{PREFIX}pc{number}" for number in range(1, count + 1)}


def plan(call: Call) -> str:
    source, added = call.sources["t"], _components(call["n"])
    named = [column for name in ("columns", "key", "per") for column in source.schema.require_all(call[name], name)]
    if clash := [column for column in named if column.name.lower() in added]:
        raise InputError(f"the result replaces {clash[0].sql}, so rename that column to use it")
    earlier = [column for column in source.schema if re.fullmatch(r"(?i)pc\d+", column.name) and column not in named]
    scope = labelled.scope_of(call, replace(source, schema=source.schema.without(earlier)), latest=False)
    reading = labelled.read(scope)
    encoding = Encoding.of(scope, reading)
    outputs = {ROW: "BIGINT"} | dict.fromkeys(added.values(), "DOUBLE")
    answers = python_step(call.pipeline, project, reading.options, {"rows": encoding.rows}, outputs, encoding.checks)
    return labelled.extended(call, reading, answers, added)


@step
def project(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.vectors.pca import pca

    if (size := options["n"] * frames.length(given["rows"])) > MOST_SCORES:
        raise InputError(f"rows x n is {size:,}, over the limit of {MOST_SCORES:,}. Lower n, or use fewer rows")
    scores = np.full((options["n"], frames.length(given["rows"])), np.nan)
    with one_blas_thread():  # or each group would set the limit and lift it
        for items in labelled.groups(given["rows"], options):
            if len(items.names):
                for column, found in zip(scores, pca(items.data, options["n"]), strict=True):
                    column[items.names] = found
    return {ROW: np.arange(scores.shape[1])} | dict(zip(_components(options["n"]).values(), scores, strict=True))
