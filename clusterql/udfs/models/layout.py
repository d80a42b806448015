"""The columns of a model table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clusterql.errors import InputError
from clusterql.sql.history import HIGHEST_ID, MODEL_STATE, History, holds_terms, refuse_retyped
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import identifier, listed, literal
from clusterql.sql.tokens import Tokens
from clusterql.udfs.binding import Call, Source
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.models import state, terms
from clusterql.udfs.steps import Input, Options

# These three say in their types what a plan must know before it has read a row.
METHOD, COLUMNS, PER = "model_method", "model_columns", "model_per"
KEY = "model_key"  # likewise, in a model of documents whose key was named
# All that prediction needs, exactly and in scaled units. The columns before it show the same in the user's units.
STATE = MODEL_STATE
STATE_STRUCTURE = {
    "settings": "VARCHAR",
    "scaling": [{"name": "VARCHAR", "transform": "VARCHAR", "center": "DOUBLE", "scale": "DOUBLE", "least": "DOUBLE"}],
    "parameters": [{"name": "VARCHAR", "shape": ["INTEGER"], "numbers": ["DOUBLE"]}],
    "trace": ["DOUBLE"],
}


def centroid_structure(inputs: Sequence[Options], *, series: bool) -> Options:
    """A field for each input column, as from_json describes a type."""
    forms = {"number": "DOUBLE", "vector": ["DOUBLE"], "category": "MAP(VARCHAR, DOUBLE)"}
    return {feature["name"]: [forms[feature["form"]]] if series else forms[feature["form"]] for feature in inputs}


def from_json(text: str, structure: Options) -> str:
    return f"from_json({text}, {literal(json.dumps(structure))})"


def is_model(schema: Schema) -> bool:
    return schema.find(STATE) is not None


@dataclass(frozen=True)
class Stored:
    """A model that a call was given. A versioned one stands for the latest version of each group."""

    relation: str
    method: Method
    columns: list[str]
    per: list[Column]
    key: Sequence[str] = ()

    @classmethod
    def of(cls, pipeline: Pipeline, source: Source) -> "Stored":
        schema = source.schema
        if not is_model(schema) and schema.find_all(["term", "weight"]) and (ids := schema.find("cluster", "id")):
            return cls(terms.of_centroids(pipeline, source.relation, ids), METHODS["bisect"], [], [])
        refuse_retyped(schema)
        method, columns = schema.find(METHOD), schema.find(COLUMNS)
        if not (method and columns and columns.listed_names and is_model(schema) and schema.find("cluster")):
            raise InputError(
                f"model needs the columns cluster and model_* that a function such as kmeans_model gives, "
                f"but has: {schema}"
            )
        name = "".join(method.listed_names)
        if name not in METHODS or not METHODS[name].model:
            raise InputError(f"the model is of the method {literal(name)}, which this release does not have")
        per = schema.find(PER)
        groups = schema.require_all(per.listed_names if per else None, "the model's per")
        if METHODS[name].kind.of_terms and not holds_terms(schema):
            raise InputError(f"a model of documents needs the columns size, terms and weights, but has: {schema}")
        relation = source.held(pipeline)
        if schema.find("version") and schema.find(HIGHEST_ID):
            relation = History.of("model", relation, schema, None, None).latest_of_groups(pipeline)
        key = schema.find(KEY)
        return cls(relation, METHODS[name], columns.listed_names, groups, key.listed_names if key else ())

    @property
    def of_documents(self) -> bool:
        return self.method.kind.of_terms

    def require_documents(self) -> "Stored":
        if not self.of_documents:
            raise InputError(f"this is a model of {self.method.name}, which has no terms")
        return self

    def inputs(self, groups: Tokens) -> dict[str, Input]:
        own = terms.STORED if self.of_documents else state.STORED
        return {"model": (groups.encode(self.relation, self.per, GROUP), {"group": GROUP, "cluster": "cluster"} | own)}

    def bind(self, call: Call, source: str = "source") -> None:
        """Have `call` read that argument as the model's own function did."""
        schema, wanted = call.sources[source].schema, [*(column.name for column in self.per), *self.columns]
        if missing := [name for name in wanted if not schema.find(name)]:
            raise InputError(
                f"the model needs {listed(map(identifier, missing))}, which the source lacks. Its columns are: {schema}"
            )
        call.arguments |= {"columns": self.columns, "per": [column.name for column in self.per]}
        if not call["id"] and schema.find_all(self.key):
            call.arguments["key"] = list(self.key)


def predictions(model: Source, method: Method, scope: Scope, reading: Reading) -> Source:
    """The labels that a model gives to the rows of the scope's source."""
    call = scope.call
    if type((other := Stored.of(call.pipeline, model).method).kind) is not type(method.kind):
        raise InputError(f"previous is a model of {other.name}, which takes another kind of input")
    if scope.period:
        raise InputError("with period, previous must hold labels and not a model. Make them with cluster_predict")
    named = "".join(f", {identifier(name)} := {literal(call[name])}" for name in ("id", "time") if call[name])
    rows = f"FROM cluster_predict({literal(model.relation)}, {literal(scope.source.relation)}{named})"
    cluster = Column("cluster", "INTEGER")
    schema = reading.rows[1] if reading.rows else Schema((*scope.per, *reading.key))
    kept = schema.without([schema.find("cluster"), schema.find("version")])
    labels = call.pipeline.step("predicted", f"SELECT {listed(c.sql for c in kept)}, cluster {rows}", materialized=True)
    return replace(model, text="", relation=labels, schema=Schema((*kept, cluster)), origins=[])
