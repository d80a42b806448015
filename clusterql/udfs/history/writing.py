"""`first_version` and `next_version`: the rows to store for a query's result."""

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.labels import relabel
from clusterql.errors import InputError
from clusterql.sql import history as layout
from clusterql.sql.history import History
from clusterql.sql.pipeline import ROW, Pipeline
from clusterql.sql.schema import Column, Schema, name_list, names
from clusterql.sql.text import PREFIX, identifier, listed, literal
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.arguments import Argument, Domain
from clusterql.udfs.binding import Call, Source
from clusterql.udfs.frames import Frame, Lists
from clusterql.udfs.history import recall
from clusterql.udfs.history.recall import GROUP, KEY, Past
from clusterql.udfs.inputs import features
from clusterql.udfs.models.layout import PER, STATE, is_model
from clusterql.udfs.steps import Options, python_step, step

_ID, _RECORD, _FIRST, _HIGHEST, _SHARES = (PREFIX + name for name in ("id", "record", "first", "highest", "shares"))
_PLACED, _UNPLACED = PREFIX + "placed", -(2**62)


AS_OF = Argument(
    "as_of",
    Domain("a date, a timestamp or a whole number", lambda value: type(value) in (int, str) and "\0" not in str(value)),
    "The time that the data stands for: a date, a timestamp, or a whole number such as a year.",
)


def first_version(call: Call) -> str:
    result = _result(call)
    origin = result.origin
    per = result.schema.require_all(call["per"], "per") or result.schema.find_all(origin.per)
    rest = result.schema.without([*per, result.schema.find("cluster")])
    item = result.schema.require_all(call["key"], "key") or rest.find_all(origin.key) or list(rest.columns[:1])
    key = leading = list(dict.fromkeys([*per, *item]))
    if layout.holds_terms(result.schema):  # a model's rows are its clusters
        stored = result.schema.find(PER)
        key = per = per or result.schema.require_all(stored.listed_names if stored else None, "the model's per")
        leading = [*per, result.schema.require("cluster", "")]
    elif key == per or result.schema.find("cluster") in key:
        raise InputError(f"the result needs a key beside cluster and per, but has: {result.schema}")
    rows = _matched(call, call.pipeline.numbered(result.relation), result.schema, key, per, None)
    own = _bookkeeping(call, "1", per, layout.as_of_value(call["as_of"]))
    columns = _values(result.schema)
    layout_ = {column.name: columns[column.name] for column in leading} | {"version": own.pop("version")}
    layout_ |= columns | own
    return f"SELECT {listed(f'{value} AS {identifier(name)}' for name, value in layout_.items())} FROM {rows}"


def next_version(call: Call) -> str:
    pipeline, result, table = call.pipeline, _result(call), call.sources["history"]
    history = History.of(literal(table.text[:80]), table.held(pipeline), table.schema, None, None)
    if not history.stable:
        raise InputError(f"{literal(table.text[:80])} has no {layout.HIGHEST_ID}. Start a history with first_version")
    for argument, stored in (("key", history.item), ("per", history.per)):
        named = [
            c for c in table.schema.require_all(call[argument], argument) if argument == "per" or c not in history.per
        ]
        if named and set(named) != set(stored):
            raise InputError(f"{argument} differs from the table's, which is ({', '.join(names(stored))})")
    schema = table.schema.without(table.schema.find(name) for name in ("version", *layout.BOOKKEEPING))
    rows = pipeline.numbered(_conformed(pipeline, result, schema))
    past = Past.of_history(pipeline, history, call["memory"])
    rows = _matched(call, rows, schema, history.key, history.per, past)
    as_of = layout.as_of_value(call["as_of"], table.schema.find(layout.AS_OF))
    if call["as_of"] is None and not history.has(layout.CREATED_AT):
        raise InputError("each version of a history by period has its period as as_of, so give as_of := ...")
    values = _values(schema) | _bookkeeping(call, f"{past.marks['latest']} + 1", history.per, as_of)
    values = {name.lower(): value for name, value in values.items()}
    columns = listed(f"CAST({values[c.name.lower()]} AS {c.type}) AS {c.sql}" for c in table.schema)
    if call["as_of"] is None:
        return f"SELECT {columns} FROM {rows}"
    fresh = pipeline.step("fresh", f"SELECT {columns} FROM {rows}", materialized=True)
    return f"FROM {fresh} WHERE {_is_new(call, history, schema, fresh, past.marks['latest'], as_of)}"


