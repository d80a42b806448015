"""A fitted model to the rows that store it, and back."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.errors import InputError
from clusterql.sql.history import MODEL_STATE
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame
from clusterql.udfs.method import Method, Shown, engine_function
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.coding import Coding

_READING = ("transform", "scale", "derivative", "metric")  # the arguments that say how input is prepared
MOST_CELLS = 20_000_000  # clusters x dimensions. Each cluster's row repeats the scaling, some 150 bytes of JSON a cell
DAMAGED = "model_state is damaged, or its rows are of several fits. Fit the model again"
# The frame that `load` takes. What a group's rows have in common is one text, and so is parsed once.
STORED = {
    name: f"CAST(to_json(struct_update({MODEL_STATE}, trace := NULL, {others})) AS VARCHAR)"
    for name, others in {"common": "parameters := NULL", "own": "settings := NULL, scaling := NULL"}.items()
}


@dataclass(frozen=True)
class Fitted:
    """The model of one group. Its clusters are in the order of their ids."""

    ids: Ints
    model: Any
    settings: Options  # the fit's arguments


@dataclass(frozen=True)
class State(Fitted):
    """A model of features, which its settings have as `inputs`."""

    coding: "Coding"


def select(model: Any, clusters: Ints) -> Any:
    """The model with these of its clusters, in this order."""
    parts: dict[str, Any] = {field.name: getattr(model, field.name) for field in fields(model)}
    parts = {
        name: part[clusters] if hasattr(part, "shape") else [part[c] for c in clusters] for name, part in parts.items()
    }
    if "transitions" in parts:
        parts["transitions"] = parts["transitions"][:, clusters]
    return type(model)(**parts)


def settings(method: Method, options: Options, coding: "Coding") -> Options:
    inputs = [
        feature | {"categories": [name.removeprefix(f"{feature['name']}=") for name in _own(feature, coding).values()]}
        if feature["form"] == "category"
        else feature
        for feature in options["inputs"]
    ]
    return method.settings(options) | {name: options[name] for name in _READING if name in options} | {"inputs": inputs}


def _own(feature: Options, coding: "Coding") -> dict[int, str]:
    """The dimensions that an input column became."""
    if feature["form"] == "number":
        return {coding.names.index(feature["name"]): feature["name"]}
    mark = feature["name"] + ("[" if feature["form"] == "vector" else "=")
    return {place: name for place, name in enumerate(coding.names) if name.startswith(mark)}


def rows(state: State, shows: Sequence[Shown], trace: Floats) -> Iterator[str]:
    """For each cluster, JSON of the columns that show it and of its state."""
    coding, model = state.coding, state.model
    if len(state.ids) * len(coding.names) > MOST_CELLS:
        raise InputError(
            f"a model of {len(state.ids):,} clusters x {len(coding.names):,} dimensions is over the limit of "
            f"{MOST_CELLS:,}. Ask for fewer clusters, or reduce the dimensions with pca"
        )
    numbers = (values.tolist() for values in (coding.center, coding.scale, coding.least))
    scaling = [
        {"name": name, "transform": transform, "center": center, "scale": scale, "least": least}
        for name, transform, center, scale, least in zip(coding.names, coding.transforms, *numbers, strict=True)
    ]
    # Written once, since that is most of the work, and left open for each cluster's parameters.
    common = json.dumps(
        {"settings": json.dumps(state.settings), "scaling": scaling, "trace": np.asarray(trace).tolist()}
    )[:-1]
    places = [list(_own(feature, coding)) for feature in state.settings["inputs"]]
    for cluster in range(len(state.ids)):
        own = {field.name: np.asarray(getattr(model, field.name)[cluster]) for field in fields(model)}
        parameters = [{"name": name, "shape": a.shape, "numbers": a.ravel().tolist()} for name, a in own.items()]
        shown = {name: value for columns in shows for name, value in columns.values(own, coding).items()}
        shown["centroid"] = _centroid(own, state, places)
        yield f'{json.dumps(shown)[:-1]}, "state": {common}, "parameters": {json.dumps(parameters)}}}}}'


def _centroid(own: dict[str, Floats], state: State, places: Sequence[list[int]]) -> Options:
    centre = own["centroids" if "centroids" in own else "means"]
    # A barycentre of normalized series, or of their slopes, has no units to go back to.
    unitless = centre.ndim == 2 and (state.settings["scale"] or state.settings["derivative"])
    values = centre if unitless else state.coding.decode(np.atleast_2d(centre)).reshape(centre.shape)
    centroid = {}
    for feature, dimensions in zip(state.settings["inputs"], places, strict=True):
        part = values[..., dimensions[0] if feature["form"] == "number" else dimensions].tolist()
        centroid[feature["name"]] = (
            dict(zip(feature["categories"], part, strict=True)) if "categories" in feature else part
        )
    return centroid


def by_group(stored: Frame) -> Iterator[tuple[int, Frame]]:
    """A model's rows, in the order of their clusters."""
    if not frames.length(stored):
        raise InputError("the model has no rows")
    for group, part in frames.split(stored, "group"):
        ids = part["cluster"].tolist()
        if part["cluster"].dtype.kind != "i" or len(set(ids)) < len(ids):
            raise InputError("the model must have each cluster once. If it has several periods, keep one")
        yield group, part if ids == sorted(ids) else frames.take(part, np.argsort(part["cluster"]))


def load(method: Method, stored: Frame, inputs: Sequence[Options]) -> dict[int, State]:
    """The state of each group. `inputs` describes the columns of the rows that it is to be used on."""
    assert method.model
    states, model = {}, engine_function(method.model.type)
    for group, part in by_group(stored):
        try:
            states[group] = _load(model, part)
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise InputError(DAMAGED) from error
        if len(inputs) != len(states[group].settings["inputs"]):
            raise InputError(DAMAGED)
        for now, then in zip(inputs, states[group].settings["inputs"], strict=True):
            if now["form"] != then["form"]:
                raise InputError(
                    f'the column "{now["name"]}" was a {then["form"]} in the fit, and is a {now["form"]} here'
                )
    return states


_parsed = lru_cache(64)(json.loads)  # the groups of a model mostly have the same settings


def _load(model: Callable[..., Any], part: Frame) -> State:
    from clusterql.engine.coding import Coding

    codes = set(part["common"].codes.tolist())
    if len(codes) > 1 or -1 in codes:
        raise ValueError
    common = json.loads(part["common"].words[codes.pop()])
    given = _parsed(common["settings"])
    dimensions = map(itemgetter("name", "transform", "center", "scale", "least"), common["scaling"])
    names, transforms, *numbers = zip(*dimensions, strict=True)
    center, scale, least = np.array(numbers, np.float64)
    parts: dict[str, Any] = {}
    for code in part["own"].codes.tolist():
        for parameter in json.loads(part["own"].words[code])["parameters"]:
            values = np.array(parameter["numbers"], np.float64).reshape(parameter["shape"])
            if not np.isfinite(values).all():
                raise ValueError
            parts.setdefault(parameter["name"], []).append(values)
    if any(len(each) != len(part["own"]) for each in parts.values()):
        raise ValueError
    parts = {name: np.array(each) if len({a.shape for a in each}) == 1 else each for name, each in parts.items()}
    coding = Coding(names, transforms, center, scale, least, given.get("metric") == "cosine")
    return State(part["cluster"], model(**parts), given, coding)
