"""`cluster_changes` and `cluster_lineage`: a row for each link between an old and a new cluster."""

from collections.abc import Iterator

import numpy as np

from clusterql.engine.change import survivors
from clusterql.engine.change.recognition import REMNANT
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.tracker import Comparison, Tracker
from clusterql.engine.change.transitions import SURVIVED, marked
from clusterql.engine.labels import relabel
from clusterql.sql import diff
from clusterql.sql.history import History
from clusterql.sql.schema import Schema
from clusterql.sql.text import PREFIX, identifier, listed
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history import recall
from clusterql.udfs.history.reading import Versions, history_of, snapshots
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.steps import Options, python_step, step

CHANGES = ("survived", "split", "merged", "disappeared", "emerged", "returned")  # the first four are the engine's
_EMERGED, _RETURNED = 4, 5
COLUMNS = {
    "change": "VARCHAR",
    "old_cluster": "BIGINT",
    "new_cluster": "BIGINT",
    "overlap": "DOUBLE",
    "shared_members": "BIGINT",
    "old_size": "BIGINT",
    "new_size": "BIGINT",
    "size_change": "VARCHAR",
    "spread_change": "VARCHAR",
    "centre_change": "VARCHAR",
    "spread_ratio": "DOUBLE",
    "centre_shift": "DOUBLE",
    "moved_most": "VARCHAR",
}
_OLD, _NEW, _ORDER = (PREFIX + name for name in ("old", "new", "order"))


def cluster_changes(call: Call) -> str:
    pipeline, history = call.pipeline, history_of(call)
    pair = diff.chosen_pair(pipeline, history, call["a"], call["b"])
    before, after = f"(SELECT before FROM {pair})", f"(SELECT version FROM {pair})"
    recalled = history.recall(pipeline, before, call["memory"], REMNANT)
    # Where b is not after a, its rows may be among those recalled, or would upset their order. So it goes last.
    later = f"SELECT * REPLACE ({before} + 1 AS version) FROM {history.relation} WHERE version = {after}"
    rows = pipeline.step("compared", f"FROM {recalled} UNION ALL {later} AND {before} IS NOT NULL")
    pairs = f"(SELECT before, before + 1 AS version FROM {pair} WHERE before IS NOT NULL)"
    links, columns = _links(call, history, rows, pairs)
    return f"SELECT {columns} FROM {links} ORDER BY {_ORDER}"


def cluster_lineage(call: Call) -> str:
    history = history_of(call)
    calendar = diff.calendar(call.pipeline, history)
    links, columns = _links(call, history, history.relation, f"{calendar} WHERE before IS NOT NULL")
    return f"SELECT {columns}, version, as_of FROM {links} JOIN {calendar} USING (version) ORDER BY version, {_ORDER}"


def _links(call: Call, history: History, rows: str, pairs: str) -> tuple[str, str]:
    Schema(tuple(history.per)).refuse_clash([*COLUMNS, "as_of"])
    versions = Versions.of(call, history, rows)
    inputs = versions.inputs | {"pairs": (pairs, {"before": "before", "version": "version"})}
    outputs = {_OLD: "BIGINT", _NEW: "BIGINT", GROUP: "BIGINT", _ORDER: "BIGINT", "version": "BIGINT"}
    outputs |= {name: type for name, type in COLUMNS.items() if not name.endswith("_cluster")}
    options = versions.options | {"distant": call["a"] is not None and call["b"] != call["a"] + 1}
    links = python_step(call.pipeline, link_versions, options, inputs, outputs, versions.checks)
    links = versions.labels.decode(versions.labels.decode(links, _OLD, ["old_cluster"]), _NEW, ["new_cluster"])
    links, per = versions.with_groups(links)
    return links, listed([*per, *map(identifier, COLUMNS)])


@step
def link_versions(options: Options, given: dict[str, Frame]) -> Frame:
    before = dict(zip(given["pairs"]["version"].tolist(), given["pairs"]["before"].tolist(), strict=True))
    after = {earlier: version for version, earlier in before.items()}
    rules, found = recall.rules(options), _Found()
    for group, versions in snapshots(options, given):
        tracker = Tracker(rules)
        for version, snapshot in _with_gaps(versions, after):
            if version in before:
                tracker.reach(before[version])
                comparison = tracker.compare(snapshot, stable=options["stable"], distant=options["distant"])
                found.add(group, version, comparison)
            tracker.remember(version, snapshot)
    return found.frame()


