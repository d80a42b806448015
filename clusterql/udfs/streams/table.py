"""The columns of a state's table, and what a call that is given one learns from them."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.sql.history import MICRO_ID, STREAM_STATE, refuse_retyped
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema, name_list, names
from clusterql.sql.text import listed, literal
from clusterql.sql.tokens import Tokens
from clusterql.udfs.binding import Call, Source
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.job import Job
from clusterql.udfs.steps import Input, Options
from clusterql.udfs.streams.clocks import Clock

ID, WATERMARK = MICRO_ID, "watermark"
# These three say in their types what a plan must know before it has read a row.
READING, COLUMNS, PER = "stream_reading", "stream_columns", "stream_per"
# These two stand on each group's first row. The second logs how rows were delivered, so it alone depends on the cuts.
STATE, BATCHES = STREAM_STATE, "version_batches"
FIELDS = {"header": "VARCHAR", "checksum": "BIGINT"}
FIELDS |= dict.fromkeys(("ids", "counts", "merges", "tally", "hashes"), "BIGINT[]")
FIELDS |= dict.fromkeys(("weights", "seen", "means", "scatters", "axes", "columns", "open_rows"), "DOUBLE[]")


def is_state(schema: Schema) -> bool:
    return schema.find(STATE) is not None


def centre_name(feature: str) -> str:
    return f"centre_{feature}"


def centre_types(centres: list[Options]) -> dict[str, str]:
    return {feature["name"]: "DOUBLE[]" if feature["form"] == "vector" else "DOUBLE" for feature in centres}


def reading_of(method: str, options: Options) -> Options:
    """How rows are read, with what a default came to."""
    scaled = {feature["scaled"] for feature in options["inputs"]}
    return {
        "method": method,
        "time": options["time"],
        "scale": str(scaled.pop()).lower() if len(scaled) == 1 else "",
        "transform": options["transform"] or "",
        "metric": options["metric"] or "euclidean",
    }


def descriptions(method: str, options: Options, per: list[Column]) -> dict[str, str]:
    """The columns READING, COLUMNS and PER."""
    lists = {READING: [f"{name}={value}" for name, value in reading_of(method, options).items()]}
    lists |= {COLUMNS: [feature["name"] for feature in options["inputs"]], PER: names(per)}
    return {column: name_list(Column(name, "") for name in found) for column, found in lists.items() if found}


@dataclass(frozen=True)
class Table:
    """A state that a call was given, plain or versioned."""

    argument: str
    relation: str
    schema: Schema
    reading: Options
    columns: list[str]
    per: list[Column]
    clock: Clock

    @classmethod
    def of(cls, pipeline: Pipeline, argument: str, source: Source) -> "Table":
        schema = source.schema
        found = schema.find_all([READING, COLUMNS, WATERMARK, STATE, ID, "cluster"])
        if not found or not (clock := Clock.of(found[2])):
            raise InputError(
                f"{argument} needs all the columns that clustream_model or denstream_model gives, but has: {schema}"
            )
        refuse_retyped(schema)
        reading = dict(name.partition("=")[::2] for name in found[0].listed_names)
        per = schema.require_all(stored.listed_names if (stored := schema.find(PER)) else None, "the state's per")
        return cls(argument, source.held(pipeline), schema, reading, found[1].listed_names, per, clock)

    @property
    def method(self) -> str:
        return self.reading.get("method", "")

    @property
    def fields(self) -> dict[str, str]:
        """The frame that `packing.unpack` reads."""
        batches = BATCHES if self.schema.find(BATCHES) else "CAST(NULL AS BIGINT[])"
        return {name: f"{STATE}.{name}" for name in FIELDS} | {"batches": batches}

    def latest(self, pipeline: Pipeline) -> str:
        if not self.schema.find("version"):
            return self.relation
        rows = f"FROM {self.relation} WHERE version = (SELECT max(version) FROM {self.relation})"
        return pipeline.step("latest", rows, materialized=True)

    def bind(self, call: Call, argument: str, method: str) -> None:
        """Have `call` read its source `argument` as the state's rows were read. What it says itself must agree."""
        if method != self.method:
            raise InputError(f"{self.argument} is a state of {self.method}, so use {self.method}_model")
        stored: Options = {name: self.reading[name] or None for name in ("time", "transform", "metric")}
        stored |= {"scale": {"true": True, "false": False}.get(self.reading["scale"])}
        stored |= {"columns": self.columns, "per": names(self.per) or None}
        for name, value in stored.items():
            if call[name] is not None and _folded(call[name]) != _folded(value):
                raise InputError(differs(name, _spelled(call[name]), _spelled(value)))
        schema = call.sources[argument].schema
        needed = [*names(self.per), *self.columns, *([stored["time"]] if argument != "source" else [])]
        if missing := [name for name in needed if not schema.find(name)]:
            raise InputError(f'the state needs the column "{missing[0]}", which {argument} lacks. It has: {schema}')
        call.arguments |= stored

    def inputs(self, latest: str, groups: Tokens) -> dict[str, Input]:
        rows = groups.encode(latest, self.per, GROUP)
        labels = {"group": GROUP, "id": ID, "cluster": "coalesce(cluster, -1)"}
        return {
            "states": (f"{rows} WHERE {STATE} IS NOT NULL", {"group": GROUP} | self.fields),
            "labels": (rows, labels),
        }


def job(scope: Scope, reading: Reading, method: str, table: Table | None) -> Job:
    """For a step that gets the reading's rows, and the latest states if there is a table of them."""
    latest = table.latest(scope.pipeline) if table else ""
    encoding = Encoding.of(scope, reading, (latest, table.per, None) if table else None)
    inputs = {"rows": encoding.rows} | (table.inputs(latest, encoding.groups) if table else {})
    options = scope.call.arguments | reading.options | {"method": method}
    if table and options.get("clock", table.clock.type) != table.clock.type:
        raise InputError(f'the time "{options["time"]}" is {table.clock.type} in the state, so cast it to that')
    return Job(scope, reading, encoding, inputs, options, encoding.checks)


def differs(name: str, given: str, stored: str) -> str:
    return f"{name} is {given} here, but {stored} in the state. Leave it out, or start a new state without previous"


def _folded(value: object) -> object:
    return sorted(name.lower() for name in value) if isinstance(value, list) else str(value).lower()


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{listed(map(literal, value))}]"
    return literal(value) if isinstance(value, str) else "not set" if value is None else str(value).lower()
