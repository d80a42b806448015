"""A fitted model to the rows that store it, and back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.errors import InputError
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame
from clusterql.udfs.method import Method, Shown, engine_function
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding

_READING = ("transform", "scale", "derivative", "metric")  # the arguments that say how input is prepared
MOST_CELLS = 20_000_000  # clusters x dimensions. Each cluster's row repeats the scaling, some 150 bytes of JSON a cell
DAMAGED = "model_state is damaged, or its rows are of several fits. Fit the model again"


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
    mark = feature["name"] + {"number": "", "vector": "[", "category": "="}[feature["form"]]
    return {
        place: name
        for place, name in enumerate(coding.names)
        if (name == mark if feature["form"] == "number" else name.startswith(mark))
    }


def rows(state: State, shows: Sequence[Shown], trace: Floats) -> Iterator[str]:
    """For each cluster, JSON of the columns that show it and of its state."""
    coding, model = state.coding, state.model
    if len(state.ids) * len(coding.names) > MOST_CELLS:
        raise InputError(
            f"a model of {len(state.ids):,} clusters x {len(coding.names):,} dimensions is over the limit of "
            f"{MOST_CELLS:,}. Ask for fewer clusters, or reduce the dimensions with pca"
        )
    columns = zip(coding.names, coding.transforms, coding.center, coding.scale, coding.least.tolist(), strict=True)
    scaling = [dict(zip(("name", "transform", "center", "scale", "least"), column, strict=True)) for column in columns]
    common = {"settings": json.dumps(state.settings), "scaling": scaling, "trace": np.asarray(trace).tolist()}
    places = [list(_own(feature, coding)) for feature in state.settings["inputs"]]
    for cluster in range(len(state.ids)):
        own = {field.name: np.asarray(getattr(model, field.name)[cluster]) for field in fields(model)}
        parameters = [{"name": name, "shape": a.shape, "numbers": a.ravel().tolist()} for name, a in own.items()]
        shown = {name: value for columns in shows for name, value in columns.values(own, coding).items()}
        shown["centroid"] = _centroid(own, state, places)
        yield json.dumps(shown | {"state": common | {"parameters": parameters}})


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
        if part["cluster"].dtype.kind != "i" or len(np.unique(part["cluster"])) < len(part["cluster"]):
            raise InputError("the model must have each cluster once. If it has several periods, keep one")
        in_order = (np.diff(part["cluster"]) > 0).all()
        yield group, part if in_order else frames.take(part, np.argsort(part["cluster"]))


def load(method: Method, stored: Frame, inputs: Sequence[Options]) -> dict[int, State]:
    """The state of each group. `inputs` describes the columns of the rows that it is to be used on."""
    states = {}
    for group, part in by_group(stored):
        try:
            states[group] = _load(method, part)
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


def _load(method: Method, part: Frame) -> State:
    from clusterql.engine.features import Coding

    assert method.model
    records = [json.loads(part["state"].words[code]) for code in part["state"].codes]
    first = records[0]
    if any((record["scaling"], record["settings"]) != (first["scaling"], first["settings"]) for record in records):
        raise ValueError
    given = json.loads(first["settings"])
    scaling = {name: [dimension[name] for dimension in first["scaling"]] for name in first["scaling"][0]}
    center, scale, least = (np.array(scaling[name], np.float64) for name in ("center", "scale", "least"))
    coding = Coding(
        tuple(scaling["name"]), tuple(scaling["transform"]), center, scale, least, given.get("metric") == "cosine"
    )
    parts: dict[str, Any] = {}
    for record in records:
        for parameter in record["parameters"]:
            values = np.array(parameter["numbers"], np.float64).reshape(parameter["shape"])
            if not np.isfinite(values).all():
                raise ValueError
            parts.setdefault(parameter["name"], []).append(values)
    parts = {name: np.stack(each) if len({a.shape for a in each}) == 1 else each for name, each in parts.items()}
    return State(part["cluster"], engine_function(method.model.type)(**parts), given, coding)
