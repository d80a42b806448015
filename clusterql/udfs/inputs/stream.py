"""Rows as points that arrive in the order of time."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.errors import InputError
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX
from clusterql.sql.tokens import Tokens
from clusterql.udfs import arguments
from clusterql.udfs.arguments import NAME, Argument, one_of
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items, Reading, Scope
from clusterql.udfs.inputs.vectors import METRIC, Vectors
from clusterql.udfs.steps import Options
from clusterql.udfs.streams.clocks import Clock

if TYPE_CHECKING:
    from clusterql.engine.features import Coding
    from clusterql.engine.streams.stream import Stream

DURATIONS = ("horizon", "half_life")
TIME = Argument("time", NAME, "The time column. Left out: `t`, `time`, `ts`, the only date or timestamp, or `id`.")
SCALE = arguments.SCALE.but(
    help="Whether to standardize each feature, by the spread of all rows so far. Left out, `clustream` does so for "
    "numeric columns, and `denstream` does not."
)
TRANSFORM = Argument(
    "transform",
    one_of("log", "log1p"),
    "Applied before scaling. 'log' is ln(x), and 'log1p' is sign(x) ln(1 + abs(x)).",
)
_LARGEST = 1e140  # beyond it, sums of squares overflow
_RANK = PREFIX + "rank"


@dataclass(frozen=True)
class Narrowed(Scope):
    """A scope that keeps the time from being a feature. One that feeds a state needs no key."""

    time: Column | None = None
    keyed: bool = False

    @property
    def free(self) -> Schema:
        return super().free.without([self.time] if self.time and not features.is_reserved(self.time) else [])

    @property
    def tracked(self) -> bool:
        return self.keyed


@dataclass(frozen=True)
class Arrivals(Items):
    coded: Floats | None = None  # the points in the coding of `features`, as smoothing takes and leaves them


@dataclass(frozen=True)
class Streams(Vectors):
    source = arguments.source("stream", "Rows with a time and numeric features, in any order.")
    arguments = (TIME, arguments.COLUMNS, arguments.KEY, SCALE, TRANSFORM, METRIC.but(default=None))  # type: ignore[assignment]

    def plan(self, scope: Scope) -> Reading:
        return self.timed(scope, stateful=False)

    def untimed(self, scope: Scope, time: Column | None = None, keyed: bool = False) -> Reading:
        if scope.call["metric"] == "cosine" and scope.call["scale"]:
            raise InputError("a stream's scale keeps changing, so scale := true does not go with metric := 'cosine'")
        reading = super().plan(Narrowed(scope.call, scope.source, scope.per, scope.period, time, keyed))
        if text := [feature["name"] for feature in reading.options["inputs"] if feature["form"] == "category"]:
            raise InputError(
                f'the column "{text[0]}" holds text, and a stream cannot know its categories in advance. '
                "Cast it to a number, make a BOOLEAN column of each category, or give it as per"
            )
        return reading

    def timed(self, scope: Scope, *, stateful: bool) -> Reading:
        call, time = scope.call, _time_column(scope)
        reading, clock = self.untimed(scope, time, scope.tracked and not stateful), Clock.of(time)
        given = [name for name in DURATIONS if call[name] is not None]
        if clock:
            number = clock.number(time.sql)
        elif not (stateful or given):  # its order is all that counts
            ranked = Tokens(scope.pipeline, (reading.relation, [time])).encode(reading.relation, [time], _RANK)
            reading, number = replace(reading, relation=ranked), f"if({time.sql} IS NULL, NULL, {_RANK})"
        else:
            raise InputError(f"the time {time.sql} is {time.type[:30]}. Cast it to BIGINT, DOUBLE, DATE or TIMESTAMP")
        if time.type == "VARCHAR":  # 01/02/03 would pass for a date
            number = f"if(regexp_matches({time.sql}, '^\\s*\\d{{4}}-'), {number}, NULL)"
        advice = "Write it as an ISO date, or cast the column" if time.type == "VARCHAR" else "Filter such rows out"
        message = f"a row has {time.sql} = \0, which is no time. {advice}"
        fails = scope.pipeline.error(message, f"coalesce(CAST({time.sql} AS VARCHAR), 'NULL')")
        options = {"time": time.name, "clock": clock and clock.type}
        options |= {name: clock.duration(name, call[name]) for name in given if clock}  # type: ignore[misc]
        checked = f"CASE WHEN {number} BETWEEN -{_LARGEST} AND {_LARGEST} THEN {number} ELSE {fails} END"
        return replace(reading, columns=reading.columns | {"time": checked}, options=reading.options | options)

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        from clusterql.engine.features import encode

        stream, rows = in_order(frame, options)
        unplaced = np.delete(frame["row"], rows) if len(rows) < len(frame["row"]) else rows[:0]
        items = Arrivals(stream, frame["row"][rows], frame["key"][rows] if "key" in frame else None, None, unplaced)
        if not options["tracked"]:
            return items
        blocks = [replace(block, values=block.values[rows]) for block in features.blocks(frame, options["inputs"])]
        coded = encode(blocks, reorder=False, unit=options["metric"] == "cosine")
        return replace(items, features=coded, coded=coded.points)

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        """Borrowed rows arrive at the period's first time."""
        assert isinstance(items, Arrivals) and isinstance(past, Arrivals) and items.features
        own = replace(items, data=items.coded)
        pulled = super().smooth(own, replace(past, data=past.coded), past_labels, weight)
        if pulled is own:
            return items
        stream, coding = items.data, items.features.coding
        points = replace(coding, transforms=(None,) * len(coding.names)).decode(pulled.data)
        unmoved = np.flatnonzero((pulled.data[: len(stream)] == own.data).all(axis=1))
        points[unmoved] = stream.points[unmoved]
        times = np.append(stream.times, np.full(len(points) - len(stream), stream.times[0]))
        return replace(items, data=replace(stream, times=times, points=points), names=pulled.names, coded=pulled.data)


