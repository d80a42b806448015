"""Brings the versions of a history to the engine, for the readers that compare clusters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from clusterql.engine import runtime
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import Rules
from clusterql.engine.labels import dense
from clusterql.errors import InputError
from clusterql.sql import history as layout
from clusterql.sql.history import History
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX, literal
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.history import recall
from clusterql.udfs.history.recall import GROUP, KEY
from clusterql.udfs.inputs import features
from clusterql.udfs.steps import Input, Options

MOST_RECALLED = 10_000_000  # versions x memory: some ten minutes
_LABEL = PREFIX + "label"
_CODING = r',"(center|scale)":[-+.\w]+'  # readers find these anew, and without them few records differ


def history_of(call: Call) -> History:
    table = call.sources["history"]
    return History.of(literal(table.text[:80]), table.held(call.pipeline), table.schema, call["key"], call["per"])


@dataclass(frozen=True)
class Versions:
    """What a step needs to call `snapshots`, and the tokens that its answer is in."""

    inputs: dict[str, Input]
    options: Options
    checks: list[str]
    per: list[Column]
    groups: Tokens
    labels: Tokens

    @classmethod
    def of(cls, call: Call, history: History, rows: str, further: dict[str, str] | None = None) -> "Versions":
        """`rows` are those of the history's that are needed, and `further` is what else to read of them."""
        pipeline: Pipeline = call.pipeline
        groups = Tokens(pipeline, (rows, history.per), ranked=True)
        keys = Tokens(pipeline, (rows, history.item))
        labels = Tokens(pipeline, (rows, [history.cluster]))
        grouped = groups.encode(rows, history.per, GROUP)
        coded = labels.encode(keys.encode(grouped, history.item, KEY), [history.cluster], _LABEL)
        named = features.named(call, history.schema)
        columns = {"group": GROUP, "version": "version", "cluster": _LABEL} | ({"key": KEY} if history.item else {})
        columns |= features.stored(named, history.schema) | recall.compared_terms(history.schema) | (further or {})
        inputs = {"rows": (f"{coded} WHERE cluster IS NOT NULL AND version IS NOT NULL AND {KEY} IS NOT NULL", columns)}
        if history.has(layout.FEATURES) and not (named or layout.holds_terms(history.schema)):
            # Which columns a version used is in its rows, so all that may have served are read.
            own = ("cluster", "version", *layout.BOOKKEEPING)
            columns |= {
                features.slot(column.name): features.value(column)
                for column in history.schema.without(map(history.schema.find, own))
                if (column.is_number or column.is_vector)
                and not column.name.lower().startswith("cluster_")
                and not (column in history.key and column.is_integer)
            }
            record = f"regexp_replace(to_json(any_value({layout.FEATURES})), {literal(_CODING)}, '', 'g')"
            records = f"SELECT {GROUP}, version, {record} AS record"
            records = f"({records} FROM {grouped} WHERE {layout.FEATURES} IS NOT NULL GROUP BY ALL)"
            inputs["records"] = (records, {"group": GROUP, "version": "version", "record": "record"})
        options = {rule.name: call[rule.name] for rule in recall.RULES} | {"features": named, "stable": history.stable}
        return cls(inputs, options, [history.refuse_doubled(pipeline, rows)], history.per, groups, labels)

    def with_groups(self, answers: str) -> tuple[str, list[str]]:
        """`answers` with the values that its column GROUP stands for, and the select list of those `per` columns."""
        aliases = [f"{PREFIX}per{index}" for index in range(len(self.per))]
        per = [f"{alias} AS {column.sql}" for alias, column in zip(aliases, self.per, strict=True)]
        return self.groups.decode(answers, GROUP, aliases), per


def snapshots(
    options: Options, given: dict[str, Frame], *, alike: bool = False
) -> Iterator[tuple[int, Iterator[tuple[int, Snapshot]]]]:
    """Each group, with each of its versions in order. If `alike`, on the features that all of them used."""
    records = {}
    if frames.length(stored := given.get("records", {})):
        texts = [stored["record"].words[code] for code in stored["record"].codes]
        records = dict(zip(zip(stored["group"].tolist(), stored["version"].tolist(), strict=True), texts, strict=True))

    @cache
    def varies(name: str) -> bool:
        return recall.varies(name, given["rows"])

    @cache
    def in_table(record: str) -> list[Options]:
        """In the table's order and spelling, which unlike a call's are the same in all versions."""
        recorded = features.recorded(record)
        slots = {features.slot(feature["name"]).lower(): feature for feature in recorded}
        found = [slots[s.lower()] | {"name": features.name_in(s)} for s in given["rows"] if s.lower() in slots]
        return found if len(found) == len(recorded) else recorded

    @cache
    def telling(record: str, among: frozenset[str]) -> list[Options]:
        recorded = options["features"] or in_table(record)
        recorded = [feature for feature in recorded if feature["name"] in among] or recorded
        return [feature for feature in recorded if varies(feature["name"])] or recorded

    common: dict[int, frozenset[str]] = {}
    for (group, _), record in records.items() if alike else ():
        if used := frozenset(feature["name"] for feature in in_table(record)):
            common[group] = common.get(group, used) & used

    def versions(group: int, rows: Frame) -> Iterator[tuple[int, Snapshot]]:
        if (memory := options["memory"]) and memory > Rules.memory:
            count = len(dense(rows["version"])[0])
            if count * min(count, memory) > MOST_RECALLED:
                raise InputError(
                    f"each of {count:,} versions would be matched with up to {memory:,} before it, which would take "
                    "too long. Lower memory, or pass a query that keeps a range of versions"
                )
        for version, frame in frames.split(rows, "version"):
            runtime.checkpoint(f"version {version}")
            yield (
                version,
                recall.snapshot(frame, telling(records.get((group, version), "[]"), common.get(group, frozenset()))),
            )

    for group, rows in frames.split(given["rows"], "group"):
        yield group, versions(group, rows)
