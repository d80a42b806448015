"""Declares a clustering function and, if it has a model, the function that returns that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from clusterql.sql.text import listed
from clusterql.udfs import answers, labelling
from clusterql.udfs.arguments import PER, PERIOD, PREVIOUS, SMOOTH, Argument
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.distributed import parquet_plan
from clusterql.udfs.inputs.kind import Kind
from clusterql.udfs.job import Job
from clusterql.udfs.method import METHODS, Adds, Method, Modelled
from clusterql.udfs.models import making, sampling
from clusterql.udfs.steps import Options

Plan = Callable[[Call], str]


def clustering(
    name: str,
    *,
    kind: Kind,
    engine: str,
    family: str,
    description: str,
    example: str,
    arguments: Sequence[Argument] = (),
    adds: Mapping[str, Adds] | None = None,
    model: Modelled | None = None,
    batched: Callable[[Options], bool] | None = None,
    around: Callable[[Plan], Plan] = lambda plan: plan,
) -> None:
    """Declare `name`, which runs the function `engine` ('module:function' under clusterql.engine).

    That function gets the kind's data, then by name `start` and those of `arguments` that are not NULL and not the
    kind's own. It returns an object with `labels` and the attributes that `adds` names. `around` wraps the plan.
    `batched` says with which arguments the engine can take the kind's `load_batch`.
    """
    others = (*kind.arguments, *kind.optional, *(column.on_request for column in (adds or {}).values()))
    own = [argument.name for argument in arguments if argument not in others]
    method = METHODS[name] = Method(name, kind, engine, own, dict(adds or {}), model, batched)
    shared = [argument for argument in kind.arguments if argument not in arguments]
    function = TableFunction(
        name=name,
        family=family,
        description=description,
        arguments=[kind.source, *arguments, *shared, PER, PREVIOUS, PERIOD, SMOOTH, *sampling.arguments(method)],
        returns=listed([kind.returns, *method.columns]),
        example=example,
        plan=around(lambda call: _plan(call, method)),
    )
    declare(function)
    if model:
        declare(replace(making.function(function, method, model), plan=lambda call: parquet_plan.model(call, method)))


def _plan(call: Call, method: Method) -> str:
    if call["sample"]:
        return sampling.label_all(call, method, *making.plan(call, method))
    ordinary = labelling.plan(Job.of(call, method), method.asked(call.arguments), answers.fit)
    return parquet_plan.labels(call, method, ordinary)