def _time_column(scope: Scope) -> Column:
    schema = scope.source.schema
    if scope.call["time"]:
        return schema.require(scope.call["time"], "time")
    moments = [column for column in scope.free if column.is_moment and not features.is_reserved(column)]
    time = schema.without(scope.per).find(*features.TIME_NAMES) or (moments[0] if len(moments) == 1 else None)
    if time is None and not moments and (id := scope.free.find("id")) and id.is_integer:
        return id
    if time is None:
        found = f"both {moments[0].sql} and {moments[1].sql} could be the time" if moments else "found no time column"
        raise InputError(f"{found}. Name the column that orders the rows with time := '...'. There are: {schema}")
    return time


def in_order(frame: Frame, options: Options) -> "tuple[Stream, Ints]":
    """The complete rows as a stream, and their places in the frame."""
    from clusterql.engine.streams.stream import Stream, feeding_order

    points, rows, scaled = transformed(frame, options)
    times = frame["time"][rows]
    times = times if times.dtype.kind == "f" else times.astype(np.int64, copy=False)
    order = feeding_order(times, points)
    if (order[1:] > order[:-1]).all():
        return Stream(times, points, scaled), rows
    return Stream(times[order], points.take(order, axis=0), scaled), rows[order]


def transformed(frame: Frame, options: Options) -> tuple[Floats, Ints, Bools]:
    """The complete rows' points, each made from its own values alone; their places; and which dimensions to scale."""
    from clusterql.engine.features import complete_rows

    blocks = features.blocks(frame, options["inputs"])
    raw, rows, names = complete_rows(blocks)
    coding = coding_of(len(names), options)
    if options["transform"] == "log" and (low := (raw <= 0).any(axis=0)).any():
        raise InputError(f"the column \"{names[low.argmax()]}\" holds 0 or less, so use transform := 'log1p'")
    points: Floats = raw.astype(np.float64, copy=False)
    points = coding.encode(points) if options["transform"] or coding.unit else points
    if coding.unit and not (pointing := np.isfinite(points[:, 0])).all():
        points, rows = points[pointing], rows[pointing]
    if max(points.max(initial=0), -points.min(initial=0)) > _LARGEST:
        raise InputError(
            f'the column "{names[np.abs(points).max(axis=0).argmax()]}" holds a value beyond 1e140. Cap it'
        )
    return points, rows, np.array([block.scaled for block in blocks for _ in block.names])


def coding_of(width: int, options: Options) -> "Coding":
    from clusterql.engine.features import Coding

    zeros = np.zeros(width)
    return Coding(
        ("",) * width, (options["transform"],) * width, zeros, zeros + 1, zeros, options["metric"] == "cosine"
    )
