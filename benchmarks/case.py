"""What a benchmark is made of."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection
# A query, or a function that reads tables and returns columns by name. Either way they end in the table `result`.
Contender = str | Callable[[Connection], dict[str, Any]]

DATA = Path(os.environ.get("CLUSTERQL_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[Connection], object]  # creates the input tables, once
    ours: Contender
    peers: dict[str, Contender] = field(default_factory=dict)
    quality: Callable[[Connection], str] = lambda con: ""  # of the table `result`
    target: str = ""
    large: bool = False  # run only when asked for


def store(con: Connection, table: str, columns: dict[str, Any]) -> None:
    con.register("columns", pa.table(columns))
    con.execute(f"CREATE OR REPLACE TABLE {table} AS FROM columns")
    con.unregister("columns")


def load(con: Connection, table: str, name: str, rows: str = "true") -> None:
    """A public data set. The case is skipped where it is absent."""
    file = DATA / f"{name}.parquet"
    if not file.exists():
        raise FileNotFoundError(f"no {file.name}; set CLUSTERQL_DATA")
    con.execute(f"CREATE TABLE {table} AS FROM read_parquet(?) WHERE {rows}", [str(file)])


def measured(label: str, query: str, digits: int = 4) -> Callable[[Connection], str]:
    """A quality that one SQL value gives."""
    return lambda con: f"{label} {con.execute(query).fetchall()[0][0]:,.{digits}f}"
