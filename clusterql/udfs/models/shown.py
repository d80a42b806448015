"""Columns that several kinds of model show."""

from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.udfs.method import Shown
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.coding import Coding


def _spread(own: dict[str, Floats], coding: "Coding") -> Options:
    # A fit gives a constant column some variance, so that it favours no cluster.
    spread, scale = own["covariances"], coding.scale * (coding.least != coding.center)
    return {
        "variance": ((spread if spread.ndim == 1 else spread.diagonal()) * scale**2).tolist(),
        "covariance": (spread * np.outer(scale, scale)).tolist() if spread.ndim == 2 else None,
    }


WEIGHT = Shown({"weight": "DOUBLE"}, lambda own, _: {"weight": own["weights"].tolist()})
COVARIANCE = Shown({"variance": ["DOUBLE"], "covariance": [["DOUBLE"]]}, _spread)
CHAIN = Shown(
    {"initial": "DOUBLE", "transitions": ["DOUBLE"]},
    lambda own, _: {name: own[name].tolist() for name in ("initial", "transitions")},
)
