"""Runs a clustering function: one fit for each group and period, with clusters numbered or their ids carried over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.start import start_from
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.labels import by_size, relabel
from clusterql.sql import history
from clusterql.sql.pipeline import ROW
from clusterql.udfs import frames
from clusterql.udfs.arguments import Argument
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.history import recall
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN, refuse_unsteady
from clusterql.udfs.inputs.kind import Items, Kind
from clusterql.udfs.steps import Options, step


def engine_function(path: str) -> Callable[..., Any]:
    """Engines are imported on first use, since Numba is slow to import."""
    module, name = path.split(":")
    return getattr(import_module(f"clusterql.engine.{module}"), name)


@dataclass(frozen=True)
class Adds:
    """A further column of the result: an attribute of what the engine returns, with a value for each item."""

    attribute: str
    type: str = "DOUBLE"
    by_cluster: bool = False  # a matrix with a column for each label, which is put in the order of the clusters' ids
    nested: bool = False  # finer labellings, each to be numbered by size, and last the labels themselves
    on_request: Argument | None = None  # a flag without which the column is left out


@dataclass(frozen=True)
class Method:
    kind: Kind
    engine: str
    arguments: list[str]
    adds: dict[str, Adds]

    @property
    def columns(self) -> dict[str, str]:
        return {"cluster": "INTEGER"} | {name: adds.type for name, adds in self.adds.items()} | dict(self.kind.adds)

    def asked(self, options: Options) -> "Method":
        """Without the columns that were not requested."""
        adds = {name: adds for name, adds in self.adds.items() if not adds.on_request or options[adds.on_request.name]}
        return replace(self, adds=adds)

    def run(self, data: Any, options: Options, start: Ints | None) -> Any:
        given = {name: options[name] for name in self.arguments if options.get(name) is not None}
        return engine_function(self.engine)(data, start=start, **given)


METHODS: dict[str, Method] = {}


@step
def fit(options: Options, given: dict[str, Frame]) -> Frame:
    method, rows = METHODS[options["function"]].asked(options), given["rows"]
    if not frames.length(rows):
        return {}
    refuse_unsteady(rows)
    features.refuse_empty(rows, options.get("inputs", []))
    trackers = recall.trackers(given, options)
    parts = []
    for group, frame in frames.split(rows, "group"):
        tracker = trackers[group] if options["tracked"] else None
        for part in _fit_group(method, frame, options, tracker):
            parts.append(part | {recall.GROUP: np.full(frames.length(part), group)})
    result = frames.concatenate(parts)
    if options["period"]:
        highest = np.full(result[PERIOD_TOKEN].max() + 1, -1)
        np.maximum.at(highest, result[PERIOD_TOKEN], result[history.HIGHEST_ID])
        result[history.HIGHEST_ID] = np.maximum.accumulate(highest)[result[PERIOD_TOKEN]]
    return frames.by_row(result, ROW) if ROW in result else result


def _fit_group(method: Method, rows: Frame, options: Options, tracker: Tracker | None) -> Iterator[Frame]:
    past = None
    for period, frame in frames.split(rows, "period"):
        runtime.checkpoint()
        items = method.kind.load(frame, options)
        placed = items.features if options["features"] else None
        result = None
        ids: Ints = np.empty(0, np.int64)
        if len(items.names):
            start = None
            if tracker:
                tracker.reach(max(period - 1, 0))
                start = start_from(tracker.latest, items.keys, placed)
            pulled = items
            if past and options["smooth"]:
                pulled = method.kind.smooth(items, *past, None if options["smooth"] == "auto" else options["smooth"])
                # The old labels are no guide after an upheaval, and say nothing of borrowed items.
                if pulled is items or len(pulled.names) > len(items.names):
                    start = None
            result, labels = _fit_smoothed(method, items, pulled, options, start)
            past = pulled, labels
            ids = _ids(result.labels, items.keys, placed, tracker, period)
        part = _columns(method, items, result, ids)
        part[options["name"]] = np.concatenate([items.names, items.unplaced])
        if tracker and options["period"]:
            part |= _bookkeeping(part, items, options, period, tracker.highest_id)
        yield part


def _fit_smoothed(
    method: Method, items: Items, pulled: Items, options: Options, start: Ints | None
) -> tuple[Any, Any]:
    """The result for `items` alone, and the labels of all of `pulled`, in which items of the past may follow them."""
    own = len(items.names)
    result = method.run(pulled.data, options, start)
    if len(pulled.names) == own:
        return result, result.labels
    kept = {"labels": result.labels[:own]}
    for adds in method.adds.values():
        values = getattr(result, adds.attribute)
        kept[adds.attribute] = (values[0][:own], values[1]) if adds.type == "VARCHAR" else values[:own]
        if adds.nested:
            kept[adds.attribute] = [level[:own] for level in values]
        if adds.by_cluster:
            kept[adds.attribute] = values[:own, : kept["labels"].max() + 1]
    return SimpleNamespace(**kept), result.labels


def _ids(labels: Ints, keys: Ints | None, placed: Any, tracker: Tracker | None, version: int) -> Ints:
    """The id that the user sees, for each of the engine's labels."""
    if tracker:
        snapshot = Snapshot.of(labels, keys, placed)
        carried = tracker.carry(snapshot)
        tracker.remember(version, carried)
        own, given = snapshot.ids, carried.ids
    else:
        own = by_size(labels)[0]
        given = np.arange(len(own))
    ids = np.full(own.max(initial=-1) + 1, -1)
    ids[own] = given
    return ids


def _columns(method: Method, items: Items, result: Any, ids: Ints) -> Frame:
    """The result's columns for the placed items, and NULL for the rest."""
    columns = {name: frames.nothing(type) for name, type in method.columns.items()}
    if result is not None:
        columns = {"cluster": relabel(result.labels, ids)} | method.kind.describe(items, result.labels)
        for name, adds in method.adds.items():
            values = getattr(result, adds.attribute)
            if adds.by_cluster:
                values = values[:, np.argsort(ids)[(ids < 0).sum() :]]
            if adds.nested:
                values = np.column_stack([*(by_size(level)[1] for level in values[:-1]), columns["cluster"]])
            if adds.type == "VARCHAR":
                values = Texts(*values)
            columns[name] = Lists.of_rows(values) if adds.type.endswith("[]") else values
    return {name: frames.padded(column, len(items.unplaced)) for name, column in columns.items()}


def _bookkeeping(part: Frame, items: Items, options: Options, period: int, highest_id: int) -> Frame:
    count = frames.length(part)
    record = features.record(options["features"], items.features.coding if items.features else None)
    rank = np.arange(len(items.names)) if items.keys is None else items.keys
    headers = recall.headers(np.ma.getdata(part["cluster"])[: len(rank)], rank, record)
    return {
        PERIOD_TOKEN: np.full(count, period),
        history.FEATURES: frames.padded(headers, len(items.unplaced)),
        history.HIGHEST_ID: np.full(count, highest_id),
    }
