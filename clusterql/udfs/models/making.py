"""`<name>_model`: a row for each cluster."""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from clusterql.engine.change.start import start_from
from clusterql.engine.labels import positions, relabel
from clusterql.errors import InputError
from clusterql.sql.history import FEATURES
from clusterql.sql.schema import Column, name_list
from clusterql.sql.text import PREFIX, identifier, listed, literal
from clusterql.udfs import fitting, frames
from clusterql.udfs.arguments import SOURCE, Argument
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TableFunction
from clusterql.udfs.fitting import Fit
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history import recall
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN
from clusterql.udfs.job import Job
from clusterql.udfs.method import METHODS, Method, Modelled
from clusterql.udfs.models import layout, state
from clusterql.udfs.steps import Options, step

LABELS = Argument(
    "labels", SOURCE, "Describe these stored labels under their ids, and do not cluster again. A key and `cluster`."
)
_ROW = PREFIX + "description"


def function(fitter: TableFunction, method: Method, model: Modelled) -> TableFunction:
    shown = [column for columns in model.shows for column in columns.structure]
    return replace(
        fitter,
        name=model.name,
        family="Models",
        description=f"The model that `{fitter.name}` fits, with the same arguments and cluster numbers.",
        arguments=[*fitter.arguments, LABELS],
        returns=listed(["cluster", "size", "centroid", *shown, "model_*"]),
        example=fitter.example.replace(fitter.name, model.name),
        plan=lambda call: _plan(call, method, model),
    )


def _plan(call: Call, method: Method, model: Modelled) -> str:
    if call["labels"] and (call["previous"] or call["period"]):
        raise InputError("labels describes one stored clustering, so it goes with neither previous nor period")
    job = Job.of(call, method)
    scope, inputs = job.scope, job.options["inputs"]
    if call["labels"] and not job.reading.key:
        raise InputError("labels are found by key, and the rows have none. Name it with key := [...]")
    by_default = call["metric"] != "cosine" and all(call[name] is None for name in ("columns", "transform", "scale"))
    if call["labels"] and by_default:
        job.checks.extend(_refuse_other_features(call, job.reading.features))
    structure = {"centroid": layout.centroid_structure(inputs, series=not job.reading.rows)}
    structure |= {column: type for columns in model.shows for column, type in columns.structure.items()}
    columns = {"cluster": "cluster", "size": "size"} | {name: f"{_ROW}.{identifier(name)}" for name in structure}
    columns[layout.METHOD] = name_list([Column(method.name, "")])
    columns[layout.COLUMNS] = name_list([Column(feature["name"], "") for feature in inputs])
    columns |= ({layout.PER: name_list(scope.per)} if scope.per else {}) | {layout.STATE: f"{_ROW}.state"}
    scope.refuse_clash(list(columns))
    outputs = {GROUP: "BIGINT", PERIOD_TOKEN: "BIGINT", "cluster": "INTEGER", "size": "BIGINT", _ROW: "VARCHAR"}
    parsed = layout.from_json(_ROW, structure | {"state": layout.STATE_STRUCTURE})
    rows = call.pipeline.step("parsed", f"SELECT * REPLACE ({parsed} AS {_ROW}) FROM {job.run(describe, outputs)}")
    values = [*(column.sql for column in scope.cuts), *(f"{value} AS {name}" for name, value in columns.items())]
    return f"SELECT {listed(values)} FROM {job.encoding.decode(rows, {})} ORDER BY {GROUP}, {PERIOD_TOKEN}, cluster"


def _refuse_other_features(call: Call, described: list[Options]) -> list[str]:
    """A check that stored labels were not made from other features than the defaults, which their model would miss."""
    labels = call.sources["labels"]
    if not (described and labels.schema.find(FEATURES) and labels.schema.find("version")):
        return []
    used = f"(SELECT arg_max({FEATURES}, version) AS used FROM {labels.held(call.pipeline)})"
    each = "list_transform(used, lambda f: lower(f.name) || f.scaled || (f.transform IS NULL))"
    ours = listed(f"lower({literal(f['name'])}) || {f['scaled']} || true" for f in described)
    rows = f"FROM {used} WHERE len(used) > 0 AND list_sort({each}) <> list_sort([{ours}])"
    cosine, log = literal(", metric := 'cosine'"), literal(", transform := 'log'")
    settings = (
        "list_transform(used, lambda f: chr(39) || f.name || chr(39))",
        f"CASE WHEN used[1].transform = 'unit' THEN {cosine} WHEN used[1].transform IS NOT NULL THEN {log} END",
        "if(used[1].scaled, '', ', scale := false')",
    )
    message = "the labels were made with columns := [\0]\0\0. Give the same here"
    return [call.pipeline.refuse(rows, message, f"array_to_string({settings[0]}, ', ')", *settings[1:])]


@step
def describe(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]]
    assert method.model
    parts = []
    for fit in (_stored_fits if options["labels"] else fitting.fits)(method, options, given):
        if fit.result is None or not fit.items.features:
            continue
        order = np.argsort(fit.ids)[(fit.ids < 0).sum() :]
        coding = fit.items.features.coding
        model = state.select(fit.result.model, order)
        described = state.State(fit.ids[order], model, coding, state.settings(method, options, coding))
        sizes = np.bincount(fit.result.labels[: len(fit.items.names)] + 1, minlength=len(fit.ids) + 1)[1:]
        part = {"cluster": described.ids, "size": sizes[order]}
        part |= {GROUP: np.full(len(order), fit.group), PERIOD_TOKEN: np.full(len(order), fit.period)}
        texts = state.rows(described, method.model.shows, getattr(fit.result, "trace", np.empty(0)))
        parts.append(part | {_ROW: Texts.of(list(texts))})
    return frames.concatenate(parts)


def _stored_fits(method: Method, options: Options, given: dict[str, Frame]) -> Iterator[Fit]:
    trackers = recall.trackers(given, options | {"features": []})
    from_labels = method.model_function("from_labels", options)
    assert from_labels
    found = False
    for group, rows in fitting.groups(options, given):
        items, stored = method.kind.load(rows, options), trackers[group].latest
        if (labels := start_from(stored, items.keys, None)) is not None:
            assert items.keys is not None
            ids = np.empty(labels.max() + 1, np.int64)
            known = labels >= 0
            ids[labels[known]] = relabel(stored.members[positions(stored.keys, items.keys[known])], stored.ids)
            found = True
            yield Fit(group, 0, items, SimpleNamespace(labels=labels, model=from_labels(items.data, labels)), ids)
    if frames.length(given["rows"]) and not found:
        raise InputError("labels has a cluster for none of the rows. Check that their keys are the same")