def _result(call: Call) -> Source:
    result = call.sources["query"]
    layout.refuse_reserved(result.schema)
    layout.refuse_retyped(result.schema)
    if is_model(result.schema) and not layout.holds_terms(result.schema):
        raise InputError("this is a model. Version the labels, and describe a version with ..._model(labels := ...)")
    cluster = result.schema.find("cluster")
    if cluster is None:
        raise InputError(f'the result needs a column "cluster", but has only: {result.schema}')
    recall.refuse_odd_labels(cluster)
    return result


def _conformed(pipeline: Pipeline, result: Source, schema: Schema) -> str:
    """The result in the table's columns and types. A value that the table's type would alter is an error."""
    missing = [column.name for column in schema if not result.schema.find(column.name)]
    extra = [column.name for column in result.schema if not schema.find(column.name)]
    if missing or extra:
        found = [f"{verb} {', '.join(some)}" for verb, some in (("lacks", missing), ("adds", extra)) if some]
        raise InputError(
            f"the result's columns differ from the table's: it {' and '.join(found)}. "
            "Select the table's columns, or change it with ALTER TABLE"
        )
    values = []
    for column in schema:
        given = result.schema.require(column.name, "the table")
        why = f"{column.sql} is {column.type} in the table"
        value = pipeline.exactly(given.sql, given, column.type, why, "Cast it, or change the table")
        values.append(f"{value} AS {column.sql}")
    return pipeline.step("conformed", f"SELECT {listed(values)} FROM {result.relation}")


def _matched(call: Call, rows: str, schema: Schema, key: list[Column], per: list[Column], past: Past | None) -> str:
    """`rows` with their stable ids, and what else `identify` answers."""
    pipeline = call.pipeline
    item = [column for column in key if column not in per]
    described = features.named(call, schema) or call.sources["query"].origin.features
    described = [
        feature | {"name": column.name}
        for feature in (described if features.stored(described, schema) else [])
        if (column := schema.find(feature["name"]))
    ]
    groups = Tokens(pipeline, (rows, per), *([(past.rows, per)] if past else []), ranked=True)
    keys = Tokens(pipeline, (rows, item), *([(past.rows, item)] if past else []))
    columns = {"row": ROW, "group": GROUP, "cluster": f"coalesce(CAST(cluster AS BIGINT), {_UNPLACED})"}
    columns |= ({"key": KEY} if item else {}) | features.stored(described, schema) | recall.compared_terms(schema)
    outputs = {ROW: "BIGINT", _ID: "INTEGER", _RECORD: "VARCHAR", _FIRST: "BOOLEAN", _HIGHEST: "INTEGER"}
    if shares := _memberships(schema):
        columns["shares"], outputs[_SHARES] = shares.sql, "DOUBLE[]"
    inputs = {"rows": (keys.encode(groups.encode(rows, per, GROUP), item, KEY), columns)}
    checks = []
    if item:
        advice = "A version's key must be unique and not NULL; first_version takes it as key := [...] and per := [...]"
        checks += [pipeline.refuse_nulls(rows, item, advice, per), pipeline.refuse_repeats(rows, key, advice)]
    if past:
        inputs |= past.inputs(groups, keys, described)
        checks += past.checks
    options = {rule.name: call[rule.name] for rule in recall.RULES} | {"features": described}
    origin = call.sources["query"].origin
    options |= {"carried": origin.carried, "of_documents": origin.of_documents and not described}
    return pipeline.beside(rows, python_step(pipeline, identify, options, inputs, outputs, checks))


def _values(schema: Schema) -> dict[str, str]:
    """The result's columns, with the stable id wherever they name a cluster."""
    values = {column.name: column.sql for column in schema} | {schema.require("cluster", "").name: _ID}
    if (levels := schema.find("cluster_levels")) and levels.is_vector:
        values[levels.name] = f"list_append({levels.sql}[:-2], {_ID})"
    if shares := _memberships(schema):
        values[shares.name] = _SHARES
    return values


def _memberships(schema: Schema) -> Column | None:
    shares = schema.find("cluster_memberships")
    return shares if shares and shares.type == "DOUBLE[]" else None


def _bookkeeping(call: Call, version: str, per: list[Column], as_of: str) -> dict[str, str]:
    return {
        "version": version,
        layout.CREATED_AT: "now()",
        layout.AS_OF: as_of,
        layout.QUERY: f"if({_RECORD} IS NULL, NULL, {literal(call['query'])})",
        **({layout.PER: name_list(per)} if per else {}),
        layout.FEATURES: layout.features_value(_RECORD),
        layout.HIGHEST_ID: _HIGHEST,
        layout.LOCK: f"if({_FIRST}, {version}, NULL)",
    }


