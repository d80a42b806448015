"""The first half of the plan that every clustering function shares: from a call to the inputs of a Python step."""

from dataclasses import dataclass, replace

from clusterql.errors import InputError
from clusterql.sql.history import HIGHEST_ID, STREAM_STATE, History, holds_terms
from clusterql.sql.schema import Schema, names
from clusterql.udfs.binding import Call
from clusterql.udfs.history.recall import Past
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.method import Method
from clusterql.udfs.models import layout
from clusterql.udfs.steps import Input, Options, Step, python_step


@dataclass(frozen=True)
class Job:
    scope: Scope
    reading: Reading
    encoding: Encoding
    inputs: dict[str, Input]
    options: Options
    checks: list[str]

    @classmethod
    def of(cls, call: Call, method: Method, source: str | None = None, model: layout.Stored | None = None) -> "Job":
        """`source` is the argument that holds the data, if not the kind's usual one. `model` is one to apply."""
        source = source or method.kind.source.name
        argument = next((name for name in ("labels", "previous") if name in call.sources), None)
        if argument:
            _inherit(call, argument, call.sources[source].schema)
        scope = Scope.of(call, source)
        if call["smooth"] and not scope.period:
            raise InputError("smooth pulls each period toward the one before, so it needs period := '...'")
        reading = method.kind.plan(scope)
        past = None
        if argument:
            earlier = call.sources[argument]
            if earlier.schema.find(STREAM_STATE):
                raise InputError(f"{argument} is the state of a stream. Make labels from it with cluster_predict")
            key = reading.key
            if argument == "previous" and holds_terms(earlier.schema) and method.kind.of_terms:
                earlier = replace(earlier, text="", relation=earlier.held(call.pipeline), origins=[])
                model, key = layout.Stored.of(call.pipeline, earlier), []
            elif layout.is_model(earlier.schema):  # it stands for the labels that it gives to the rows at hand
                earlier = layout.predictions(earlier, method, scope, reading)
            past = Past.of_labels(call.pipeline, argument, earlier, scope.per, key)
            model = model and replace(model, per=past.per)
        other = (past.rows, past.per, past.item) if past else (model.relation, model.per, None) if model else None
        encoding = Encoding.of(scope, reading, other)
        inputs = {"rows": encoding.rows}
        inputs |= past.inputs(encoding.groups, encoding.keys, reading.features) if past else {}
        inputs |= model.inputs(encoding.groups) if model else {}
        options = call.arguments | reading.options
        options |= {"method": method.name, "features": reading.features, "tracked": scope.tracked}
        return cls(scope, reading, encoding, inputs, options, [*encoding.checks, *(past.checks if past else [])])

    def run(self, step: Step, outputs: dict[str, str], **options: object) -> str:
        return python_step(self.scope.pipeline, step, self.options | options, self.inputs, outputs, self.checks)


def _inherit(call: Call, argument: str, schema: Schema) -> None:
    """Take the key that a history says it has, and to describe it, its groups too."""
    earlier = call.sources[argument]
    if earlier.schema.find(HIGHEST_ID):
        stored = History.of(argument, earlier.relation, earlier.schema, None, None)
        if "key" in call.arguments and not call["key"]:
            call.arguments["key"] = names(schema.find_all(names(stored.item))) or None
        if argument == "labels" and not call["per"]:
            call.arguments["per"] = names(stored.per) or None
