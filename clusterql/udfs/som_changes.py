"""`som_changes`: two sets of rows, compared on one map."""

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.errors import InputError
from clusterql.sql.schema import Schema
from clusterql.sql.text import identifier, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import features
from clusterql.udfs.method import METHODS
from clusterql.udfs.models import layout, state
from clusterql.udfs.models.state import State
from clusterql.udfs.steps import Options, python_step, step

COLUMNS = {"x": "INTEGER", "y": "INTEGER", "density_ratio": "DOUBLE", "change": "VARCHAR", "cluster": "INTEGER"}
COLUMNS |= dict.fromkeys(("rows_before", "rows_after", "far_before", "far_after"), "BIGINT")
_SETS = ("before", "after")


def plan(call: Call) -> str:
    pipeline = call.pipeline
    model = layout.Stored.of(pipeline, call.sources["model"])
    if model.method.name != "som":
        raise InputError(f"the model is of {model.method.name}, which has no grid. Make one with som_model")
    per = [column.name for column in model.per]
    Schema(tuple(model.per)).refuse_clash(list(COLUMNS))
    groups = Tokens(pipeline, (model.relation, model.per), ranked=True)
    inputs, described, checks = model.inputs(groups), {}, []
    for name in _SETS:
        source = call.sources[name]
        schema = source.schema
        if missing := [identifier(column) for column in (*per, *model.columns) if not schema.find(column)]:
            raise InputError(f"the model needs {listed(missing)}, which {name} lacks. Its columns are: {schema}")
        chosen = features.choose(schema, schema, model.columns)
        described[name] = [features.describe(column, None, False) for column in chosen]
        rows = groups.encode(source.relation, schema.require_all(per, "per"), GROUP)
        values = {f"value {place}": features.value(column) for place, column in enumerate(chosen)}
        inputs[name] = rows, {"group": f"coalesce({GROUP}, -1)"} | values
        if per:
            key = listed(f"CAST({identifier(column)} AS VARCHAR)" for column in per)
            message = f"{name} has rows of the group \0, for which the model has no map. Leave them out, or fit one"
            checks.append(pipeline.refuse(f"FROM {rows} WHERE {GROUP} IS NULL", message, f"[{key}]"))
    for one, other in zip(*described.values(), strict=True):
        if one["form"] != other["form"]:
            raise InputError(f'the column "{one["name"]}" is a {one["form"]} in before, and a {other["form"]} in after')
    options = {"inputs": described["before"], "min_ratio": call["min_ratio"], "alpha": call["alpha"]}
    compared = python_step(pipeline, compare, options, inputs, {GROUP: "BIGINT"} | COLUMNS, checks)
    keys = [column.sql for column in model.per]
    return f"SELECT {listed([*keys, *COLUMNS])} FROM {groups.decode(compared, GROUP, keys)} ORDER BY {GROUP}, y, x"


@step
def compare(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.vectors.som_changes import CHANGES, som_changes

    maps = state.load(METHODS["som"], given["model"], options["inputs"])
    before, after = (dict(frames.split(given[name], "group")) for name in _SETS)
    parts = []
    for group, known in maps.items():
        old, new = (_points(known, rows.get(group, {})) for rows in (before, after))
        found = som_changes(known.model, old, new, options["min_ratio"], options["alpha"])
        places = known.model.places(np.arange(len(known.ids)))
        values = [*places, found.density_ratio, Texts(found.change, CHANGES), known.ids, *found.rows, *found.far_rows]
        parts.append({GROUP: np.full(len(known.ids), group)} | dict(zip(COLUMNS, values, strict=True)))
    return frames.concatenate(parts)


def _points(known: State, rows: Frame) -> Floats:
    """The rows that lack no value, prepared as in the fit."""
    from clusterql.engine.features import encode_like

    if not rows:
        return np.empty((0, len(known.coding.names)))
    inputs = known.settings["inputs"]
    named = {features.slot(feature["name"]): rows[f"value {place}"] for place, feature in enumerate(inputs)}
    return encode_like(known.coding, features.blocks(named, inputs), reorder=False).points
