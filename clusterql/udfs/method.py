"""A clustering method, as declared: its kind of input, its engine, its further columns and its model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from clusterql.engine.arrays import Floats
from clusterql.engine.metrics.criteria import Scores, scores
from clusterql.engine.topics.corpus import Corpus
from clusterql.udfs.arguments import Argument
from clusterql.udfs.effort import refuse_repeated
from clusterql.udfs.inputs.kind import Kind
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding


def engine_function(path: str) -> Callable[..., Any]:
    """'module:name' under clusterql.engine. Engines are imported on first use, since Numba is slow to import."""
    module, name = path.split(":")
    return getattr(import_module(f"clusterql.engine.{module}"), name)


@dataclass(frozen=True)
class Adds:
    """A further column of the result: an attribute of what the engine returns, with a value for each item."""

    attribute: str
    type: str = "DOUBLE"
    by_cluster: bool = False  # a matrix with a column for each label, which is put in the order of the clusters' ids
    nested: bool = False  # finer labellings, each to be numbered by size, and last the labels themselves
    on_request: Argument | None = None  # a flag without which the column is left out


@dataclass(frozen=True)
class Shown:
    """Columns of a model table beside `centroid`."""

    structure: Options  # their types, as from_json describes them
    values: Callable[[dict[str, Floats], "Coding"], Options]  # from one cluster's parameters, in the user's units


@dataclass(frozen=True)
class Modelled:
    """Says that the engine's result has a `model`, a dataclass whose fields have a value for each cluster.

    The engine's module, or else the model's, has `predict(model, data)` and `from_labels(data, labels)`, and if the
    model is a density, `log_likelihood(model, data)` and `free_parameters(model)`.
    """

    name: str  # of the SQL function that returns it
    type: str  # the dataclass, as 'module:name'
    shows: tuple[Shown, ...] = ()


@cache
def _find(name: str, *paths: str) -> tuple[Callable[..., Any], set[str]] | None:
    modules = [import_module(f"clusterql.engine.{path.partition(':')[0]}") for path in paths]
    found = next((getattr(module, name) for module in modules if hasattr(module, name)), None)
    return found and (found, set(signature(found).parameters))


@dataclass(frozen=True)
class Method:
    name: str
    kind: Kind
    engine: str
    arguments: list[str]
    adds: dict[str, Adds]
    model: Modelled | None = None
    batched: Callable[[Options], bool] | None = None

    @property
    def columns(self) -> dict[str, str]:
        return {"cluster": "INTEGER"} | {name: adds.type for name, adds in self.adds.items()} | dict(self.kind.adds)

    def asked(self, options: Options) -> "Method":
        """Without the columns that were not requested."""
        adds = {name: adds for name, adds in self.adds.items() if not adds.on_request or options[adds.on_request.name]}
        return replace(self, adds=adds)

    def settings(self, options: Options) -> Options:
        return {name: options[name] for name in self.arguments if options.get(name) is not None}

    def run(self, data: Any, options: Options, start: Any) -> Any:
        k_max = None if "k_max" in self.arguments else options.get("k_max")
        if options.get("restarts") or k_max:
            refuse_repeated(data, options.get("restarts"), k_max)
        if self.model and "k" in self.arguments and options["k"] is None and options.get("min_gain") is None:
            from clusterql.udfs.choosing import best_k

            options = options | {"k": best_k(self, data, options)}
        return engine_function(self.engine)(data, start=start, **self.settings(options))

    def model_function(self, name: str, options: Options) -> Callable[..., Any] | None:
        """One of those that `Modelled` lists, with the settings that it takes."""
        found = _find(name, self.engine, self.model.type) if self.model else None
        return found and partial(found[0], **{a: v for a, v in self.settings(options).items() if a in found[1]})

    def judge(self, model: Any, data: Any, options: Options) -> Scores:
        if isinstance(data, Corpus):
            from clusterql.engine.topics import choice

            return choice.scores(model, data, self.model_function("log_likelihood", options))
        functions = (self.model_function(name, options) for name in ("predict", "log_likelihood", "free_parameters"))
        return scores(model, data, *functions)


METHODS: dict[str, Method] = {}
