"""`cluster_evolution`: picks four snapshots from a versioned state, and has the engine compare two horizons."""

from typing import TYPE_CHECKING

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.text import PREFIX, identifier, listed, literal, struct
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.steps import Options, python_step, step
from clusterql.udfs.streams import packing, table
from clusterql.udfs.streams.clocks import Clock
from clusterql.udfs.streams.table import STATE, WATERMARK, Table

if TYPE_CHECKING:
    from clusterql.engine.streams.state import State

_ENDS = ("earlier_from", "earlier_to", "later_from", "later_to")
_NEEDED = ("t1 - horizon", "t1", "t2 - horizon", "t2")
RETURNS = listed(["change", "cluster", "weight", "centre", "novelty", *_ENDS])
_USUAL_SLACK = 0.25  # of the horizon


def plan(call: Call) -> str:
    pipeline = call.pipeline
    stored = Table.of(pipeline, "micro", call.sources["micro"])
    if stored.method != "clustream":
        raise InputError(
            f"micro is a state of {stored.method}, whose weights fade, so snapshots cannot be subtracted. "
            "Compare its versions with cluster_changes, or keep a state with clustream_model"
        )
    if not stored.schema.find("version"):
        raise InputError(
            "micro is one snapshot, and a horizon lies between two. Store each batch's state with clusterql.save, "
            "or make all at once with clustream_model(..., period := '...')"
        )
    clock, horizon = stored.clock, stored.clock.duration("horizon", call["horizon"])
    slack = horizon * _USUAL_SLACK if call["slack"] is None else clock.duration("slack", call["slack"])
    snapshots = f"SELECT version, max({clock.number(WATERMARK)}) AS time FROM {stored.relation} GROUP BY version"
    snapshots = pipeline.step("snapshots", snapshots, materialized=True)
    times = [f"({_moment(call, name, clock)}) - {back!r}::DOUBLE" for name in ("t1", "t2") for back in (horizon, 0.0)]
    wanted = pipeline.step("wanted", f"SELECT unnest(range(4)) AS place, unnest([{listed(times)}]) AS needed")
    picked = f"SELECT place, needed, version, time FROM {wanted}, {snapshots} "
    picked += "QUALIFY row_number() OVER (PARTITION BY place ORDER BY abs(time - needed), time, version DESC) = 1"
    picked = pipeline.step("picked", picked, materialized=True)
    rows = f"FROM {stored.relation} WHERE version IN (SELECT version FROM {picked}) AND {STATE} IS NOT NULL"
    rows = pipeline.step("states", rows, materialized=True)
    groups = Tokens(pipeline, (rows, stored.per), ranked=True)
    inputs = {
        "picked": (picked, {name: name for name in ("place", "needed", "version", "time")}),
        "states": (groups.encode(rows, stored.per, GROUP), {"group": GROUP, "version": "version"} | stored.fields),
    }
    found = [stored.schema.require(table.centre_name(name), "the state") for name in stored.columns]
    centres = [{"name": PREFIX + c.name, "form": "vector" if c.is_vector else "number"} for c in found]
    options = {"horizon": horizon, "slack": slack, "clock": clock.type, "k": call["k"], "centres": centres}
    options |= {"transform": stored.reading["transform"] or None, "metric": None}
    own = {"change": "VARCHAR", "cluster": "INTEGER", "weight": "DOUBLE", "novelty": "DOUBLE"}
    outputs = own | {GROUP: "BIGINT"} | table.centre_types(centres) | dict.fromkeys(_ENDS, clock.carrier)
    answers = python_step(pipeline, compare, options, inputs, outputs)
    aliases = [f"{PREFIX}per{index}" for index in range(len(stored.per))]
    centre = struct(
        {name: identifier(PREFIX + column.name) for name, column in zip(stored.columns, found, strict=True)}
    )
    columns = [f"{alias} AS {column.sql}" for alias, column in zip(aliases, stored.per, strict=True)]
    columns += ["change", "cluster", "weight", f"{centre} AS centre", "novelty"]
    columns += [f"{clock.time(end)} AS {end}" for end in _ENDS]
    return f"SELECT {listed(columns)} FROM {groups.decode(answers, GROUP, aliases)} ORDER BY {GROUP}, change, cluster"


