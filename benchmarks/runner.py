"""Runs each contender in a process of its own, from a DuckDB table to a DuckDB table, and prints a Markdown table."""

import argparse
import multiprocessing
import os
import pkgutil
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import psutil

import clusterql
from benchmarks import cases
from benchmarks.case import Case, store

OURS = "clusterql"
RUNS = 5
PATIENCE_SECONDS = 3  # a contender is not run again once its timed runs have taken this long


def all_cases() -> dict[str, Case]:
    modules = [import_module(f"{cases.__name__}.{module.name}") for module in pkgutil.iter_modules(cases.__path__)]
    return {case.name: case for module in modules for case in getattr(module, "CASES", [])}


def prepare(name: str, file: str) -> None:
    with clusterql.connect(file) as con:
        all_cases()[name].prepare(con.execute("SET enable_progress_bar = false"))


def measure(name: str, contender: str, file: str) -> tuple[float, float, str]:
    """The best time after a warm-up, the process's peak memory in MB, and the quality."""
    case = all_cases()[name]
    run = case.ours if contender == OURS else case.peers[contender]
    con = clusterql.connect().execute("SET enable_progress_bar = false")
    con.execute(f"ATTACH '{file}' AS input (READ_ONLY)")
    for (table,) in con.execute("SELECT table_name FROM duckdb_tables() WHERE database_name = 'input'").fetchall():
        con.execute(f"CREATE VIEW {table} AS FROM input.{table}")
    times: list[float] = []
    while len(times) <= RUNS and sum(times[1:]) < PATIENCE_SECONDS:
        con.execute("DROP TABLE IF EXISTS result")
        started = time.perf_counter()
        con.execute(f"CREATE TABLE result AS {run}") if isinstance(run, str) else store(con, "result", run(con))
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    for worker in psutil.Process().children():  # a peer's idle pool would keep this process from ending
        worker.kill()
    return min(times[1:]), peak, case.quality(con)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def report(case: Case, with_peers: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "input.duckdb")
        try:
            in_new_process(prepare, case.name, file)
        except FileNotFoundError as error:
            print(f"| {case.name} | skipped: {error} | | | | | |")
            return
        seconds, peak, quality = in_new_process(measure, case.name, OURS, file)
        print(f"| {case.name} | {OURS} | {seconds:.3f} | | {case.target} | {quality} | {peak:,.0f} |", flush=True)
        for peer in case.peers if with_peers else ():
            theirs, peak, quality = in_new_process(measure, case.name, peer, file)
            print(f"| | {peer} | {theirs:.3f} | {theirs / seconds:.1f}x | | {quality} | {peak:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold any of these")
    parser.add_argument("--large", action="store_true", help="run the large cases instead of the usual ones")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold the peers' BLAS back
        os.environ.pop(variable, None)
    print("| work | by | seconds | our lead | target | quality | peak MB |\n|---|---|--:|--:|--:|---|--:|")
    for case in all_cases().values():
        if case.large == options.large and any(word in case.name for word in options.words or [""]):
            report(case, not options.alone)
