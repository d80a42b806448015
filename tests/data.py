"""Public data sets, for the tests that use real data. They are not part of the repository."""

import os
from pathlib import Path

import duckdb
import pytest

FOLDER = Path(os.environ.get("CLUSTERQL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def path(name):
    """The data set's file. The calling test is skipped where it is absent."""
    file = FOLDER / f"{name}.parquet"
    if not file.exists():
        pytest.skip(f"no {file.name}; set CLUSTERQL_DATA to the folder that holds it")
    return str(file)


def columns(name):
    """The data set as a dict of NumPy arrays."""
    return duckdb.connect().read_parquet(path(name)).fetchnumpy()
