"""Time series, in long form or one to a row. `WholeSeries` clusters the series, and `Steps` their steps."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.labels import argsort
from clusterql.engine.series import preparation
from clusterql.engine.series.collection import SeriesSet
from clusterql.errors import InputError
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import Column
from clusterql.udfs import arguments
from clusterql.udfs.arguments import FLAG, NAME, Argument, one_of
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items, Kind, Reading, Scope
from clusterql.udfs.inputs.long_form import LongForm
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding, Features

ID = Argument("id", NAME, "The column that tells series apart, if it is not `series_id`.")
TIME = Argument("time", NAME, "The column that orders steps, if it is not `t`, `time`, `ts` or the only date.")
TRANSFORM = arguments.TRANSFORM.but(
    domain=one_of("log", "diff", "log_return"),
    help=f"{arguments.TRANSFORM.help} 'diff' and 'log_return' take each step's change from the one before.",
)
DERIVATIVE = Argument("derivative", FLAG, "Whether to align slopes and not levels.", False)
_SOURCE = arguments.source("series", "The series: `series_id`, a time and numeric values; or a list of values a row.")
_CHANGES = ("diff", "log_return")


def _inputs(form: LongForm, scope: Scope) -> list[Options]:
    transform = "log" if scope.call["transform"] == "log" else None
    return [features.describe(column, transform, True) for column in form.values]


def _in_order(
    frame: Frame, series: Ints, options: Options, coding: "Coding | None", *, scaled: bool
) -> tuple[SeriesSet, Ints, "Features"]:
    """The complete steps, sorted by series and time and coded; the frame's row of each; and the same as features."""
    from clusterql.engine.features import Block, complete_rows, encode, encode_like

    time = frame["time"]
    ordered = ((series[1:] > series[:-1]) | ((series[1:] == series[:-1]) & (time[1:] > time[:-1]))).all()
    values, rows, names = complete_rows(features.blocks(frame, options["inputs"]))
    if not ordered:
        by_time = argsort(time[rows]) if time.dtype.kind == "i" else np.argsort(time[rows])
        order = by_time[argsort(series[rows][by_time])]
        values, rows = values[order], rows[order]
    starts = np.flatnonzero(np.diff(series[rows], prepend=series[rows[:1]] ^ 1))
    steps = SeriesSet(values.astype(np.float64, copy=False), np.append(starts, len(rows)))
    if options["transform"] == "log_return":
        if (spoiled := (steps.values <= 0).any(axis=0)).any():
            raise InputError(f"'log_return' needs values above 0, which \"{names[spoiled.argmax()]}\" does not keep to")
        steps = replace(steps, values=np.log(steps.values))
    if options["transform"] in _CHANGES and len(rows):
        steps = preparation.differenced(steps)
    transform = options["inputs"][0]["transform"]
    blocks = [Block(name, channel, transform, scaled) for name, channel in zip(names, steps.values.T, strict=True)]
    coded = encode_like(coding, blocks, reorder=False) if coding else encode(blocks, reorder=False, centred=False)
    return replace(steps, values=coded.points), rows, coded


@dataclass(frozen=True)
class WholeSeries(Kind):
    source = _SOURCE
    arguments = (
        DERIVATIVE,
        arguments.SCALE.but(default=True, help="Whether to z-normalize each series."),
        arguments.COLUMNS,
        ID,
        TIME,
        TRANSFORM,
    )
    returns = "series_id"

    def plan(self, scope: Scope) -> Reading:
        form = LongForm.of(scope, several=True)
        assert form.id
        return Reading(
            form.timed,
            form.columns,
            [replace(form.id, name="series_id")],
            {"key": [form.id]},
            checks=form.checks,
            options={"inputs": _inputs(form, scope)},
        )

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        series, rows, coded = _in_order(frame, frame["key"], options, coding, scaled=False)
        keys = frame["key"][rows[series.offsets[:-1]]]
        unplaced = np.setdiff1d(frame["key"], keys) if len(rows) < len(frame["key"]) else keys[:0]
        if len(keys) and options["scale"]:
            series = preparation.z_normalized(series)
        if len(keys) and options["derivative"]:
            series = preparation.derivative(series)
        return Items(series, keys, keys, coded, unplaced)

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        from clusterql.engine.change.smoothing import Past, named
        from clusterql.engine.change.smoothing_series import smooth_series

        before = Past(past.data, past_labels, past.keys)
        series = smooth_series(items.data, items.names, before, weight)
        if series is None:
            return items
        return replace(items, data=series, names=named(items.names, len(series)))


@dataclass(frozen=True)
class Steps(Kind):
    source = _SOURCE
    arguments = (arguments.COLUMNS, ID, TIME, TRANSFORM)
    returns = "the input's columns"
    adds = (("cluster_segment", "INTEGER"),)

    def plan(self, scope: Scope) -> Reading:
        form = LongForm.of(scope, several=False)
        key: list[Column] = [form.id, form.time] if form.id else [form.time]
        relation, series = form.with_series_tokens(scope.pipeline)
        inputs = _inputs(form, scope)
        return Reading(
            relation,
            {"row": ROW, "series": series} | form.columns,
            key,
            {"key": key} if scope.tracked else {},
            rows=(form.numbered, form.schema),
            features=[] if scope.call["transform"] in _CHANGES else inputs,
            checks=form.checks,
            options={"inputs": inputs},
        )

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        series, rows, coded = _in_order(frame, frame["series"], options, coding, scaled=True)
        return Items(
            series,
            frame["row"][rows],
            frame["key"][rows] if "key" in frame else None,
            coded,
            np.delete(frame["row"], rows),
        )

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        from clusterql.engine.change.smoothing import Past, named
        from clusterql.engine.change.smoothing_vectors import smooth_steps

        assert items.features and past.features
        before = Past(past.data, past_labels, past.keys)
        series = smooth_steps(items.data, items.features, before, past.features, weight)
        if series is None:
            return items
        return replace(items, data=series, names=named(items.names, len(series.values)))

    def describe(self, items: Items, labels: Labels) -> Frame:
        runs = np.cumsum(np.diff(labels, prepend=labels[:1]) != 0)
        return {"cluster_segment": runs - np.repeat(runs[items.data.offsets[:-1]], items.data.lengths)}