def _with_gaps(versions: Iterator[tuple[int, Snapshot]], after: dict[int, int]) -> Iterator[tuple[int, Snapshot]]:
    """A group's versions, and an empty one wherever the group has just left the history."""
    expected = None
    for version, snapshot in versions:
        if expected is not None and expected < version:
            yield expected, Snapshot.empty()
        yield version, snapshot
        expected = after.get(version)
    if expected is not None:
        yield expected, Snapshot.empty()


class _Found:
    """The rows of all comparisons. They may be many and tiny, so what can wait is done for all at once."""

    def __init__(self) -> None:
        self._marks: list[tuple[int, int, int]] = []  # group, version, number of rows
        self._columns: list[list[np.ndarray]] = []  # -1 stands for NULL
        self._rows = 0
        self._placed: list[np.ndarray] = []  # the rows of survivors that have a place
        self._measures: list[np.ndarray] = []
        self._names: list[tuple[str, ...]] = []

    def add(self, group: int, version: int, comparison: Comparison) -> None:
        old, new, table, returns = comparison.old, comparison.new, comparison.table, comparison.returns
        change, xs, ys, shared = comparison.links
        if comparison.places and len(survived := (change == SURVIVED).nonzero()[0]):
            self._placed.append(self._rows + survived)
            self._measures.append(survivors.measured(*comparison.places, xs[survived], ys[survived]))
            self._names.append(comparison.places[0].coding.names)
        parts = [(change, old.ids[xs], old.sizes[xs], ys, table.share_of(xs, shared), table.members(shared))]
        if count := len(returns.new):
            parts.append((np.full(count, _RETURNED), *returns[:3], returns.share, returns.shared))
        if len(emerged := (~marked(len(new), np.concatenate((ys, returns.new)))[:-1]).nonzero()[0]):
            none = np.full(len(emerged), -1)
            parts.append((np.full(len(emerged), _EMERGED), none, none, emerged, none, none))
        self._columns += [[*part, relabel(part[3], new.ids), relabel(part[3], new.sizes)] for part in parts]
        self._marks.append((group, version, count := len(xs) + count + len(emerged)))
        self._rows += count

    def frame(self) -> Frame:
        if not self._rows:
            return {}
        groups, versions, counts = np.array(self._marks).T
        change, old_id, old_size, y, *amounts, new_id, new_size = map(np.concatenate, zip(*self._columns, strict=True))
        overlap, shared = np.where(y < 0, -1.0, amounts)
        numbers = {_OLD: old_id, _NEW: new_id, "overlap": overlap, "shared_members": shared}
        numbers |= {"old_size": old_size, "new_size": new_size}
        frame: Frame = {name: np.ma.masked_less(column, 0) for name, column in numbers.items()}
        grown = np.where(change == SURVIVED, survivors.size_change(old_size, new_size, shared) + 1, -1)
        frame |= {"change": Texts(change, CHANGES), "size_change": Texts(grown, ("shrank", "steady", "grew"))}
        order = np.empty(self._rows, np.int64)
        order[np.lexsort((y, old_id, old_id < 0, np.arange(len(counts)).repeat(counts)))] = np.arange(self._rows)
        return (
            frame | self._movement() | {GROUP: groups.repeat(counts), "version": versions.repeat(counts), _ORDER: order}
        )

    def _movement(self) -> Frame:
        spread, centre, most = np.full((3, self._rows), -1)
        ratio, shift = np.full((2, self._rows), np.nan)
        words: list[str] = []
        starts = {}  # versions may differ in their features
        for names in dict.fromkeys(self._names):
            starts[names] = len(words)
            words += names
        if self._placed:
            rows, moved = np.concatenate(self._placed), survivors.movement(np.concatenate(self._measures))
            spread[rows], centre[rows] = moved.spread_change + 1, moved.shifted
            # Rounded, since the last digits depend on which rows were read beside these.
            ratio[rows], shift[rows] = moved.spread_ratio.round(6), moved.shift.round(6)
            offsets = np.repeat([starts[names] for names in self._names], [len(part) for part in self._placed])
            most[rows] = np.where((shift[rows] == 0) | (moved.moved_most < 0), -1, moved.moved_most + offsets)
        return {
            "spread_change": Texts(spread, ("tightened", "steady", "loosened")),
            "centre_change": Texts(centre, ("steady", "shifted")),
            "spread_ratio": ratio,
            "centre_shift": shift,
            "moved_most": Texts(most, words),
        }
