"""The columns that `ticc_model` shows."""

from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.udfs.method import Shown
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding

_EDGE = {"from_column": "VARCHAR", "to_column": "VARCHAR", "lag": "INTEGER", "partial_correlation": "DOUBLE"}


def _describe(own: dict[str, Floats], coding: "Coding") -> Options:
    """The edges come strongest first. One within a step has no direction, and is listed once."""
    precisions = own["precisions"]  # (lag, to, from)
    scales = np.sqrt(precisions[0].diagonal())
    partial = -precisions / np.outer(scales, scales)
    partial[0] = np.tril(partial[0], -1)
    order = np.argsort(-np.abs(partial), axis=None, kind="stable")[: np.count_nonzero(partial)]
    edges = [
        (coding.names[earlier], coding.names[later], int(lag), float(partial[lag, later, earlier]))
        for lag, later, earlier in zip(*np.unravel_index(order, partial.shape), strict=True)
    ]
    return {
        "variance": (own["variances"] * coding.scale**2).tolist(),
        "network": [dict(zip(_EDGE, edge, strict=True)) for edge in edges],
        "switch_penalty": float(own["switch_penalties"]),
    }


NETWORK = Shown({"variance": ["DOUBLE"], "network": [_EDGE], "switch_penalty": "DOUBLE"}, _describe)
