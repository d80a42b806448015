"""`hmm_sample`. It reads the columns that a model shows, so a table that someone wrote or edited serves as well."""

import json
import re
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.errors import InputError
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import PREFIX, listed, struct
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Lists
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.models import layout
from clusterql.udfs.steps import Options, python_step, step

MAX_VALUES = 100_000_000  # steps x columns x groups: 0.8 GB

_NEEDED, _SPREADS = ("cluster", "centroid", "transitions"), ("variance", "covariance")
_T, _STATE, _VALUE = (PREFIX + name for name in ("t", "state", "value"))
_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^\s"(]+)) (\w+(?:\(\d+,\d+\))?(?:\[\d*\])?)(?:, |\)$)')


def plan(call: Call) -> str:
    pipeline, source = call.pipeline, call.sources["model"]
    schema = source.schema
    if not (schema.find_all(_NEEDED) and schema.find(*_SPREADS)):
        raise InputError(
            "model needs the columns cluster, centroid, transitions, and variance or covariance, as hmm_model gives "
            f"them, but has: {schema}"
        )
    stored = layout.Stored.of(pipeline, source) if layout.is_model(schema) else None
    model = stored.relation if stored else source.held(pipeline)
    per = schema.require_all(call["per"], "per") or (stored.per if stored else [])
    centroid = schema.require("centroid", "model")
    values = _value_columns(centroid)
    Schema((*per, *values)).refuse_clash(["t", "cluster"])
    Schema(tuple(per)).refuse_clash(names(values))
    fields = {name: column.sql for name in (*_NEEDED, *_SPREADS, "initial") if (column := schema.find(name))}
    fields["centroid"] = centroid.sql if centroid.type.startswith("STRUCT(") else struct({"value": centroid.sql})
    fields |= {name: f"{layout.STATE}.{name}" for name in ("settings", "scaling") if stored}
    fields |= {"group": f"[{listed(f'CAST({column.sql} AS VARCHAR)' for column in per)}]"}
    groups = Tokens(pipeline, (model, per), ranked=True)
    given = {"group": GROUP, "state": f"CAST(to_json({struct(fields)}) AS VARCHAR)"}
    outputs = {f"{_VALUE}{place}": "DOUBLE[]" if c.is_vector else "DOUBLE" for place, c in enumerate(values)}
    options = call.arguments | {"values": names(values)}
    inputs = {"model": (groups.encode(model, per, GROUP), given)}
    rows = python_step(pipeline, draw, options, inputs, {GROUP: "BIGINT", _T: "BIGINT", _STATE: "INTEGER"} | outputs)
    rows = groups.decode(rows, GROUP, [column.sql for column in per])
    drawn = [f"{output} AS {column.sql}" for output, column in zip(outputs, values, strict=True)]
    columns = [*(column.sql for column in per), f"{_T} AS t", *drawn, f"{_STATE} AS cluster"]
    return f"SELECT {listed(columns)} FROM {rows}" + (f" ORDER BY {GROUP}, {_T}" if per else "")


def _value_columns(centroid: Column) -> list[Column]:
    """A struct's fields, or else `value`."""
    columns = [Column("value", centroid.type)]
    if (fields := centroid.type.removeprefix("STRUCT(")) != centroid.type and not _FIELD.sub("", fields):
        columns = [Column(bare or quoted.replace('""', '"'), type) for quoted, bare, type in _FIELD.findall(fields)]
    if not all(column.is_number or column.is_vector for column in columns):
        raise InputError(f"centroid must be a number, a list or a struct such as {{x: 0, y: 5}}, not {centroid.type}")
    return columns


