"""The first half of the plan that every clustering function shares: from a call to the inputs of a Python step."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.udfs.binding import Call, Source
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
        scope = Scope.of(call, source or method.kind.source.name)
        if call["smooth"] and not scope.period:
            raise InputError("smooth pulls each period toward the one before, so it needs period := '...'")
        reading = method.kind.plan(scope)
        past = None
        if argument := next((name for name in ("labels", "previous") if name in call.sources), None):
            earlier = _as_labels(call.sources[argument], scope, reading)
            past = Past.of_labels(call.pipeline, argument, earlier, scope.per, reading.key)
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


def _as_labels(earlier: Source, scope: Scope, reading: Reading) -> Source:
    """A model stands for the labels that it gives to the rows at hand."""
    return layout.predictions(earlier, scope, reading) if layout.is_model(earlier.schema) else earlier
