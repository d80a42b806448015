"""`sample :=`: a model is fitted on some of the rows, and all of them stream past it."""

from dataclasses import replace

from clusterql.errors import InputError
from clusterql.sql.sample import draw
from clusterql.sql.schema import names
from clusterql.udfs.arguments import Argument, whole
from clusterql.udfs.binding import Call, Origin
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.job import Job
from clusterql.udfs.method import Method
from clusterql.udfs.models import layout, streaming

SAMPLE = Argument(
    "sample",
    whole(1, 100_000_000),
    "Fit on this many rows of each group, drawn by `seed`, and label the rest in a stream, in bounded memory. A "
    "model's `size`, and the order of the clusters, count the sample.",
    since=1,
)


def arguments(method: Method) -> list[Argument]:
    return [SAMPLE] if method.model and isinstance(method.kind, Vectors) else []


def on_sample(call: Call, method: Method) -> Call:
    """The same call with the sample for its source."""
    assert isinstance(method.kind, Vectors)
    if call["period"]:
        raise InputError("sample does not go with period. Fit each period by itself, with previous := ...")
    name = method.kind.source.name
    scope = Scope.of(call, name)
    key, chosen = method.kind.columns(scope)
    unique = bool(call["key"]) or any(column.name.lower() == "id" for column in key)
    rows = draw(
        call.pipeline,
        scope.source.relation,
        [*key, *chosen],
        scope.per,
        call["sample"],
        call["seed"] or 0,
        unique=unique,
    )
    return replace(call, sources=call.sources | {name: replace(scope.source, relation=rows)})


def label_all(call: Call, method: Method, job: Job, model: str) -> str:
    """The last SELECT, given the `job` and the query that fit the model."""
    scope, read = job.scope, [feature["name"] for feature in job.options["inputs"]]
    stored = layout.Stored(call.pipeline.step("model", model, materialized=True), method, read, scope.per)
    source = call.sources[method.kind.source.name]
    rows = streaming.plan(
        Call({"top": 1, "per": names(scope.per)}, call.pipeline, {"source": source}), stored, own=True
    )
    call.origin = Origin(names(scope.per), names(job.reading.key), job.reading.features, bool(call["previous"]))
    return rows
