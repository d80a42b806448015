"""`cluster_predict` for rows of features. It labels a batch at a time, so memory does not grow with the table.

An argument is copied for every row, so the model is loaded once, and rows carry a handle to it.
"""

import hashlib
import json
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.errors import InputError
from clusterql.sql.schema import Column, names
from clusterql.sql.text import PREFIX, identifier, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call, Origin
from clusterql.udfs.frames import Frame, Lists
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.vectors import natural_key
from clusterql.udfs.method import METHODS, Method
from clusterql.udfs.models import layout, ranking, state
from clusterql.udfs.models.state import State
from clusterql.udfs.steps import Options, python_step, step

if TYPE_CHECKING:
    from clusterql.engine.coding import Coding
    from clusterql.udfs.models.pooling import Pool

# `integers` holds the method's columns of whole numbers. With `top`, it holds the clusters and then each such column,
# with a value for every rank, and `shares` holds the ranks' values.
ANSWER_TYPE = "STRUCT(error VARCHAR, cluster INTEGER, value DOUBLE, integers INTEGER[], shares DOUBLE[])"
_ANSWER, _HANDLE = PREFIX + "answer", PREFIX + "handle"
_MOST_LOADED = 64  # those used least lately go first, and a running query uses its own all the time


@dataclass(frozen=True)
class _Loaded:
    method: Method
    states: dict[int, State]
    pool: "Pool | None"


_loaded: OrderedDict[int, _Loaded] = OrderedDict()
_loading = threading.Lock()


def plan(call: Call, model: layout.Stored, *, own: bool = False) -> str:
    """`own` says that the model was fitted on these rows, so that it is empty where none can be placed."""
    pipeline, source = call.pipeline, call.sources["source"]
    method = model.method if call["top"] == 1 else ranking.with_rank(model.method)
    chosen = features.choose(source.schema, source.schema, model.columns)
    per = source.schema.require_all(call["per"], "per")
    groups = Tokens(pipeline, (model.relation, model.per), ranked=True)
    options: Options = {"method": method.name, "inputs": [features.describe(column, None, False) for column in chosen]}
    options["own"] = own
    handle = python_step(pipeline, load, options, model.inputs(groups), {_HANDLE: "BIGINT"})
    arguments = [f"(SELECT {_HANDLE} FROM {handle})", f"CAST(coalesce({GROUP}, -1) AS BIGINT)", str(call["top"])]
    answer = f"_clusterql_predict({listed([*arguments, _packed(chosen)])})"
    answered = f"SELECT *, {answer} AS {_ANSWER} FROM {groups.encode(source.relation, per, GROUP)}"
    values = _unpacked(method, call["top"])
    kept = source.schema.without(map(source.schema.find, values))
    call.origin = Origin(names(per), names(natural_key(source.schema.without(per), chosen)), [])
    columns = [*(column.sql for column in kept), *(f"{value} AS {identifier(name)}" for name, value in values.items())]
    passed = pipeline.checked("true", (f"{_ANSWER}.error IS NOT NULL", pipeline.error("\0", f"{_ANSWER}.error")))
    return f"SELECT {listed(columns)} FROM ({answered}) WHERE {passed}"


def _unpacked(method: Method, top: int) -> dict[str, str]:
    """The result's own columns, as expressions over the answer."""
    integers, shares, whole = f"{_ANSWER}.integers", f"{_ANSWER}.shares", list(ranking.integer_columns(method))
    if top == 1:
        value, found = f"{_ANSWER}.value", {"cluster": f"{_ANSWER}.cluster"}
        found |= {name: f"{integers}[{place}]" for place, name in enumerate(whole, 1)}
    else:
        value, ranks = f"unnest(coalesce({shares}, [NULL]))", f"len({shares})"
        found = {ranking.RANK: f"CAST(generate_subscripts({shares}, 1) AS INTEGER)"}
        for place, name in enumerate(["cluster", *whole]):
            found[name] = f"unnest({integers}[{place} * {ranks} + 1 : {place + 1} * {ranks}])"
    others = {name: shares if adds.by_cluster else value for name, adds in method.adds.items()}
    return {name: (others | found)[name] for name in ("cluster", *method.adds)}


def _packed(chosen: list[Column]) -> str:
    """Single numbers go as one list, which reaches NumPy as a matrix in one step."""
    numbers = [features.value(column) for column in chosen if column.is_number]
    return listed([f"[{listed(numbers)}]" if numbers else "0", *(features.value(c) for c in chosen if not c.is_number)])