def _is_new(call: Call, history: History, schema: Schema, fresh: str, latest: str, as_of: str) -> str:
    """A condition that is false for a retry of the latest version, and fails if `as_of` would rewrite the past."""
    # Sums of doubles differ in their last digits from run to run, and so does a warm start's cluster_distance.
    compared = [column for column in schema if not column.name.lower().startswith(("cluster_", STATE))]
    values = listed(
        f"TRY_CAST({c.sql} AS {c.type.replace('DOUBLE', 'FLOAT')})" if c.type.startswith("DOUBLE") else c.sql
        for c in compared
    )
    fingerprint = f"SELECT sum(hash(hash({values})))"
    last = f"(SELECT max({layout.AS_OF}) FROM {history.relation} WHERE version >= {latest} - {call['memory']})"
    stored = f"({fingerprint} FROM {history.relation} WHERE version = {latest} AND {layout.AS_OF} = {as_of})"
    other = call.pipeline.error(
        f"another result is already stored as of \0. To replace it, first DELETE FROM the table "
        f"WHERE {layout.AS_OF} = '\0'",
        as_of,
        as_of,
    )
    earlier = call.pipeline.error(
        f"as_of \0 is before the latest, \0. To rebuild from there, first DELETE FROM the table "
        f"WHERE {layout.AS_OF} >= '\0', then store those versions again in order",
        as_of,
        "last",
        as_of,
    )
    return (
        f"(SELECT CASE WHEN last > {as_of} THEN {earlier} WHEN last IS DISTINCT FROM {as_of} THEN true "
        f"WHEN stored = made THEN false ELSE {other} END "
        f"FROM (SELECT {last} AS last, {stored} AS stored, ({fingerprint} FROM {fresh}) AS made))"
    )


@step
def identify(options: Options, given: dict[str, Frame]) -> Frame:
    """Each row's stable id. The first version of a history keeps the ids that it has."""
    recorded = options["features"]
    telling = [f for f in recorded if any(recall.varies(f["name"], given.get(name, {})) for name in ("rows", "past"))]
    options = options | {"features": telling or recorded}
    trackers = recall.trackers(given, options)
    first = "marks" not in given or given["marks"]["latest"][0] == 0
    if options["of_documents"] and recall.shares_no_key(given):
        if not options["carried"]:
            raise InputError(recall.NEW_DOCUMENTS)
        first = True  # their ids are the model's
    parts: list[Frame] = []
    for group, rows in frames.split(given["rows"], "group"):
        labels = rows["cluster"]
        placed = labels != _UNPLACED
        snapshot = recall.snapshot(rows if placed.all() else frames.take(rows, placed), options["features"])
        carried = snapshot if first else trackers[group].carry(snapshot, trusted=options["carried"])
        rank, coding = rows["key" if "key" in rows else "row"], snapshot.places.coding if snapshot.places else None
        part = {ROW: rows["row"], _ID: relabel(snapshot.find(labels), carried.ids), _PLACED: placed}
        part[_RECORD] = recall.headers(np.maximum(labels, -2), rank, features.record(recorded, coding))
        part[_FIRST] = np.zeros(len(rank), np.bool_) if parts else rank == rank.min()
        if "shares" in rows:
            part[_SHARES] = _reordered(rows["shares"], carried.ids[np.argsort(snapshot.ids)])
        parts.append(part)
    if not parts:
        return {}
    result = frames.by_row(frames.concatenate(parts), ROW)
    highest = max(result[_ID].max(), trackers[-1].highest_id, *(t.highest_id for t in trackers.values()))
    ids = np.ma.array(result[_ID], mask=~result.pop(_PLACED))
    return result | {_ID: ids, _HIGHEST: np.full(len(ids), highest)}


def _reordered(shares: Lists, ids: Ints) -> Lists:
    """Memberships are in the order of the clusters' ids, which have become `ids`."""
    if (np.diff(ids) > 0).all():
        return shares
    if not np.isin(shares.lengths, (0, len(ids))).all():
        raise InputError(
            "cluster_memberships lists clusters that the result has no row of, so it cannot follow their new ids. "
            "Leave that column out, or filter the rows after storing them"
        )
    return Lists(shares.values.reshape(-1, len(ids))[:, np.argsort(ids)].ravel(), shares.offsets)