def _moment(call: Call, name: str, clock: Clock) -> str:
    value = call[name]
    if isinstance(value, str) != clock.is_calendar:
        kind = "a date or a timestamp" if clock.is_calendar else "a number"
        raise InputError(f"{name} must be {kind}, as the state's times are")
    number = clock.number(literal(str(value)))
    return f"coalesce({number}, {call.pipeline.error(f'{name} is {literal(str(value)[:80])}, which is no time')})"


@step
def compare(options: Options, given: dict[str, Frame]) -> Frame:
    if not frames.length(given["states"]):
        raise InputError("micro has no rows")
    stored, picked = given["states"], frames.by_row(given["picked"], "place")
    keys = zip(stored["group"].tolist(), stored["version"].tolist(), strict=True)
    states = {key: packing.unpack("clustream", stored, row) for row, key in enumerate(keys)}
    if len(states) < frames.length(stored):
        raise InputError("a version of micro holds more than one state for a group. Delete one copy")
    versions = _versions(picked, min(state.origin for state in states.values()), options)
    parts = []
    for group in np.unique(stored["group"]).tolist():
        part = _changes([states.get((group, version)) for version in versions], options)
        if count := frames.length(part):
            ends = zip(_ENDS, picked["time"], versions, strict=True)
            part |= {name: np.ma.array(np.full(count, time), mask=version is None) for name, time, version in ends}
            parts.append(part | {GROUP: np.full(count, group)})
    return frames.concatenate(parts)


def _versions(picked: Frame, origin: float, options: Options) -> list[int | None]:
    """The version for each end of the two horizons. None stands for the empty state before the first row."""
    clock, versions = Clock(options["clock"]), []
    if picked["needed"][1] >= picked["needed"][3]:
        raise InputError("t1 must be before t2")
    if picked["needed"][1] < origin:
        raise InputError(f"t1 is before the stream's first row, which is at {clock.spell(origin)}")
    for place, (needed, time) in enumerate(zip(picked["needed"].tolist(), picked["time"].tolist(), strict=True)):
        from_start = np.inf if place % 2 else max(needed - origin, 0)
        if min(from_start, abs(time - needed)) > options["slack"]:
            raise InputError(
                f"no snapshot lies within {clock.spell_duration(options['slack'])} of {_NEEDED[place]}, which is "
                f"{clock.spell(needed)}. The nearest is at {clock.spell(time)}. Choose times and a horizon that meet "
                "the versions' watermarks, or allow more with slack := ..."
            )
        versions.append(None if from_start < abs(time - needed) else int(picked["version"][place]))
    for first, second in ((0, 1), (2, 3), (1, 3)):
        if versions[first] == versions[second]:
            raise InputError(
                f"the snapshot at {clock.spell(picked['time'][second])} is the nearest to both {_NEEDED[first]} and "
                f"{_NEEDED[second]}. Choose them further apart, or store versions more often"
            )
    return versions


def _changes(states: "list[State | None]", options: Options) -> Frame:
    """Of one group, from its state at each end. It has none before its first row."""
    from clusterql.engine.streams.clustream import CluStream
    from clusterql.engine.streams.evolution import CHANGES, Horizon, evolution

    last = states[3]
    if last is None:
        return {}
    algorithm = last.algorithm
    assert isinstance(algorithm, CluStream)
    if algorithm.horizon and options["horizon"] > algorithm.horizon:
        kept = Clock(options["clock"]).spell_duration(algorithm.horizon)
        raise InputError(f"the state forgets after a horizon of {kept}, so it cannot tell of a longer one")
    micro = [state.micro if state else last.micro.empty(last.scaled) for state in states]
    earlier, later = Horizon.between(*micro[:2]), Horizon.between(*micro[2:])
    found = evolution(earlier, later, last.micro, last.scaled, options["k"] or algorithm.k, algorithm.seed)
    if not found:
        return {}
    part = {name: np.array([getattr(change, name) for change in found]) for name in ("weight", "novelty")}
    part |= packing.centres(np.array([change.centre for change in found]), options["centres"], options)
    changes = Texts(np.array([CHANGES.index(change.change) for change in found]), CHANGES)
    return part | {"change": changes, "cluster": np.arange(len(found))}
