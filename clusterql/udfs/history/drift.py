"""`cluster_drift`: a row for each episode of drift."""

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.history import MICRO_ID, History, holds_terms
from clusterql.sql.schema import Schema
from clusterql.sql.text import listed
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history.reading import Versions, history_of, snapshots
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.steps import Options, python_step, step

COLUMNS = {"from_version": "BIGINT", "to_version": "BIGINT", "drift": "VARCHAR", "magnitude": "DOUBLE"}


def cluster_drift(call: Call) -> str:
    history = history_of(call)
    Schema(tuple(history.per)).refuse_clash(COLUMNS)
    if holds_terms(history.schema):
        raise InputError("drift is measured on rows, and a model has none. cluster_lineage shows how its topics change")
    versions = Versions.of(call, history, history.relation, _weight(history))
    outputs = {GROUP: "BIGINT"} | COLUMNS
    found = python_step(call.pipeline, find_drift, versions.options, versions.inputs, outputs, versions.checks)
    found, per = versions.with_groups(found)
    return f"SELECT {listed([*per, *COLUMNS])} FROM {found} ORDER BY {GROUP}, from_version"


def _weight(history: History) -> dict[str, str]:
    """Of a stream's micro-clusters."""
    weight = history.schema.find("weight")
    if not (weight and weight.is_number and history.schema.find(MICRO_ID) in history.item):
        return {}
    return {"weight": "least(greatest(CAST(weight AS DOUBLE), 1e-9), 1e18)"}


@step
def find_drift(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.change.drift import drift

    found, compared = [], []
    for group, versions in snapshots(options, given, alike=True):
        numbers, history = zip(*versions, strict=True)
        episodes = drift(history)
        if len(history) > 1:
            compared.append(episodes is not None)
        found += [(group, numbers[e.start], numbers[e.end], e.kind, round(e.magnitude, 3)) for e in episodes or []]
    if compared and not any(compared):
        raise InputError("the versions share no keys and have no features. Name some with columns := [...]")
    if not found:
        return {}
    return {
        name: Texts.of(values) if name == "drift" else np.array(values)
        for name, values in zip([GROUP, *COLUMNS], zip(*found, strict=True), strict=True)
    }
