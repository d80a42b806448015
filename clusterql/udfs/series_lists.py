"""Scalar functions over lists, each of which is a series."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.labels import by_size
from clusterql.engine.series import preparation
from clusterql.engine.series.collection import SeriesSet
from clusterql.errors import InputError
from clusterql.udfs import frames
from clusterql.udfs.arguments import Argument, Domain
from clusterql.udfs.declaration import ScalarFunction
from clusterql.udfs.frames import Frame, Lists
from clusterql.udfs.inputs import features
from clusterql.udfs.method import METHODS
from clusterql.udfs.scalars import by_arguments, packed
from clusterql.udfs.steps import Options, python_scalar, step

LIST = Argument(
    "series",
    Domain("a list of numbers", lambda value: True),
    "A list of numbers, or of lists of numbers for several values a step.",
    required=True,
)
_PLACES = 2**31  # more than a list has


def _steps(name: str, lists: Any) -> tuple[Floats, Ints]:
    """All the lists' elements as (steps, channels), and the offsets of each list."""
    if isinstance(lists, np.ndarray) and np.isnan(lists).all():  # a bare NULL has no list type
        return np.empty((0, 1)), np.zeros(len(lists) + 1, np.int64)
    values = lists.values if isinstance(lists, Lists) else None
    if isinstance(values, Lists) and isinstance(values.values, np.ndarray):
        values = features.matrix(name, values)
    if not isinstance(values, np.ndarray):
        raise InputError(f"{name} must be a list of numbers, such as list(value ORDER BY t)")
    if np.isinf(values).any():
        raise InputError(f"{name} holds an infinite value. Filter or cap it")
    return np.asarray(values[:, None] if values.ndim == 1 else values, np.float64), lists.offsets


def _complete(name: str, lists: Any) -> tuple[Lists, Lists]:
    """Without the steps that lack a value; and the place of each that is left in its list, from 1."""
    values, offsets = _steps(name, lists)
    complete = ~np.isnan(values).any(axis=1)
    places = np.arange(1, len(values) + 1) - np.repeat(offsets[:-1], np.diff(offsets))
    offsets = np.append(0, np.cumsum(complete))[offsets]
    return Lists(values[complete], offsets), Lists(places[complete], offsets)


def _pairs(function: str, frame: Frame, first: Lists, second: Lists) -> Iterator[tuple[Ints, list[Any]]]:
    """For each distinct set of arguments: the rows with two series, and those series and the band."""
    for arguments, rows in by_arguments(function, frame):
        rows = rows[(first.lengths[rows] > 0) & (second.lengths[rows] > 0)]
        if len(rows):
            if first.values.shape[1] != second.values.shape[1]:
                raise InputError(f"a has {first.values.shape[1]} values a step, but b has {second.values.shape[1]}")
            pair = [SeriesSet(lists.values, lists.offsets) for lists in (first[rows], second[rows])]
            pair = [preparation.derivative(series) for series in pair] if arguments["derivative"] else pair
            yield rows, [*pair, arguments["band"]]


def dtw_expression(arguments: Sequence[Argument]) -> str:
    return python_scalar("dtw", distances, {"a": "a", "b": "b"} | packed(arguments), "DOUBLE")


@step
def distances(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.series.dtw import dtw

    first, second = (_complete(name, given["rows"][name])[0] for name in ("a", "b"))
    result = np.full(len(first), np.nan)
    for rows, pair in _pairs("dtw", given["rows"], first, second):
        result[rows] = dtw(*pair)
    return {"value": result}


def dtw_path_expression(arguments: Sequence[Argument]) -> str:
    """A step cannot answer in structs, so both places of a cell travel in one integer."""
    cells = python_scalar("dtw_path", paths, {"a": "a", "b": "b"} | packed(arguments), "BIGINT[]")
    return f"list_transform({cells}, lambda cell: {{i: cell // {_PLACES}, j: cell % {_PLACES}}})"


@step
def paths(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.series.dtw_path import dtw_paths

    (first, first_places), (second, second_places) = (_complete(name, given["rows"][name]) for name in ("a", "b"))
    parts = [{"value": Lists(np.empty(0, np.int64), np.zeros(2, np.int64))}]  # NULL
    slots = np.zeros(len(first), np.int64)
    for rows, pair in _pairs("dtw_path", given["rows"], first, second):
        i, j, offsets = dtw_paths(*pair)
        slots[rows] = slots.max() + 1 + np.arange(len(rows))
        parts.append({"value": Lists(first_places[rows].values[i] * _PLACES + second_places[rows].values[j], offsets)})
    return frames.take(frames.concatenate(parts), slots)


def segmenter(name: str, *, arguments: Sequence[Argument], description: str, example: str) -> ScalarFunction:
    """The scalar form of the clustering function `name`, which labels steps."""
    call = python_scalar(name, segment, {"series": "series"} | packed(arguments), "INTEGER[]", {"function": name})
    return ScalarFunction(
        name=name,
        family="Time series",
        description=description,
        arguments=[LIST, *arguments],
        returns="INTEGER[]",
        example=example,
        expression=f"CASE WHEN series IS NOT NULL THEN coalesce({call}, []) END",
    )


@step
def segment(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.features import Block, encode

    values, offsets = _steps("series", given["rows"]["series"])
    states = np.full(len(values), -1)
    calls = [(arguments, row) for arguments, rows in by_arguments(options["function"], given["rows"]) for row in rows]
    for arguments, row in calls:
        runtime.checkpoint()
        coded = encode([Block("series", values[offsets[row] : offsets[row + 1]])], reorder=False)
        if len(coded.rows):
            fitted = METHODS[options["function"]].run(SeriesSet.of([coded.points]), arguments, None)
            states[offsets[row] + coded.rows] = by_size(fitted.labels)[1]
    return {"value": Lists(np.ma.masked_less(states, 0), offsets)}
