"""Rows that a clustering may have labelled, read the way that clustering read them."""

from collections.abc import Iterator
from dataclasses import replace

from clusterql.engine import runtime
from clusterql.errors import InputError
from clusterql.sql import history as layout
from clusterql.sql.history import History
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import identifier, listed
from clusterql.udfs import frames
from clusterql.udfs.binding import Call, Origin, Source
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items, Reading, Scope
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.steps import Options

VECTORS = Vectors()
# With no default, a metric that was left out differs from one that was given.
ARGUMENTS = [argument.but(default=None) if argument.name == "metric" else argument for argument in VECTORS.arguments]


def cluster_column(schema: Schema) -> Column:
    cluster = schema.find("cluster")
    if cluster is None:
        raise InputError(f'labelled needs a column "cluster", but has only: {schema}. Rename the labels with AS')
    return cluster


def _history(source: Source) -> History | None:
    """A column `version` alone may be the user's own."""
    schema = source.schema
    if schema.find("version") and schema.find("cluster") and schema.find(*layout.BOOKKEEPING):
        return History.of("the source", source.relation, schema, None, None)
    return None


def scope_of(call: Call, source: Source, *, latest: bool) -> Scope:
    """`per` and `key`, if left out, are the clustering's. With `latest`, a history stands for its last version."""
    history = _history(source)
    origin = Origin(names(history.per), names(history.item), []) if history else source.origin
    known = {name: names(source.schema.find_all(getattr(origin, name))) for name in ("per", "key")}
    arguments = call.arguments | {name: call[name] or columns or None for name, columns in known.items()}
    per = source.schema.require_all(arguments["per"], "per")
    if history and latest:
        history = replace(history, relation=source.held(call.pipeline))
        source = replace(source, relation=history.current(call.pipeline, per))
    return Scope(replace(call, arguments=arguments), source, per, [])


def read(scope: Scope) -> Reading:
    """The reading for `groups`."""
    call, schema = scope.call, scope.source.schema
    used = scope.source.origin.features
    used = used if features.stored(used, schema) else []
    columns, usual, extra = call["columns"] or [feature["name"] for feature in used], None, {}
    if not used and _history(scope.source) and schema.find(layout.FEATURES):
        # Which columns a version used is in its rows, so all that may have served are read.
        extra = {"version": "version", "record": f"CAST(to_json({layout.FEATURES}) AS VARCHAR)"}
        if not columns:
            rest = schema.without(map(schema.find, ("cluster", "version", *layout.BOOKKEEPING)))
            columns = [column.name for column in rest if column.is_number or column.is_vector]
            free = scope.free.without(schema.require_all(call["key"], "key"))
            usual = _usual(free, schema)
    reading = VECTORS.plan(replace(scope, call=replace(call, arguments=call.arguments | {"columns": columns or None})))
    options = call.arguments | reading.options | {"used": used, "usual": usual}
    return replace(reading, columns=reading.columns | extra, options=options)


def _usual(free: Schema, schema: Schema) -> list[str]:
    try:
        return names(features.choose(free, schema, None))
    except InputError:  # it matters only if the version turns out to name no features
        return []


def groups(frame: Frame, options: Options) -> Iterator[Items]:
    for _, rows in frames.split(frame, "group"):
        runtime.checkpoint()
        settled = _settled(options, options["used"] or _recorded(rows))
        if "group" not in frame:
            features.refuse_empty(rows, settled["inputs"])
        yield VECTORS.load(rows, settled)


def _recorded(rows: Frame) -> list[Options]:
    if "record" not in rows:
        return []
    code = rows["record"].codes[rows["version"] == rows["version"].max()].max(initial=-1)
    return features.recorded(rows["record"].words[code]) if code >= 0 else []


def _settled(options: Options, used: list[Options]) -> Options:
    """The options to load with: where the call leaves a setting out, that of the features `used`."""
    inputs: list[Options] = options["inputs"]
    if options["usual"] is not None:
        readable = {feature["name"].lower(): feature for feature in inputs}
        used = used if all(feature["name"].lower() in readable for feature in used) else []
        inputs = [readable[name.lower()] for name in [feature["name"] for feature in used] or options["usual"]]
        if not inputs:
            raise InputError("this version does not say which features it used. Name them with columns := [...]")
    if not used or options["metric"] == "cosine":
        return options | {"inputs": inputs}
    cosine = used[0]["transform"] == features.UNIT
    known = {feature["name"].lower(): feature | ({"transform": None} if cosine else {}) for feature in used}
    # A further numeric column is treated as the used ones were.
    logged = any(feature["transform"] for feature in known.values())
    alike = {"transform": "log" if logged else None, "scaled": any(feature["scaled"] for feature in used)}
    left_out = [field for field, name in (("transform", "transform"), ("scaled", "scale")) if options[name] is None]
    settled = []
    for feature in inputs:
        model = known.get(feature["name"].lower(), alike if feature["form"] == "number" else feature)
        settled.append(feature | {field: model[field] for field in left_out})
    return options | {"inputs": settled, "metric": options["metric"] or ("cosine" if cosine else None)}


def extended(call: Call, reading: Reading, answers: str, added: dict[str, str]) -> str:
    """The last SELECT: the source's rows and the columns `added`, which replace any of their names."""
    (source,) = call.sources.values()
    replaced = [column for name in added if (column := source.schema.find(name))]
    if source.origins:
        call.origin = source.origin
    columns = [column.sql for column in source.schema.without(replaced)]
    columns += [f"{value} AS {identifier(name)}" for name, value in added.items()]
    return f"SELECT {listed(columns)} FROM {call.pipeline.beside(reading.relation, answers)}"
