"""Which columns are features, and their way into the engine.

A feature is described by a dict of its `name`, `form` (number, vector or category), `transform` and whether it is
`scaled`. Its values stand in the frame under `slot(name)`.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.engine.labels import dense
from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import listed, literal
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Block, Coding, Features

TIME_NAMES = ("t", "time", "ts")
MOST_CATEGORIES = 1_000
MOST_ONE_HOT = 500_000_000  # rows x categories, over all text columns: 4 GB
UNIT = "unit"  # as the transform of all the features, it says that rows are scaled to length 1

_BLANK = r"(?i)\s*(|-+|\?|#?n/?a|nan|null|none|missing|unknown)\s*"
_DIGITS = r"(\d+([.,'\x{2019}\p{Zs}]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
_NUMERAL = rf"\s*[-+(\x{{2212}}]?\p{{Sc}}?\s?-?{_DIGITS}\p{{Zs}}?[%)\p{{Sc}}-]?\s*"


def is_reserved(column: Column) -> bool:
    """Whether its name says that a column identifies or labels a row, and does not describe it."""
    name = column.name.lower()
    exact = name in ("id", "label", "cluster", "version", *TIME_NAMES)
    return exact or column.is_named_as_id or name.startswith(("cluster_", "version_"))


def choose(schema: Schema, whole: Schema, named: list[str] | None) -> list[Column]:
    """The columns `named`, of the `whole` source; or else of `schema` its one vector column, or its numeric ones."""
    if named:
        chosen = [Column(c.name, "DOUBLE") if c.type == '"NULL"' else c for c in whole.require_all(named, "columns")]
        if odd := [c for c in chosen if not (c.is_number or c.is_vector or c.is_text)]:
            raise InputError(
                f'the column "{odd[0].name}" is {odd[0].type}. Features are numbers, lists of them or text'
            )
        return chosen
    vectors = [column for column in schema if column.is_vector and not is_reserved(column)]
    if len(vectors) > 1:
        raise InputError(f"both {vectors[0].sql} and {vectors[1].sql} hold vectors. Choose with columns := [...]")
    chosen = vectors or [column for column in schema if column.is_number and not is_reserved(column)]
    if not chosen:
        raise InputError(
            f"found no numeric column to cluster on among: {whole.with_types}. Cast numbers that were read as text, "
            "or name the features with columns := [...]"
        )
    return chosen


def refuse_numbers_as_text(pipeline: Pipeline, relation: str, schema: Schema, named: list[str] | None) -> list[str]:
    """Checks that no column of numbers is passed over, or taken for categories, because it arrived as text."""
    if named:
        suspects = [column for name in named if (column := schema.find(name)) and column.type == "VARCHAR"]
        advice = "Cast it to a number, or put a letter before each value if they are codes"
    else:
        suspects = [column for column in schema if column.type == "VARCHAR" and not is_reserved(column)]
        advice = "Cast it to a number, or list the features with columns := [...]"
    if not suspects:
        return []
    # One check for all: DuckDB nests a subquery for each, and stops at a depth of 1,000.
    texts = listed(column.sql for column in suspects)
    cells = f"SELECT unnest([{texts}]) AS text, unnest(range({len(suspects)})) AS place FROM {relation}"
    reads = f"regexp_full_match(text, {literal(_NUMERAL)})"
    filled = f"NOT regexp_full_match(text, {literal(_BLANK)})"
    rows = f"FROM ({cells}) GROUP BY place HAVING count_if({reads}) > 0.9 * count_if({filled}) ORDER BY place"
    name = f"[{listed(literal(column.sql) for column in suspects)}][place + 1]"
    example = "coalesce(min(text) FILTER (TRY_CAST(text AS DOUBLE) IS NULL), min(text))"
    message = "the column \0 holds numbers as text, such as '\0' (a decimal comma, a unit or a marker for missing"
    return [pipeline.refuse(rows, f"{message} values will do that). {advice}", name, example)]


def describe(column: Column, transform: str | None, scaled: bool) -> Options:
    form = "number" if column.is_number else "vector" if column.is_vector else "category"
    if form == "category":
        transform, scaled = None, False
    return {"name": column.name, "form": form, "transform": transform, "scaled": scaled}


def named(call: Call, schema: Schema) -> list[Options]:
    """The features that a history function's `columns` and `transform` name."""
    columns = schema.require_all(call["columns"], "columns")
    if odd := [column for column in columns if not (column.is_number or column.is_vector)]:
        raise InputError(f"columns names {odd[0].sql}, which holds {odd[0].type} and not numbers")
    return [describe(column, call["transform"], column.is_number) for column in columns]


def slot(name: str) -> str:
    return f"feature {name}"


def name_in(slot: str) -> str:
    return slot.removeprefix("feature ")


def value(column: Column) -> str:
    """The expression that reads a feature column."""
    if column.is_vector:
        return column.sql if column.type.startswith(("FLOAT[", "DOUBLE[")) else f"CAST({column.sql} AS DOUBLE[])"
    return f"CAST({column.sql} AS {'DOUBLE' if column.is_number else 'VARCHAR'})"


