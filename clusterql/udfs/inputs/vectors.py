"""Rows as points in feature space."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Labels
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import Column, Schema
from clusterql.udfs import arguments
from clusterql.udfs.arguments import Argument, one_of
from clusterql.udfs.frames import Frame
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.kind import Items, Kind, Reading, Scope
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding

METRIC = Argument("metric", one_of("euclidean", "cosine"), "'cosine' scales each row to length 1 first.", "euclidean")
SCALE = arguments.SCALE.but(
    help="Whether to standardize each feature. Left out, numeric columns are, unless the method takes a distance."
)


def natural_key(schema: Schema, chosen: list[Column]) -> list[Column]:
    """`id`, or the first `*_id`, or the time, or else the first column if it is not a feature."""
    rest = schema.without(chosen)
    key = rest.find("id") or next((c for c in rest if c.is_named_as_id), rest.find(*features.TIME_NAMES))
    first = [column for column in schema.columns[:1] if column not in chosen and not features.is_reserved(column)]
    return [key] if key else first


def _named_key(scope: Scope) -> list[Column]:
    return [column for column in scope.source.schema.require_all(scope.call["key"], "key") if column not in scope.cuts]


def _free(scope: Scope) -> Schema:
    return scope.free.without(_named_key(scope))


@dataclass(frozen=True)
class Vectors(Kind):
    standardize: bool = True  # false for a method that takes a distance in the user's units

    source = arguments.source("t", "The rows to cluster.")
    arguments = (arguments.COLUMNS, arguments.KEY, SCALE, arguments.TRANSFORM, METRIC)
    returns = "the input's columns"

    def columns(self, scope: Scope) -> tuple[list[Column], list[Column]]:
        """The key and the features."""
        free = _free(scope)
        chosen = features.choose(free, scope.source.schema, scope.call["columns"])
        return _named_key(scope) or natural_key(free, chosen), chosen

    def plan(self, scope: Scope) -> Reading:
        call, pipeline, schema = scope.call, scope.pipeline, scope.source.schema
        (key, chosen), free = self.columns(scope), _free(scope)
        cosine = call["metric"] == "cosine"
        standardize = self.standardize and not cosine and call["distance"] is None
        described = [
            features.describe(
                c, call["transform"], standardize and c.is_number if call["scale"] is None else call["scale"]
            )
            for c in chosen
        ]
        placed = [] if any(column.is_text for column in chosen) else described
        if cosine:  # directions of standardized or transformed rows cannot be compared across versions
            plain = not (call["scale"] or call["transform"])
            placed = [feature | {"transform": features.UNIT} for feature in placed if plain]
        rows = pipeline.numbered(scope.source.relation)
        checks = features.refuse_numbers_as_text(pipeline, rows, schema if call["columns"] else free, call["columns"])
        if scope.tracked and key:
            advice = "Name the columns that identify a row with key := [...]"
            checks += [
                pipeline.refuse_nulls(rows, key, advice),
                pipeline.refuse_repeats(rows, scope.cuts + key, advice),
            ]
        return Reading(
            rows,
            {"row": ROW} | {features.slot(column.name): features.value(column) for column in chosen},
            key,
            {"key": key} if scope.tracked and key else {},
            rows=(rows, schema),
            features=placed,
            checks=checks,
            options={"inputs": described},
        )

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        from clusterql.engine.features import Features, encode_like

        if coding:
            coded = encode_like(coding, features.blocks(frame, options["inputs"]))
        else:
            coded = features.coded(frame, options["inputs"], unit=options.get("metric") == "cosine")
        return Items(
            coded.points,
            frame["row"][coded.rows],
            frame["key"][coded.rows] if "key" in frame else None,
            Features(coded.points, np.arange(len(coded.rows)), coded.coding),
            np.delete(frame["row"], coded.rows) if len(coded.rows) < len(frame["row"]) else frame["row"][:0],
        )

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        from clusterql.engine.change.smoothing import Past, named
        from clusterql.engine.change.smoothing_vectors import smooth_points

        assert items.features and past.features
        before = Past(past.data, past_labels, past.keys)
        points = smooth_points(items.features, items.keys, before, past.features, weight)
        return items if points is None else replace(items, data=points, names=named(items.names, len(points)))