@step
def draw(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.series.hmm_sample import hmm_sample

    if not frames.length(given["model"]):
        raise InputError("the model has no rows")
    parts, groups, n = [], list(frames.split(given["model"], "group")), options["n"]
    for group, rows in groups:
        states = _in_order([json.loads(rows["state"].words[code]) for code in rows["state"].codes])
        first = states[0]
        model = _model(states, options["values"])
        if (size := n * model.means.shape[1] * len(groups)) > MAX_VALUES:
            raise InputError(f"that would be {size:,} values, over the limit of {MAX_VALUES:,}. Lower n")
        # Each group has draws of its own, which do not depend on what other groups there are.
        values, labels = hmm_sample(model, n, [options["seed"], crc32(json.dumps(first["group"]).encode())])
        values = _in_units(values, first) if first.get("scaling") else values
        ids = np.array([state["cluster"] for state in states])
        part: Frame = {GROUP: np.full(n, group), _T: np.arange(n), _STATE: ids[labels]}
        for place, name in enumerate(options["values"]):
            own, values = np.split(values, [np.size(first["centroid"][name])], axis=1)
            part[f"{_VALUE}{place}"] = Lists.of_rows(own) if np.ndim(first["centroid"][name]) else own[:, 0]
        parts.append(part)
    return frames.concatenate(parts)


def _in_order(states: list[Options]) -> list[Options]:
    ids = [state["cluster"] for state in states]
    if not all(type(id) is int and 0 <= id < 2**31 for id in ids) or len(set(ids)) < len(ids):
        raise InputError(
            "the model must have each cluster once, as a whole number from 0. "
            "If it has several groups, name them with per := '...'; if several periods, keep one"
        )
    return sorted(states, key=lambda state: state["cluster"])


def _numbers(state: Options, name: str, value: Any, shape: tuple[int, ...], wanted: str) -> Floats:
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.shape != shape or not numbers.size or not np.isfinite(numbers).all():
        given = json.dumps(value).replace("null", "NULL")
        raise InputError(f"{name} of cluster {state['cluster']} must be {wanted}, not {given[:80]}")
    return numbers


def _model(states: Sequence[Options], columns: Sequence[str]) -> Any:
    """In the user's units, after any logarithm."""
    from clusterql.engine.series.hmm_passes import Model

    count = len(states)
    shapes = {name: np.shape((states[0]["centroid"] or {}).get(name, 0)) for name in columns}
    initial, transitions, means, covariances = [], [], [], []
    for state in states:
        centroid, wanted = state["centroid"] or {}, "finite numbers, as many as the other states have"
        means.append(np.hstack([_numbers(state, "centroid", centroid.get(c), shapes[c], wanted) for c in columns]))
        initial.append(_numbers(state, "initial", state.get("initial", 1 / count), (), "a probability"))
        wanted = f"a list of {count} probabilities, one for each cluster in order"
        transitions.append(_numbers(state, "transitions", state["transitions"], (count,), wanted))
        covariances.append(_covariance(state, len(means[0])))
    centres = np.array(means)
    if states[0].get("scaling"):
        coding = _coding(states[0], centres.shape[1])
        centres = coding.encode(centres)
        # A fit gives a constant column the variance 1, so that it favours no state.
        varies = [dimension["least"] < dimension["center"] for dimension in states[0]["scaling"]]
        covariances = [covariance * np.outer(varies, varies) for covariance in covariances]
    return Model(np.array(initial), np.array(transitions), centres, np.array(covariances))


def _covariance(state: Options, channels: int) -> Floats:
    if (covariance := state.get("covariance")) is not None:
        return _numbers(state, "covariance", covariance, (channels, channels), f"{channels} lists of as many numbers")
    variance = state.get("variance")
    shape = (channels,) if isinstance(variance, list) else ()
    return np.eye(channels) * _numbers(state, "variance", variance, shape, f"a number, or a list of {channels}")


def _coding(state: Options, channels: int) -> Any:
    """A fitted model's logarithms alone, without its scaling."""
    from clusterql.engine.features import Coding

    if len(scaling := state["scaling"]) != channels:
        raise InputError(
            "centroid has other columns than the fit had. Leave out model_state to sample from it as it is"
        )
    labels, transforms, least = zip(*((d["name"], d["transform"], d["least"]) for d in scaling), strict=True)
    return Coding(labels, transforms, np.zeros(channels), np.ones(channels), np.array(least))


def _in_units(values: Floats, state: Options) -> Floats:
    """Undo a fitted model's transform. Changes add up from 0, and returns compound from 1."""
    transform = json.loads(state["settings"]).get("transform")
    with np.errstate(over="ignore"):
        values = _coding(state, values.shape[1]).decode(values)
        if transform in ("diff", "log_return"):
            values[:1] = 0
            values = values.cumsum(axis=0)
        values = np.exp(values) if transform == "log_return" else values
    if not np.isfinite(values).all() or (transform == "log_return" and not values.all()):
        raise InputError(f"under '{transform}' the values leave the range of a DOUBLE. Lower n")
    return values
