"""`<name>_model`: a row for each cluster."""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from clusterql.engine.change.start import start_from
from clusterql.engine.labels import positions, relabel
from clusterql.errors import InputError
from clusterql.sql.history import FEATURES, HIGHEST_ID, refuse_reserved
from clusterql.sql.schema import Column, Schema, name_list
from clusterql.sql.text import PREFIX, identifier, listed, literal
from clusterql.udfs import answers, fitting, frames, labelling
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
from clusterql.udfs.models import layout, sampling, state, terms
from clusterql.udfs.steps import Options, step

LABELS = Argument(
    "labels", SOURCE, "Describe these stored labels under their ids, and do not cluster again. A key and `cluster`."
)
_ROW = PREFIX + "description"


def function(fitter: TableFunction, method: Method, model: Modelled) -> TableFunction:
    shown = ["centroid", *(column for columns in model.shows for column in columns.structure)]
    shown = list(terms.SHOWN) if method.kind.of_terms else shown
    return replace(
        fitter,
        name=model.name,
        family="Models",
        description=f"The model that `{fitter.name}` fits, with the same arguments and cluster numbers.",
        arguments=[*fitter.arguments, LABELS],
        returns=listed(["cluster", "size", *shown, "model_*"]),
        example=fitter.example.replace(fitter.name, model.name),
        plan=lambda call: plan(call, method)[1],
    )


def plan(call: Call, method: Method) -> tuple[Job, str]:
    """The job that fits the model, and the query for its rows."""
    model = method.model
    assert model
    if call["labels"] and (call["previous"] or call["period"]):
        raise InputError("labels describes one stored clustering, so it goes with neither previous nor period")
    job = Job.of(sampling.on_sample(call, method) if call["sample"] else call, method)
    scope = job.scope
    if call["labels"] and not job.reading.key:
        raise InputError("labels are found by key, and the rows have none. Name it with key := [...]")
    by_default = call["metric"] != "cosine" and all(call[name] is None for name in ("columns", "transform", "scale"))
    if call["labels"] and by_default:
        job.checks.extend(_refuse_other_features(call, job.reading.features))
    outputs = {GROUP: "BIGINT", PERIOD_TOKEN: "INTEGER", "cluster": "INTEGER", "size": "BIGINT", HIGHEST_ID: "INTEGER"}
    if of_documents := method.kind.of_terms:
        rows = job.run(describe, outputs | terms.OUTPUTS)
        shown, read, stored = {name: name for name in terms.SHOWN}, job.options["read"], terms.STATE_VALUE
    else:
        inputs = job.options["inputs"]
        structure = {"centroid": layout.centroid_structure(inputs, series=not job.reading.rows)}
        structure |= {column: type for columns in model.shows for column, type in columns.structure.items()}
        parsed = layout.from_json(_ROW, structure | {"state": layout.STATE_STRUCTURE})
        rows = job.run(describe, outputs | {_ROW: "VARCHAR"})
        rows = call.pipeline.step("parsed", f"SELECT * REPLACE ({parsed} AS {_ROW}) FROM {rows}")
        shown = {name: f"{_ROW}.{identifier(name)}" for name in structure}
        read, stored = [feature["name"] for feature in inputs], f"{_ROW}.state"
    columns = {"cluster": "cluster", "size": "size"} | shown | {layout.METHOD: name_list([Column(method.name, "")])}
    columns[layout.COLUMNS] = name_list([Column(name, "") for name in read])
    if of_documents and call["key"]:
        columns[layout.KEY] = name_list(job.reading.key)
    columns |= ({layout.PER: name_list(scope.per)} if scope.per else {}) | {layout.STATE: stored}
    scope.refuse_clash(list(columns))
    columns = {column.name: column.sql for column in scope.cuts} | columns
    if of_documents and scope.period:
        refuse_reserved(Schema(tuple(scope.cuts)))
        columns = labelling.as_history(job, [Column("cluster", "INTEGER")], columns)
    values = listed(f"{value} AS {identifier(name)}" for name, value in columns.items())
    order = f" ORDER BY {GROUP}, {PERIOD_TOKEN}, cluster" if scope.cuts else ""
    return job, f"SELECT {values} FROM {job.encoding.decode(rows, {})}{order}"


def _refuse_other_features(call: Call, described: list[Options]) -> list[str]:
    """A check that stored labels were not made from other features than the defaults, which their model would miss."""
    labels = call.sources["labels"]
    stored = labels.schema.find(FEATURES)
    if not (described and stored and stored.type.endswith(")[]") and labels.schema.find("version")):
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
    parts = []
    for fit in (_stored_fits if options.get("labels") else fitting.fits)(method, options, given):
        if fit.result is None:
            continue
        fit = _with_empty(fit)
        order = np.argsort(fit.ids)[(fit.ids < 0).sum() :]
        marks = {GROUP: fit.group, PERIOD_TOKEN: fit.period, HIGHEST_ID: fit.highest_id}
        part = {"cluster": fit.ids[order], "size": fit.sizes[order]}
        part |= {name: np.full(len(order), value) for name, value in marks.items()}
        topics = method.kind.topics(fit.items, fit.result)
        trace = getattr(fit.result, "trace", np.empty(0))
        if topics:
            parts.append(part | terms.rows(method, options, topics.select(order), trace))
        else:
            assert method.model and fit.items.features
            coding, model = fit.items.features.coding, state.select(fit.result.model, order)
            described = state.State(fit.ids[order], model, state.settings(method, options, coding), coding)
            parts.append(part | {_ROW: Texts.of(list(state.rows(described, method.model.shows, trace)))})
    result = frames.concatenate(parts)
    return answers.over_groups(result) if frames.length(result) else result


def _with_empty(fit: Fit) -> Fit:
    """Where a model keeps its clusters without an item, as a map does its units, they get ids after all the others."""
    if not getattr(getattr(fit.result, "model", None), "keeps_empty", False):
        return fit
    ids = np.append(fit.ids, np.full(len(fit.result.model.centroids) - len(fit.ids), -1))
    ids[ids < 0] = max(fit.highest_id, ids.max()) + 1 + np.arange((ids < 0).sum())
    return replace(fit, ids=ids, highest_id=max(fit.highest_id, int(ids.max())))


def _stored_fits(method: Method, options: Options, given: dict[str, Frame]) -> Iterator[Fit]:
    trackers = recall.trackers(given, options | {"features": []})
    from_labels = method.model_function("from_labels", options)
    assert from_labels
    found = False
    for group, _, items in fitting.loaded(method.kind, options, given):
        stored = trackers[group].latest
        if len(items.names) and (labels := start_from(stored, items.keys, None)) is not None:
            assert items.keys is not None
            ids = np.empty(labels.max() + 1, np.int64)
            known = labels >= 0
            ids[labels[known]] = relabel(stored.members[positions(stored.keys, items.keys[known])], stored.ids)
            found = True
            yield Fit(group, 0, items, SimpleNamespace(labels=labels, model=from_labels(items.data, labels)), ids)
    if frames.length(given["rows"]) and not found:
        raise InputError("labels has a cluster for none of the rows. Check that their keys are the same")
