"""The settings of a scalar function, which may differ from row to row, checked as a table function's are."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.sql.text import identifier, struct
from clusterql.udfs.arguments import Argument
from clusterql.udfs.declaration import FUNCTIONS, ScalarFunction
from clusterql.udfs.frames import Frame
from clusterql.udfs.steps import Options


def packed(arguments: Sequence[Argument]) -> dict[str, str]:
    """The part of a frame that `by_arguments` reads."""
    values = struct({argument.name: identifier(argument.name) for argument in arguments})
    return {"arguments": f"CAST(to_json({values}) AS VARCHAR)"}


def by_arguments(function: str, frame: Frame) -> Iterator[tuple[Options, Ints]]:
    """Each distinct set of arguments, and the rows that have it."""
    declared = next(f for f in FUNCTIONS if f.name == function and isinstance(f, ScalarFunction))
    for code, text in enumerate(frame["arguments"].words):
        given = json.loads(text)
        checked = {a.name: a.check(given[a.name]) for a in declared.arguments if a.name in given}
        yield checked, np.flatnonzero(frame["arguments"].codes == code)
