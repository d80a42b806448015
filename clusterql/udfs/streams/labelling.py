"""Labels by a stored state: `cluster_predict`, and `clustream` or `denstream` with a state as `previous`."""

from collections.abc import Callable

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.change.transitions import Rules
from clusterql.errors import InputError
from clusterql.sql.history import HIGHEST_ID
from clusterql.sql.pipeline import ROW
from clusterql.udfs import frames, labelling
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.inputs.stream import Streams, in_order, transformed
from clusterql.udfs.method import METHODS
from clusterql.udfs.steps import Options, step
from clusterql.udfs.streams import packing, table
from clusterql.udfs.streams.packing import Stored
from clusterql.udfs.streams.table import Table


def cluster_predict(call: Call) -> str:
    """For a model that `table.is_state`."""
    if call["top"] > 1:
        raise InputError("a stream's state gives each row one cluster, so top must be 1")
    stored = Table.of(call.pipeline, "model", call.sources["model"])
    if stored.method not in packing.ALGORITHMS:
        raise InputError(f"the state is of the method '{stored.method}', which this release does not have")
    stored.bind(call, "source", stored.method)
    scope = Scope.of(call, "source")
    job = table.job(scope, Streams(stored.method == "clustream").untimed(scope), stored.method, stored)
    return labelling.plan(job, METHODS[stored.method], predict)


def or_from_state(plan: Callable[[Call], str], method: str, kind: Streams) -> Callable[[Call], str]:
    """A clustering function's plan, for a `previous` that may be a state as well as labels."""

    def either(call: Call) -> str:
        if "previous" not in call.sources or not table.is_state(call.sources["previous"].schema):
            return plan(call)
        if call["period"] or call["smooth"]:
            raise InputError("a state goes on as one stream, so it goes with neither period nor smooth")
        stored = Table.of(call.pipeline, "previous", call.sources["previous"])
        stored.bind(call, "stream", method)
        scope = Scope.of(call, "stream")
        job = table.job(scope, kind.timed(scope, stateful=True), method, stored)
        highest = HIGHEST_ID if stored.schema.find(HIGHEST_ID) else "cluster"
        job.inputs["marks"] = f"(SELECT coalesce(max({highest}), -1) AS id FROM {stored.relation})", {"highest": "id"}
        return labelling.plan(job, METHODS[method], go_on)

    return either


def _predicted(stored: Stored, points: np.ndarray) -> Ints:
    state = stored.state
    packing.refuse_other_width(state, points)
    return state.algorithm.anchors(state.micro, stored.labels, state.scaled).assign(
        state.micro.placed(points, state.scaled)
    )


def _answer(count: int, parts: list[tuple[Ints, Ints]]) -> Frame:
    """From pairs of row numbers and their clusters. The other rows have NULL."""
    cluster = np.ma.masked_all(count, np.int64)
    for rows, ids in parts:
        cluster[rows] = ids
    return {ROW: np.arange(count), "cluster": cluster}


@step
def predict(options: Options, given: dict[str, Frame]) -> Frame:
    known, parts = packing.load(options["method"], given), []
    if not known:
        raise InputError("the model has no rows")
    for group, frame in frames.split(given["rows"], "group"):
        points, rows, _ = transformed(frame, options)
        if group in known and len(rows):
            parts.append((frame["row"][rows], _predicted(known[group], points)))
    return _answer(frames.length(given["rows"]), parts)


@step
def go_on(options: Options, given: dict[str, Frame]) -> Frame:
    """Rows up to the watermark are labelled by the state as it is. Later ones are fed, and the state is not kept."""
    from clusterql.engine.streams.labelling import follow
    from clusterql.engine.streams.micro import Micro

    known, parts = packing.load(options["method"], given), []
    algorithm = packing.algorithm(options, known)
    for group, frame in frames.split(given["rows"], "group"):
        stream, rows = in_order(frame, options)
        if not len(rows):
            continue
        rows, tracker = frame["row"][rows], Tracker(Rules(), int(given["marks"]["highest"][0]))
        micro, origin, old = Micro.empty(stream.scaled), stream.times[0], 0
        if stored := known.get(group):
            packing.refuse_other_width(stored.state, stream.points)
            micro, origin = stored.state.micro, stored.state.origin
            old = int(np.searchsorted(stream.times, stored.state.watermark, "right"))
            parts.append((rows[:old], _predicted(stored, stream.points[:old])))
            tracker.remember(0, Snapshot.of(stored.labels, micro.ids))
        if old < len(rows):
            parts.append((rows[old:], follow(algorithm, micro, stream[old:], origin, tracker)))
    return _answer(frames.length(given["rows"]), parts)
