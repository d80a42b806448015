"""What `clusterql serve` adds to a query: python -m benchmarks.serving

The client is psycopg, on the loopback address. Times are the best or the median of several runs, as each line says.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import psycopg

import clusterql

ROWS = 1_000_000
TABLES = f"""
    CREATE TABLE points AS
    SELECT range AS id, {", ".join(f"hash(range % 20, {d}) % 5 + random() * 4 AS x{d}" for d in range(8))}
    FROM range({ROWS});
    CREATE TABLE few AS FROM points LIMIT 1000;
    CREATE TABLE labels AS
    SELECT id, 'customer ' || id AS name, DATE '2026-01-01' + (id % 365)::INTEGER AS day, x0, id % 20 AS cluster
    FROM points;
"""
SIZES = "SELECT cluster, count(*) FROM {} GROUP BY cluster"


def times(action, runs):
    action()
    found = []
    for _ in range(runs):
        started = time.perf_counter()
        action()
        found.append(time.perf_counter() - started)
    return found


def small_queries(pg, con):
    for label, sql, values in (
        ("SELECT 1", "SELECT 1", None),
        ("one row, by a parameter", "FROM few WHERE id = %s", [7]),
        ("kmeans on 1,000 rows", SIZES.format("kmeans('few', 5)"), None),
    ):
        served = times(lambda: pg.execute(sql, values).fetchall(), 100)  # noqa: B023 (it is called at once)
        direct = times(lambda: con.execute(sql.replace("%s", "?"), values).fetchall(), 100)  # noqa: B023
        print(f"{label}: median {statistics.median(served) * 1e3:.1f} ms; direct {statistics.median(direct) * 1e3:.1f}")


def rows(pg):
    """Until the driver holds all of them, before it makes Python objects."""
    for name, binary in (("text", False), ("binary", True)):
        best = min(times(lambda binary=binary: pg.execute("FROM labels", binary=binary), 3))
        print(f"{ROWS:,} rows of 5 columns as {name}: at best {ROWS / best:,.0f} rows/s")


def cached(pg):
    seeds = count(1)
    for call in ("kmeans('points', 20, seed := {})", "gmm('FROM points LIMIT 100000', 20, seed := {})"):
        sql = SIZES.format(call)
        fresh = min(times(lambda sql=sql: pg.execute(sql.format(next(seeds))), 2))
        again = min(times(lambda sql=sql: pg.execute(sql.format(0)), 3))
        print(f"{call.replace(', seed := {}', '')}: at best {fresh:.2f} s, and {again:.2f} s from the cache")


def crowd(connect):
    def ask(_):
        with connect() as pg:
            return times(lambda: pg.execute("SELECT count(*) FROM few"), 50)

    print(f"connecting: median {statistics.median(times(lambda: connect().close(), 10)) * 1e3:.0f} ms")
    with ThreadPoolExecutor(32) as pool:
        waits = [wait for client in pool.map(ask, range(32)) for wait in client]
    print(f"a small query from 32 clients at once: median {statistics.median(waits) * 1e3:.1f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "bench.duckdb")
        with clusterql.connect(file) as con:
            con.execute(TABLES)
        command = [sys.executable, "-m", "clusterql", "serve", file, "--port", "0"]
        password = os.urandom(8).hex()
        environment = os.environ | {"CLUSTERQL_PASSWORD": password}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"postgresql://\S+", server.stdout.readline())[0]

                def connect():
                    return psycopg.connect(address, password=password, autocommit=True)

                with connect() as pg, clusterql.connect(file, read_only=True) as con:
                    small_queries(pg, con)
                    rows(pg)
                    cached(pg)
                crowd(connect)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