def stored(features: Sequence[Options], schema: Schema) -> dict[str, str]:
    """The frame of these features in another table, or nothing if it lacks any of them."""
    columns = {slot(feature["name"]): schema.find(feature["name"]) for feature in features}
    found = {
        name: value(column) for name, column in columns.items() if column and (column.is_number or column.is_vector)
    }
    return found if len(found) == len(columns) else {}


def blocks(frame: Frame, features: Sequence[Options]) -> "list[Block]":
    from clusterql.engine.features import Block

    made, cells = [], 0
    for feature in features:
        name, values, transform = feature["name"], frame[slot(feature["name"])], feature["transform"]
        parts: list[str] = []
        if isinstance(values, Texts):
            categories = feature.get("categories") or _categories(name, values)
            if (cells := cells + len(values) * len(categories)) > MOST_ONE_HOT:
                raise InputError(
                    f'with the {len(categories):,} categories of "{name}", rows x categories is over '
                    f"{MOST_ONE_HOT:,}. Group the rare ones, or fit on fewer rows with sample := 100000"
                )
            values, parts = one_hot(values, categories), [f"{name}={category}" for category in categories]
        elif isinstance(values, Lists):
            values = matrix(name, values)
        made.append(Block(name, values, None if transform == UNIT else transform, feature["scaled"], parts))
    return made


def coded(frame: Frame, features: Sequence[Options], *, unit: bool = False) -> "Features":
    from clusterql.engine.features import encode

    return encode(blocks(frame, features), keys=frame.get("key"), unit=unit or features[0]["transform"] == UNIT)


def matrix(name: str, vectors: Lists) -> Floats:
    """A row of NaN stands for a NULL or empty vector."""
    lengths = vectors.lengths
    width = int(lengths.max(initial=1))
    values = vectors.values if vectors.values.dtype.kind == "f" else vectors.values.astype(np.float64)
    if (lengths == width).all():
        return values.reshape(-1, width)
    if len(odd := lengths[(lengths != width) & (lengths > 0)]):
        raise InputError(f'the vectors in "{name}" must have one length, but have both {odd.min()} and {width} values')
    padded = np.full((len(lengths), width), np.nan, values.dtype)
    padded[lengths > 0] = values.reshape(-1, width)
    return padded


def _categories(name: str, texts: Texts) -> list[str]:
    used = sorted(texts.words[code] for code in np.unique(texts.codes[texts.codes >= 0]))
    if len(used) > MOST_CATEGORIES:
        raise InputError(
            f'the column "{name}" has {len(used):,} distinct values, and a category may have {MOST_CATEGORIES:,}. '
            "Group the rare ones, or leave it out"
        )
    return used or [""]


def one_hot(texts: Texts, categories: Sequence[str]) -> Floats:
    """A text that is none of the categories is as far from each of them. NULL gives NaN."""
    places = {category: place for place, category in enumerate(categories)}
    used, codes = dense(texts.codes)  # the words may be those of all groups
    found = np.array([places.get(texts.words[code], -1) if code >= 0 else -1 for code in used.tolist()], int)[codes]
    values = (found[:, None] == np.arange(len(categories))).astype(np.float64)
    values[texts.codes < 0] = np.nan
    return values


def refuse_empty(frame: Frame, features: Sequence[Options]) -> None:
    """One column without values would leave every row without a cluster."""

    def is_empty(values: Any) -> bool:
        if isinstance(values, Texts):
            return not values.words
        values = values.values if isinstance(values, Lists) else values
        return bool(np.isnan(values[:1]).all() and np.isnan(values).all())

    empty = [feature["name"] for feature in features if is_empty(frame[slot(feature["name"])])]
    if 0 < len(empty) < len(features) and len(frame[slot(empty[0])]) > 1:
        raise InputError(f'the column "{empty[0]}" is NULL in every row. Leave it out with columns := [...]')


def recorded(text: str) -> list[Options]:
    """The inverse of `record`."""
    entries = json.loads(text)
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise InputError(
            "the column version_features is not as clusterql stored it. Keep a history in DuckDB or as Parquet, "
            "or leave that column out and name the features with columns := [...]"
        )
    return entries


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and {"transform", "scaled"} <= entry.keys() and isinstance(entry.get("name"), str)


def record(features: Sequence[Options], coding: "Coding | None") -> str:
    """The features as a version stores them, in JSON."""
    if coding is None:
        return "[]"
    entries = []
    for feature in features:
        entry = {name: feature[name] for name in ("name", "transform", "scaled")}
        if feature["name"] in coding.names:
            place = coding.names.index(feature["name"])
            entry |= {"transform": coding.transforms[place] or feature["transform"]}
            entry |= {"center": float(coding.center[place]), "scale": float(coding.scale[place])}
        entries.append(entry)
    return json.dumps(entries)
