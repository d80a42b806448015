"""`clustream_model` and `denstream_model`: the state after a batch, with a row for each micro-cluster."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.change.transitions import Rules
from clusterql.engine.labels import dense, relabel
from clusterql.errors import InputError
from clusterql.sql import history
from clusterql.sql.schema import Column, names
from clusterql.sql.text import PREFIX, identifier, listed, struct
from clusterql.udfs import answers, frames, labelling
from clusterql.udfs.binding import Call, Origin
from clusterql.udfs.frames import Frame
from clusterql.udfs.history import recall
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import PERIOD_TOKEN, refuse_unsteady
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.inputs.stream import Streams, in_order
from clusterql.udfs.job import Job
from clusterql.udfs.steps import Options, step
from clusterql.udfs.streams import packing, table
from clusterql.udfs.streams.clocks import Clock
from clusterql.udfs.streams.packing import Stored
from clusterql.udfs.streams.table import BATCHES, FIELDS, ID, STATE, WATERMARK, Table

if TYPE_CHECKING:
    from clusterql.engine.streams.micro import Algorithm
    from clusterql.engine.streams.state import State

_MICRO = {ID: "BIGINT", "cluster": "INTEGER", "weight": "DOUBLE", "radius": "DOUBLE"}
_COUNTS = {"stream_rows": "BIGINT", "stream_late_rows": "BIGINT"}
RETURNS = listed([*_MICRO, "centre_*", WATERMARK, *_COUNTS, "stream_*", BATCHES])
MOST_ROWS = 20_000_000  # of a result by period


def plan(call: Call, method: str, kind: Streams) -> str:
    earlier, stored, checks = call.sources.get("previous"), None, []
    if earlier and table.is_state(earlier.schema):
        stored = Table.of(call.pipeline, "previous", earlier)
        stored.bind(call, "batch", method)
    elif earlier:  # any table without rows is the state before the first batch
        message = f"previous must be a state that {method}_model made, but has the columns: {earlier.schema}"
        checks.append(call.pipeline.refuse(f"FROM {earlier.relation}", message))
    scope = Scope.of(call, "batch")
    reading = _with_key(kind.timed(scope, stateful=True))
    if sum(feature["form"] == "vector" for feature in reading.options["inputs"]) > 1:
        raise InputError("a state takes one column of vectors at most. Join them with list_concat")
    centres = [feature | {"name": table.centre_name(feature["name"])} for feature in reading.options["inputs"]]
    job = table.job(scope, replace(reading, features=centres), method, stored)
    job.checks.extend(checks)
    call.origin = Origin(names(scope.per), [ID], centres)
    return _select(job, Clock(job.options["clock"]))


def _with_key(reading: Reading) -> Reading:
    """A key tells a row that is fed again from an equal one. Unlike `hash`, MD5 is the same in every DuckDB."""
    key = [column for column in reading.key if column.name != reading.options["time"]]
    if not key:
        return reading
    if len(key) == 1 and key[0].is_integer:
        number = key[0].sql
    else:
        texts = (f"epoch_us({column.sql})" if column.is_moment else column.sql for column in key)
        number = f"md5_number_lower(concat_ws(chr(31), {listed(texts)})) >> 1"
    return replace(reading, columns=reading.columns | {"key": f"CAST(coalesce({number}, 0) AS BIGINT)"})


def _select(job: Job, clock: Clock) -> str:
    scope = job.scope
    shown = _MICRO | table.centre_types(job.reading.features)
    shown |= {WATERMARK: clock.carrier} | _COUNTS
    columns = {name: identifier(name) for name in shown} | {WATERMARK: clock.time(WATERMARK)}
    columns |= table.descriptions(job.options["method"], job.options, scope.per)
    columns[STATE] = f"if({PREFIX}header IS NULL, NULL, {struct({name: PREFIX + name for name in FIELDS})})"
    columns[BATCHES] = f"{PREFIX}batches"
    scope.refuse_clash(list(columns))
    outputs = shown | {PREFIX + name: type for name, type in (FIELDS | {"batches": "BIGINT[]"}).items()}
    outputs |= {GROUP: "BIGINT", PERIOD_TOKEN: "INTEGER"}
    columns = {column.name: column.sql for column in scope.per} | columns
    if scope.period:
        outputs |= {history.FEATURES: "VARCHAR", history.HIGHEST_ID: "INTEGER"}
        columns = labelling.as_history(job, [Column(ID, "BIGINT")], columns)
    rows = job.encoding.decode(job.run(feed, outputs, centres=job.reading.features), {})
    values = listed(f"{value} AS {identifier(name)}" for name, value in columns.items())
    return f"SELECT {values} FROM {rows} ORDER BY {PERIOD_TOKEN}, {GROUP}, {ID}"


@step
def feed(options: Options, given: dict[str, Frame]) -> Frame:
    """Each period's state holds every group so far, whether it had rows in that period or not."""
    known, rows = packing.load(options["method"], given), given["rows"]
    if frames.length(rows):
        refuse_unsteady(rows)
        features.refuse_empty(rows, [] if known else options["inputs"])
    elif options["period"] or not known:
        return {}
    algorithm = packing.algorithm(options, known)
    trackers: dict[int, Tracker] = defaultdict(lambda: Tracker(Rules()))
    parts, states, size = [], [], 0
    for period, batch in list(frames.split(rows, "period")) or [(0, rows)]:
        for group, frame in frames.split(batch, "group"):
            runtime.checkpoint()
            if after := _fed(algorithm, known.get(group), frame, options):
                known[group] = after
        for group, stored in known.items():
            part = _by_period(stored, trackers[group], period, options) if period else _rows(stored, options)
            parts.append(part)
            states.append((group, period, stored.state))
            if period and (size := size + len(stored.labels)) > MOST_ROWS:
                raise InputError(f"the periods' states would have over {MOST_ROWS:,} rows. Use longer periods")
    if not parts:
        return {}
    result = frames.concatenate(parts) | _of_states(states, [frames.length(part) for part in parts])
    return answers.over_groups(result) if options["period"] else result


