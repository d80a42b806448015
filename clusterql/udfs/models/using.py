"""`cluster_predict` for series and documents, `cluster_score` and `fit_trace`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clusterql.engine.metrics.criteria import Scores
from clusterql.errors import InputError
from clusterql.sql.text import listed
from clusterql.udfs import answers, frames, labelling
from clusterql.udfs.binding import Call
from clusterql.udfs.fitting import Fit
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.job import Job
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.models import layout, ranking, state, streaming, terms
from clusterql.udfs.steps import Options, step
from clusterql.udfs.streams import labelling as by_state
from clusterql.udfs.streams import table

SCORES = {"items": "BIGINT"} | dict.fromkeys(Scores._fields, "DOUBLE")


def _model(call: Call) -> layout.Stored:
    model = layout.Stored.of(call.pipeline, call.sources["model"])
    model.bind(call)
    return model


def cluster_predict(call: Call) -> str:
    if table.is_state(call.sources["model"].schema):
        return by_state.cluster_predict(call)
    model = _model(call)
    method = model.method
    if isinstance(method.kind, Vectors):
        return streaming.plan(call, model)
    job = Job.of(call, method, "source", model)
    if call["top"] == 1:
        return labelling.plan(job, method, predict)
    if job.reading.rows:
        if model.of_documents:
            raise InputError("each document needs an id, or else top must be 1")
        raise InputError("the steps of a series have one best path, so top must be 1")
    ranked = labelling.plan(job, ranking.with_rank(method), predict)
    return f"FROM ({ranked}) ORDER BY {listed(c.sql for c in [*job.scope.per, *job.reading.key])}, {ranking.RANK}"


def cluster_score(call: Call) -> str:
    model = _model(call)
    job = Job.of(call, model.method, "source", model)
    rows = job.encoding.decode(job.run(score, {GROUP: "BIGINT"} | SCORES), {})
    return f"SELECT {listed([*(column.sql for column in job.scope.per), *SCORES])} FROM {rows} ORDER BY {GROUP}"


def fit_trace(call: Call) -> str:
    model = layout.Stored.of(call.pipeline, call.sources["model"])
    schema = call.sources["model"].schema
    cuts = [column.sql for column in schema.columns[: schema.position("cluster")]]
    traces = f"SELECT DISTINCT {listed([*cuts, f'{layout.STATE}.trace AS steps'])} FROM {model.relation}"
    steps = ["CAST(generate_subscripts(steps, 1) AS INTEGER) AS iteration", "unnest(steps) AS objective"]
    return f"SELECT {listed([*cuts, *steps])} FROM ({traces}) ORDER BY ALL"


def _applied(method: Method, options: Options, given: dict[str, Frame]) -> Iterator[tuple[int, Items, Any]]:
    """Each group's items, prepared as in the fit, and its model. A group that the model lacks has none placed."""
    if method.kind.of_terms:
        yield from terms.applied(options, given)
        return
    states = state.load(method, given["model"], options["inputs"])
    for group, rows in frames.split(given["rows"], "group"):
        known = states.get(group)
        like = known or next(iter(states.values()))
        slots = zip(options["inputs"], like.settings["inputs"], strict=True)
        rows = rows | {features.slot(then["name"]): rows[features.slot(now["name"])] for now, then in slots}
        items = method.kind.load(rows, options | like.settings, like.coding)
        if known is None:
            items = Items(None, items.names[:0], unplaced=np.concatenate([items.names, items.unplaced]))
        yield group, items, known


@step
def predict(options: Options, given: dict[str, Frame]) -> Frame:
    method, top = METHODS[options["method"]], options["top"]
    found = []
    for group, items, known in _applied(method, options, given):
        if known is None or not len(items.names):
            found.append(Fit(group, 0, items, None, np.empty(0, np.int64)))
        elif top == 1:
            found.append(Fit(group, 0, items, ranking.predictor(method, known)(known.model, items.data), known.ids))
        else:
            if rank := method.model_function("rank", {}):
                ranked = rank(known.model, items.data, top)
            else:
                ranked = ranking.nearest_clusters(method, known, items.data, top)
            unranked = np.concatenate([np.delete(items.names, ranked.items), items.unplaced])
            repeated = Items(None, items.names[ranked.items], unplaced=unranked)
            found.append(Fit(group, 0, repeated, ranked, known.ids))
    return answers.labelled(method if top == 1 else ranking.with_rank(method), options, found)


@step
def score(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]]
    found = [
        (group, len(items.names), *method.judge(known.model, items.data, known.settings))
        for group, items, known in _applied(method, options, given)
        if known and len(items.names)
    ]
    return dict(zip([GROUP, *SCORES], np.array(found, np.float64).reshape(-1, 1 + len(SCORES)).T, strict=True))
