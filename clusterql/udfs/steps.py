"""A step of a plan that runs in Python: whole columns go in as lists, and come back as lists to unnest."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from clusterql.engine import runtime
from clusterql.errors import Cancelled, InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.text import identifier, listed, literal, struct
from clusterql.udfs import cache, frames, packing, watch
from clusterql.udfs.distributed.sessions import workers_for
from clusterql.udfs.frames import Frame

Options: TypeAlias = dict[str, Any]
Step: TypeAlias = Callable[[Options, dict[str, Frame]], Frame]
# A relation, and the expressions over it by the names that Python knows them by.
Input: TypeAlias = tuple[str, dict[str, str]]

# One UDF serves all steps. Its answer has a list of columns for each of these types.
_CARRIERS = {"integers": "BIGINT", "doubles": "DOUBLE", "texts": "VARCHAR", "integer_lists": "BIGINT[]"}
_CARRIERS |= {"double_lists": "DOUBLE[]", "text_lists": "VARCHAR[]"}
ANSWER_TYPE = f"STRUCT(error VARCHAR, {listed(f'{name} {type}[][]' for name, type in _CARRIERS.items())})"
_CARRIER_OF = {type: name for name, type in _CARRIERS.items()}
_CARRIER_OF |= {"INTEGER": "integers", "BOOLEAN": "integers", "INTEGER[]": "integer_lists"}

_STEPS: dict[str, Step] = {}


def step(function: Step) -> Step:
    """Let plans call `function(options, frames)`."""
    _STEPS[_name(function)] = function
    return function


def _name(function: Step) -> str:
    return f"{function.__module__}.{function.__name__}"


def _invoke(function: str, run: Step, options: Options, outputs: Sequence[tuple[str, str]], data: str) -> str:
    request = {"function": function, "step": _name(run), "options": options, "outputs": outputs}
    # A macro's text is fixed before anyone calls it, so a scalar function takes its caller to be the main thread.
    main = literal(str(options.get("scalar") or watch.on_main_thread())) + "::BOOLEAN"
    caller = f"_clusterql_session(), current_setting('threads'), {main}"
    return f"_clusterql_step({literal(json.dumps(request))}, {caller}, {data})"


def _slots(outputs: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    return {carrier: [name for name, type in outputs if _CARRIER_OF[type] == carrier] for carrier in _CARRIERS}


def python_step(
    pipeline: Pipeline,
    run: Step,
    options: Options,
    inputs: dict[str, Input],
    outputs: dict[str, str],
    checks: Sequence[str] = (),
) -> str:
    """Add a step that calls `run` once, after `checks`. Returns a relation of `outputs`, by name and SQL type.

    The inputs that the option "bulky" names are packed on their way.
    """
    inputs = {
        name: packing.packed(*rows) if name in options.get("bulky", ()) else rows for name, rows in inputs.items()
    }
    lists = [
        f"(SELECT {struct({name: f'list({value})' for name, value in columns.items()})} AS {frame} FROM {relation})"
        for frame, (relation, columns) in inputs.items()
    ]
    data = struct({frame: frame for frame in inputs})
    if checks:
        lists.append(f"(SELECT {pipeline.after(checks)} AS checked)")
        data = struct({frame: frame for frame in inputs} | {"checked": "checked"})
    call = _invoke(pipeline.function, run, options, list(outputs.items()), data)
    answer = pipeline.step("answer", f"SELECT {call} AS answer FROM {listed(lists)}", materialized=True)
    columns = {
        name: f"unnest(answer.{carrier}[{position}])"
        for carrier, held in _slots(list(outputs.items())).items()
        for position, name in enumerate(held, 1)
    }
    typed = listed(f"CAST({columns[name]} AS {type}) AS {identifier(name)}" for name, type in outputs.items())
    passed = "CASE WHEN answer.error IS NULL THEN true ELSE error(answer.error) END"
    return pipeline.step(run.__name__, f"SELECT {typed} FROM {answer} WHERE {passed}")


def python_scalar(function: str, run: Step, columns: dict[str, str], type: str, options: Options | None = None) -> str:
    """An expression that calls `run` on batches of rows. It gets them as the frame "rows", and answers in "value"."""
    call = _invoke(function, run, (options or {}) | {"scalar": True}, [("value", type)], struct(columns))
    value = f"CASE WHEN answer.error IS NULL THEN answer.{_CARRIER_OF[type]}[1][1] ELSE error(answer.error) END"
    return f"CAST(list_transform([{call}], lambda answer: {value})[1] AS {type})"


def run_step(requests: Any, sessions: Any, threads: Any, on_main_thread: Any, data: Any) -> Any:
    """The UDF. Its arguments are Arrow arrays, and all but `data` are constant."""
    request = json.loads(requests[0].as_py())
    data = data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
    function, scalar = request["function"], request["options"].get("scalar", False)
    try:
        with (
            watch.Watcher(function, sessions[0].as_py(), on_main_thread[0].as_py()) as watcher,
            workers_for(watcher.session) as workers,
            runtime.using(runtime.Runtime(threads[0].as_py(), watcher, workers)),
        ):
            given = {"rows": _columns(data)} if scalar else _frames(data)
            result = cache.active.answer(_STEPS[request["step"]], request, given)
    except InputError as error:
        return _answer({}, [], len(data), f"{function}: {error}")
    except MemoryError:
        return _answer({}, [], len(data), f"{function}: out of memory. Try fewer rows or columns, or a smaller k")
    except (Cancelled, KeyboardInterrupt):
        return _answer({}, [], len(data), f"{function}: interrupted")
    return _answer(result, request["outputs"], len(data), None)


def _columns(rows: Any) -> Frame:
    return {field.name: frames.from_arrow(column) for field, column in zip(rows.type, rows.flatten(), strict=True)}


def _frames(data: Any) -> dict[str, Frame]:
    given = {
        field.name: {name: lists.values for name, lists in _columns(frame).items()}
        for field, frame in zip(data.type, data.flatten(), strict=True)
        if field.name != "checked"
    }
    return {
        name: packing.unpack(rows[packing.FIELD]) if packing.FIELD in rows else rows for name, rows in given.items()
    }


def _answer(result: Frame, outputs: Sequence[tuple[str, str]], rows: int, error: str | None) -> Any:
    """Deal the result out to `rows` answers: all of it to one, or for a scalar function one value to each."""
    import numpy as np
    import pyarrow as pa

    types = [pa.int64(), pa.float64(), pa.large_string()]
    types += [pa.large_list(type) for type in types]
    fields = {"error": pa.repeat(error, rows) if error else pa.nulls(rows, pa.string())}
    for (carrier, names), type in zip(_slots(outputs).items(), types, strict=True):
        columns = [frames.to_arrow(result[name], type) for name in names if frames.length(result)]
        flat = pa.concat_arrays(columns or [pa.nulls(0, type)])
        bounds = np.arange(rows * len(columns) + 1) * (frames.length(result) // rows)
        lists = pa.LargeListArray.from_arrays(frames.to_arrow(bounds, pa.int64()), flat)
        answers = frames.to_arrow(np.arange(rows + 1) * len(columns), pa.int64())
        fields[carrier] = pa.LargeListArray.from_arrays(answers, lists)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