def _of_states(found: "list[tuple[int, int, State]]", rows: list[int]) -> Frame:
    """The columns that tell of a whole state, for each group, period and state with so many rows."""
    groups, periods, states = zip(*found, strict=True)
    marks = zip(*((state.watermark, state.micro.rows, state.late_rows) for state in states), strict=True)
    named = zip([GROUP, PERIOD_TOKEN, WATERMARK, *_COUNTS], [groups, periods, *marks], strict=True)
    packed = {PREFIX + name: column for name, column in packing.pack(states, rows).items()}
    return {name: np.repeat(values, rows) for name, values in named} | packed


def _fed(algorithm: "Algorithm", stored: Stored | None, frame: Frame, options: Options) -> Stored | None:
    """None if the rows change nothing."""
    from clusterql.engine.streams.state import LateRows, State

    batch, rows = in_order(frame, options)
    if not len(batch):
        return None
    before = stored.state if stored else State.before(algorithm, batch)
    packing.refuse_other_width(before, batch.points)
    try:
        state = before.fed(batch, frame["key"][rows] if "key" in frame else None, options["late"])
    except LateRows as late:
        raise InputError(_too_late(options, *late.args)) from None
    if state is before:
        return None
    return Stored(state, _by_weight(state))


def _too_late(options: Options, count: int, earliest: float, watermark: float) -> str:
    spell = Clock(options["clock"]).spell
    return (
        f"{'a row' if count == 1 else f'{count:,} rows'}{' of one per group' * bool(options['per'])}, from "
        f"{options['time']} = {spell(earliest)}, came late: the state's watermark is {spell(watermark)}, and no batch "
        "that it remembers had just those rows. Give late := 'absorb' to count them as arriving at the watermark, or "
        "late := 'skip' to leave them out, or feed again from a version before that time"
    )


def _by_weight(state: "State") -> Ints:
    """The micro-clusters' clusters, counted from 0 by decreasing weight."""
    labels = state.algorithm.group(state.micro, state.scaled)
    placed = labels >= 0
    weights = np.bincount(dense(labels[placed])[1], state.algorithm.weights(state.micro)[placed])
    return relabel(labels, np.argsort(np.argsort(-weights, kind="stable")))


def _rows(stored: Stored, options: Options) -> Frame:
    state, micro = stored.state, stored.state.micro
    radii = np.sqrt((micro.scatters * micro.factors(state.scaled) ** 2).sum(axis=1) / micro.weights)
    part = {ID: micro.ids, "cluster": stored.labels, "weight": state.algorithm.weights(micro), "radius": radii}
    part |= packing.centres(micro.means, options["centres"], options)
    return frames.take(part, np.argsort(micro.ids))


def _by_period(stored: Stored, tracker: Tracker, period: int, options: Options) -> Frame:
    from clusterql.engine.streams.labelling import carried

    part = _rows(replace(stored, labels=carried(tracker, period, stored.labels, stored.state.micro)), options)
    slots = {features.slot(feature["name"]): part[feature["name"]] for feature in options["centres"]}
    record = features.record(options["centres"], features.coded(slots, options["centres"]).coding)
    headers = recall.headers(part["cluster"], part[ID], record)
    return part | {history.FEATURES: headers, history.HIGHEST_ID: np.full(len(headers), tracker.highest_id)}
