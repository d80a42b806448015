"""`cluster_changes` and `cluster_lineage`: a row for each link between an old and a new cluster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Bools, Ints
from clusterql.engine.change import survivors
from clusterql.engine.change.recognition import REMNANT
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.tracker import Comparison, Tracker
from clusterql.engine.labels import relabel
from clusterql.sql import diff
from clusterql.sql.history import History
from clusterql.sql.schema import Schema
from clusterql.sql.text import PREFIX, identifier, listed
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history import recall
from clusterql.udfs.history.reading import Versions, history_of, snapshots
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.steps import Options, python_step, step

CHANGES = ("survived", "split", "merged", "disappeared", "emerged", "returned")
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
    parts = []
    for group, versions in snapshots(options, given):
        tracker = Tracker(recall.rules(options))
        for version, snapshot in _with_gaps(versions, after):
            if version in before:
                tracker.reach(before[version])
                part = _rows(tracker.compare(snapshot, stable=options["stable"], distant=options["distant"]))
                count = frames.length(part)
                parts.append(part | {GROUP: np.full(count, group), "version": np.full(count, version)})
            tracker.remember(version, snapshot)
    result = frames.concatenate(parts)
    return result | {_ORDER: np.arange(frames.length(result))}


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


class _Row(NamedTuple):
    """-1 stands for NULL."""

    change: int
    old_id: int = -1
    old_size: int = -1
    new: int = -1  # the two clusters' positions in their snapshots
    old: int = -1
    overlap: float = -1
    shared_members: float = -1


def _link_rows(comparison: Comparison) -> list[_Row]:
    old, table = comparison.old, comparison.table
    ids, sizes, common = old.ids.tolist(), old.sizes.tolist(), table.old_common.tolist()
    rows = [
        _Row(
            CHANGES.index(change), ids[x], sizes[x], y, x, shared and shared / common[x], shared * (not table.by_place)
        )
        for change, x, y, shared in comparison.links
    ]
    rows += [
        _Row(CHANGES.index("returned"), match.id, match.size, y, -1, match.share, match.shared)
        for y, match in comparison.returns.items()
    ]
    unexplained = set(range(len(comparison.new))) - {row.new for row in rows}
    rows += [_Row(CHANGES.index("emerged"), new=y) for y in unexplained]
    return sorted(rows, key=lambda row: (row.old_id < 0, row.old_id, row.new))


def _rows(comparison: Comparison) -> Frame:
    rows = _link_rows(comparison)
    change, old_id, old_size, y, x = np.array([row[:5] for row in rows], np.int64).reshape(-1, 5).T
    overlap, shared = np.where(y < 0, -1, np.array([row[5:] for row in rows], np.float64).reshape(-1, 2).T)
    new_id, new_size = relabel(y, comparison.new.ids), relabel(y, comparison.new.sizes)
    numbers = {_OLD: old_id, _NEW: new_id, "overlap": overlap, "shared_members": shared}
    numbers |= {"old_size": old_size, "new_size": new_size}
    frame: Frame = {name: np.ma.masked_less(column, 0) for name, column in numbers.items()}
    survived = change == CHANGES.index("survived")
    grown = np.where(survived, survivors.size_change(old_size, new_size, shared) + 1, -1)
    frame |= {"change": Texts(change, CHANGES), "size_change": Texts(grown, ("shrank", "steady", "grew"))}
    return frame | _movement(comparison, x, y, survived)


def _movement(comparison: Comparison, x: Ints, y: Ints, survived: Bools) -> Frame:
    spread, centre, most = np.full((3, len(x)), -1)
    ratio, shift = np.full((2, len(x)), np.nan)
    names: tuple[str, ...] = ()
    if comparison.places and survived.any():
        moved = survivors.movement(*comparison.places, x[survived], y[survived])
        spread[survived], centre[survived] = moved.spread_change + 1, moved.shifted
        # Rounded, since the last digits depend on which rows were read beside these.
        ratio[survived], shift[survived] = moved.spread_ratio.round(6), moved.shift.round(6)
        most[survived] = np.where(shift[survived] == 0, -1, moved.moved_most)
        names = comparison.places[0].coding.names
    return {
        "spread_change": Texts(spread, ("tightened", "steady", "loosened")),
        "centre_change": Texts(centre, ("steady", "shifted")),
        "spread_ratio": ratio,
        "centre_shift": shift,
        "moved_most": Texts(most, names),
    }