@step
def load(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.udfs.models.pooling import Pool

    method, stored = METHODS[options["method"]], given["model"]
    states = state.load(method, stored, options["inputs"]) if frames.length(stored) or not options["own"] else {}
    texts = [[stored[name].words, stored[name].codes.tolist()] for name in state.STORED]
    content = [method.name, stored["group"].tolist(), stored["cluster"].tolist(), *texts]
    handle = int.from_bytes(hashlib.sha256(json.dumps(content).encode()).digest()[:7])
    with _loading:
        _loaded[handle] = _Loaded(method, states, Pool.of(method, states))
        _loaded.move_to_end(handle)
        if len(_loaded) > _MOST_LOADED:
            _loaded.popitem(last=False)
    return {_HANDLE: np.array([handle])}


@lru_cache(16)
def _no_answer(count: int) -> dict[str, Any]:
    import pyarrow as pa

    types = {"error": pa.string(), "cluster": pa.int32(), "value": pa.float64()}
    types |= {"integers": pa.list_(pa.int32()), "shares": pa.list_(pa.float64())}
    return {name: pa.nulls(count, type) for name, type in types.items()}


def predict_batch(handles: Any, groups: Any, tops: Any, *columns: Any) -> Any:
    """The UDF. Its arguments are Arrow arrays."""
    import pyarrow as pa

    count, top = len(handles), tops[0].as_py()
    answer = dict(_no_answer(count))
    try:
        with runtime.using(runtime.Runtime(threads=1)):  # DuckDB's own threads share the batches out
            tokens, *values = (frames.from_arrow(column.chunk(0)) for column in (groups, *columns))
            found = _predict(handles[0].as_py(), tokens, top, values)
        answer |= {name: frames.to_arrow(values, answer[name].type) for name, values in found.items()}
    except InputError as error:
        answer["error"] = pa.repeat(str(error), count)
    except MemoryError:
        answer["error"] = pa.repeat("out of memory. Try a lower top, or fewer threads", count)
    return pa.StructArray.from_arrays(list(answer.values()), list(answer))


def _predict(handle: int, groups: Ints, top: int, columns: list[Any]) -> Frame:
    with _loading:
        if handle not in _loaded:
            raise InputError(f"over {_MOST_LOADED} other models were used while this query waited. Run it again")
        _loaded.move_to_end(handle)
        model = _loaded[handle]
    parts, pool = [], model.pool if top == 1 else None
    placed: Ints
    if pool and pool.pays(groups[placed := np.flatnonzero(groups > 0)]):
        points, placed = _points(pool.like, pool.coding(groups[placed]), columns, placed)
        if len(placed):
            clusters, distances = pool.nearest(points, groups[placed])
            parts.append({"row": placed, "cluster": clusters, "value": distances})
    else:
        for group, rows in frames.split({"group": groups, "row": np.arange(len(groups))}, "group"):
            if known := model.states.get(group):
                points, placed = _points(known, known.coding, columns, rows["row"])
                if len(placed):
                    parts.append({"row": placed} | _columns(model.method, known, points, top))
    found = frames.concatenate(parts)
    if len(parts) > 1 or 0 < frames.length(found) < len(groups):
        unplaced = np.delete(np.arange(len(groups)), found["row"])
        rows = {"row": np.append(found["row"], unplaced)}
        found = frames.by_row({name: frames.padded(c, len(unplaced)) for name, c in found.items()} | rows, "row")
    return {name: values for name, values in found.items() if name != "row"}


def _points(known: State, coding: "Coding", columns: list[Any], rows: Ints) -> tuple[Floats, Ints]:
    """Of those of `rows` that can be placed, and which they are."""
    raw = _values(known, columns if len(rows) == len(columns[0]) else [column[rows] for column in columns])
    points = coding.encode(raw)
    if np.isfinite(points).all():
        return points, rows
    from clusterql.engine.features import Block, complete

    complete([Block("values", raw, parts=coding.names)])  # refuses an infinite value, as the fit does
    placed = np.isfinite(points).all(axis=1)
    return points[placed], rows[placed]


def _values(known: State, columns: list[Any]) -> Floats:
    inputs, others = known.settings["inputs"], iter(columns[1:])
    numbers = columns[0].values.reshape(len(columns[0]), -1) if isinstance(columns[0], Lists) else np.empty((0, 0))
    parts = [numbers]
    if len(columns) > 1:
        singles = iter(numbers.T)
        frame = {features.slot(f["name"]): next(singles if f["form"] == "number" else others) for f in inputs}
        parts = [block.values.reshape(len(columns[0]), -1) for block in features.blocks(frame, inputs)]
    raw = np.hstack(parts) if len(parts) > 1 else parts[0]
    if raw.shape[1] != len(known.coding.names):
        if np.isnan(raw).any(axis=1).all():  # vectors that are all NULL have no length to go by
            return np.full((len(raw), len(known.coding.names)), np.nan)
        vectors = listed(identifier(feature["name"]) for feature in inputs if feature["form"] == "vector")
        raise InputError(f"{vectors} gives {raw.shape[1]} values a row, and the model needs {len(known.coding.names)}")
    return raw


def _columns(method: Method, known: State, points: Floats, top: int) -> Frame:
    if top > 1:
        ranked = ranking.nearest_clusters(method, known, points, top)
        integers = [values.reshape(len(points), -1) for values in (known.ids[ranked.labels], *ranked.integers)]
        shares = ranked.distance.reshape(len(points), -1)
        return {"integers": Lists.of_rows(np.hstack(integers)), "shares": Lists.of_rows(shares)}
    best = ranking.predictor(method, known)(known.model, points)
    found = {"cluster": known.ids[best.labels]}
    if integers := [getattr(best, attribute) for attribute in ranking.integer_columns(method).values()]:
        found["integers"] = Lists.of_rows(np.column_stack(integers))
    if hasattr(best, "memberships"):
        return found | {"value": best.probability, "shares": Lists.of_rows(best.memberships)}
    return found | {"value": best.distance}
