"""Hands stored labels to the engine's trackers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.change.recognition import REMNANT
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.terms import COMPARED
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.change.transitions import Rules
from clusterql.engine.labels import argsort, dense
from clusterql.errors import InputError
from clusterql.sql.history import HIGHEST_ID, History, holds_terms
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.arguments import Argument, number, whole
from clusterql.udfs.binding import Source
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.inputs import documents, features
from clusterql.udfs.steps import Input, Options

GROUP, KEY = PREFIX + "group", PREFIX + "key"

RULES = (
    Argument(
        "threshold",
        number("a number from 0.5 up to, but not including, 1", lambda value: 0.5 <= value < 1),
        "An old cluster matches a new one that holds more than this share of it.",
        Rules.threshold,
    ),
    Argument(
        "split_threshold",
        number("a number above 0 and at most 0.5", lambda value: 0 < value <= 0.5),
        "The least share of an old cluster that counts as a part of it.",
        Rules.split_threshold,
    ),
    Argument("memory", whole(0, 100_000), "For how many versions a retired cluster may return.", Rules.memory),
)


def rules(options: Options) -> Rules:
    return Rules(**{rule.name: options[rule.name] for rule in RULES if options.get(rule.name) is not None})


@dataclass(frozen=True)
class Past:
    """What a new clustering is matched against."""

    rows: str
    schema: Schema
    per: list[Column]
    item: list[Column]
    marks: dict[str, str]  # the latest version and the highest id, as expressions
    checks: list[str]

    @classmethod
    def of_history(cls, pipeline: Pipeline, history: History, memory: int) -> "Past":
        refuse_odd_labels(history.cluster)
        latest = history.latest(pipeline)
        highest = f"(SELECT max(cluster) FROM {history.relation})"
        if history.stable:
            highest = f"(SELECT max({HIGHEST_ID}) FROM {history.relation} WHERE version = {latest})"
        last = f"(FROM {history.relation} WHERE version = {latest})"
        rows = history.recall(pipeline, latest, memory, REMNANT)
        marks = {"latest": f"coalesce({latest}, 0)", "highest": f"coalesce({highest}, -1)"}
        return cls(rows, history.schema, history.per, history.item, marks, [history.refuse_doubled(pipeline, last)])

    @classmethod
    def of_labels(
        cls, pipeline: Pipeline, argument: str, source: Source, per: Sequence[Column], key: Sequence[Column]
    ) -> "Past":
        """For an argument such as `previous`, where items have the key `key` within `per`."""
        schema, relation = source.schema, source.held(pipeline)
        cluster = schema.find("cluster")
        if cluster is None:
            raise InputError(f'{argument} needs a column "cluster", but has only: {schema}')
        groups = schema.require_all([column.name for column in per], f"per, which {argument} must have too,")
        item = [found for column in key if (found := schema.find(column.name))]
        if argument == "labels" and schema.find("version") and schema.find(HIGHEST_ID):
            stored = History.of(argument, relation, schema, None, None)
            if set(groups) > set(stored.per):  # each group may be a period, and so a version of its own
                relation = f"(SELECT * EXCLUDE version FROM {stored.current(pipeline, groups)})"
                schema = schema.without([schema.find("version")])
        if schema.find("version"):
            named = [column.name for column in item] if len(item) == len(key) else None
            history = History.of(argument, relation, schema, named, [column.name for column in groups])
            if own := [c.name for c in History.of(argument, relation, schema, named, None).per if c not in groups]:
                raise InputError(f"{argument} was clustered per {', '.join(own)}, so give the same per := [...]")
            past = cls.of_history(pipeline, history, Rules.memory if argument == "previous" else 0)
            renamed = history.item
        else:
            refuse_odd_labels(cluster)
            rows = pipeline.step("labels", f"SELECT *, 1 AS version FROM {relation}")
            marks = {"latest": "1", "highest": f"(SELECT coalesce(max(cluster), -1) FROM {relation})"}
            past = cls(rows, schema, groups, item, marks, [])
            renamed = list(schema.without([*groups, cluster]))
        if len(item) < len(key):
            if len(renamed) != len(key):
                wanted = ", ".join(column.name for column in key)
                raise InputError(f"{argument} needs the key ({wanted}) beside cluster, but has only: {schema}")
            item = renamed
        return replace(past, item=item)

    def inputs(self, groups: Tokens, keys: Tokens, described: Sequence[Options]) -> dict[str, Input]:
        """The frames that `trackers` reads."""
        rows = groups.encode(self.rows, self.per, GROUP)
        columns = {"group": GROUP, "version": "version", "cluster": "cluster"} | compared_terms(self.schema)
        placed = f"{rows} WHERE cluster IS NOT NULL"
        if self.item:
            columns["key"] = KEY
            placed = f"{keys.encode(rows, self.item, KEY)} WHERE cluster IS NOT NULL AND {KEY} IS NOT NULL"
        return {
            "past": (placed, columns | features.stored(described, self.schema)),
            "marks": ("(SELECT 1)", self.marks),
        }


def compared_terms(schema: Schema) -> dict[str, str]:
    """What `snapshot` needs of a model of documents."""
    if not holds_terms(schema):
        return {}
    return {"size": "coalesce(size, 1)", "terms": f"terms[:{COMPARED}]", "weights": f"weights[:{COMPARED}]"}


def refuse_odd_labels(cluster: Column) -> None:
    if not cluster.is_integer:
        raise InputError(f'the column "cluster" must hold whole numbers, not {cluster.type}. Try dense_rank() - 1')


def varies(feature: str, frame: Frame) -> bool:
    """Whether it does within any version. One that does not, such as a year, would shift every cluster."""
    values = frame.get(features.slot(feature), np.empty(0))
    if not isinstance(values, np.ndarray):
        return True
    versions = frame.get("version", np.zeros(len(values), np.int8))[: len(values)]
    if ((np.abs(np.diff(values[:100])) > 0) & (np.diff(versions[:100]) == 0)).any():
        return True
    parts = frames.split({"version": versions, "values": values}, "version")
    return any(np.fmin.reduce(part["values"]) < np.fmax.reduce(part["values"]) for _, part in parts)


def snapshot(frame: Frame, described: Sequence[Options]) -> Snapshot:
    """Of the rows of one version and group."""
    if "terms" in frame:
        if len(np.unique(frame["cluster"])) < len(frame["cluster"]):
            raise InputError("a version of a model must have each cluster once. If it has groups, give per := [...]")
        terms = documents.weighted(frame["terms"], frame["weights"])[0]
        return Snapshot.of_terms(frame["cluster"], frame["size"], terms)
    keys, coded = frame.get("key"), None
    if described and all(features.slot(feature["name"]) in frame for feature in described):
        from clusterql.engine.features import encode

        # The keys' order fixes the sums as well as the values' does, and stored rows are often in it already.
        if keys is not None and (keys[1:] < keys[:-1]).any():
            read = ("cluster", "key", "weight", *(features.slot(feature["name"]) for feature in described))
            frame = frames.take({name: frame[name] for name in read if name in frame}, argsort(keys))
        unit = described[0]["transform"] == features.UNIT
        coded = encode(features.blocks(frame, described), reorder=keys is None, unit=unit)
    found = Snapshot.of(frame["cluster"], frame.get("key"), coded if coded and len(coded.rows) else None)
    return replace(found, weights=frame["weight"]) if coded and "weight" in frame else found


def trackers(given: dict[str, Frame], options: Options) -> dict[int, Tracker]:
    """A tracker for any group, which knows the group's past if there is one. The latest version counts as 0."""
    latest, highest = (int(given["marks"][mark][0]) for mark in ("latest", "highest")) if "marks" in given else (0, -1)
    found: dict[int, Tracker] = defaultdict(partial(Tracker, rules(options), highest))
    for group, rows in frames.split(given.get("past", {}), "group"):
        for version, frame in frames.split(rows, "version"):
            found[group].remember(version - latest, snapshot(frame, options["features"]))
        found[group].reach(0)
    return found


NEW_DOCUMENTS = (
    "none of these documents is among the earlier labels, so their topics cannot be matched. Store versions of the "
    "model, as from lda_model, and give that as previous"
)


def shares_no_key(given: dict[str, Frame]) -> bool:
    """Whether there are rows and a past, both with keys, and none in common."""
    now, then = (given.get(name, {}).get("key", ()) for name in ("rows", "past"))
    return bool(len(now) and len(then) and not np.isin(now, then).any())


def headers(labels: Ints, rank: Ints, text: str) -> Texts:
    """`text` on each cluster's row of least `rank`, and NULL on the rest.

    Long bookkeeping stands there: on every row it would outweigh the labels, and one row alone might be deleted.
    """
    distinct, clusters = dense(labels)
    least = np.full(len(distinct), 2**63 - 1)
    np.minimum.at(least, clusters, rank)
    return Texts(np.where(rank == least[clusters], 0, -1), [text])
