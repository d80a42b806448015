"""The step of every clustering function: its fits, as a row for each item."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.labels import by_size, relabel
from clusterql.sql import history
from clusterql.sql.pipeline import ROW
from clusterql.udfs import batches, frames
from clusterql.udfs.fitting import SECONDS_PER_ROW, Fit, fits
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.history import recall
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN, refuse_unsteady
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.steps import Options, step


@step
def fit(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]].asked(options)
    parts: list[Frame] = []
    if options["per"] and not options["tracked"] and method.batched and method.batched(options):
        refuse_unsteady(given["rows"])
        small, others = batches.cut(given["rows"], method.kind.batched_rows)
        seconds = sum(map(frames.length, small)) * SECONDS_PER_ROW
        parts += runtime.spread(partial(_fit_batch, method, options), small, seconds, threaded=True)
        given = given | {"rows": others}
    result = _joined([*parts, *fits(method, options, given, partial(_part, method, options))])
    return over_groups(result) if result and options["period"] else result


def over_groups(result: Frame) -> Frame:
    """With each period's highest id taken over all groups, and over the periods before."""
    highest = np.full(result[PERIOD_TOKEN].max() + 1, -1)
    np.maximum.at(highest, result[PERIOD_TOKEN], result[history.HIGHEST_ID])
    return result | {history.HIGHEST_ID: np.maximum.accumulate(highest)[result[PERIOD_TOKEN]]}


def labelled(method: Method, options: Options, found: Iterable[Fit]) -> Frame:
    """A row for each item."""
    return _joined(_part(method, options, one) for one in found)


def _part(method: Method, options: Options, one: Fit) -> Frame:
    one = one if method.kind.has_noise else _without_noise(method, one)
    part = _columns(method, one) | {options["name"]: np.concatenate([one.items.names, one.items.unplaced])}
    if options["per"]:
        part[recall.GROUP] = np.full(frames.length(part), one.group)
    return part | _bookkeeping(part, one, options) if options.get("period") else part


def _joined(parts: Iterable[Frame]) -> Frame:
    result = frames.concatenate(list(parts))
    return frames.by_row(result, ROW) if ROW in result else result


def _fit_batch(method: Method, options: Options, rows: Frame) -> Frame:
    items, groups = method.kind.load_batch(rows, options)
    result = method.run(items.data, options, None)
    one = Fit(0, 0, items, result, batches.ids_by_size(result.labels, groups))
    return _part(method, options, one) | {recall.GROUP: groups}


def _without_noise(method: Method, one: Fit) -> Fit:
    """With the items that the engine calls noise among the unplaced."""
    items = one.items
    if one.result is None or not (noise := one.result.labels[: len(items.names)] < 0).any():
        return one
    kept = np.flatnonzero(~noise)
    attributes = ["labels", *(adds.attribute for adds in method.adds.values())]
    result = {name: getattr(one.result, name)[kept] for name in attributes}
    unplaced = np.concatenate([items.names[noise], items.unplaced])
    items = replace(items, names=items.names[kept], keys=None if items.keys is None else items.keys[kept])
    return replace(one, items=replace(items, unplaced=unplaced), result=SimpleNamespace(**result))


def _columns(method: Method, one: Fit) -> Frame:
    """The result's columns for the placed items, and NULL for the rest."""
    columns = {name: frames.nothing(type) for name, type in method.columns.items()}
    if one.result is not None:
        own = slice(len(one.items.names))
        labels = one.result.labels[own]
        columns = {"cluster": relabel(labels, one.ids)} | method.kind.describe(one.items, labels)
        for name, adds in method.adds.items():
            values = getattr(one.result, adds.attribute)
            if adds.by_cluster:
                values = values[:, np.argsort(one.ids)[(one.ids < 0).sum() :]]
            if adds.nested:
                values = np.column_stack([*(by_size(level[own])[1] for level in values[:-1]), columns["cluster"]])
            values = (Texts(*values) if adds.type == "VARCHAR" else values)[own]
            columns[name] = Lists.of_rows(values) if adds.type.endswith("[]") else values
    return {name: frames.padded(column, len(one.items.unplaced)) for name, column in columns.items()}


def _bookkeeping(part: Frame, one: Fit, options: Options) -> Frame:
    count, items = frames.length(part), one.items
    record = features.record(options["features"], items.features.coding if items.features else None)
    rank = np.arange(len(items.names)) if items.keys is None else items.keys
    headers = recall.headers(np.ma.getdata(part["cluster"])[: len(rank)], rank, record)
    return {
        PERIOD_TOKEN: np.full(count, one.period),
        history.FEATURES: frames.padded(headers, len(items.unplaced)),
        history.HIGHEST_ID: np.full(count, one.highest_id),
    }
