"""The time and the size of `clusterql report` on a million rows of each kind. Words pick some kinds."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clusterql

SETUP = """
CREATE MACRO noise(i, salt) AS (hash(i, salt) % 1000) / 1000 - 0.5;
CREATE VIEW points AS SELECT range AS id, range % 8 * 2 + noise(range, 1) AS a, range % 4 + noise(range, 2) AS b,
    noise(range, 3) AS c, range % 2 + noise(range, 4) AS d, noise(range, 5) AS e FROM range(1000000);
"""
BY_MONTH = "$$SELECT id % {0} AS id, id // {0} AS month, a, b, c, d, e FROM points$$"
DOCUMENTS = """SELECT range AS id, array_to_string(['w' || chr(97 + CAST(range % 8 AS INTEGER))
    || chr(97 + CAST(hash(range, n) % 26 AS INTEGER)) FOR n IN range(12)], ' ') AS text FROM range(1000000)"""
# For each kind, the query for its result, and for the source where the result lacks it.
KINDS = {
    "vectors": ("FROM kmeans('points', 8)", None),
    "vectors, 1,000 clusters": ("SELECT *, CAST(id % 1000 AS INTEGER) AS cluster FROM points", None),
    "history, 10 versions": (f"FROM kmeans({BY_MONTH.format(100_000)}, 8, period := 'month')", None),
    "history, 500 versions": (f"FROM kmeans({BY_MONTH.format(2_000)}, 8, period := 'month')", None),
    "history, 12 groups": (
        "FROM kmeans($$SELECT id % 100000 AS id, id // 100000 AS month, id % 100000 // 8 % 12 AS shop, a, b, c, d, e "
        "FROM points$$, 8, period := 'month', per := 'shop')",
        None,
    ),
    "graph": (
        "SELECT range AS node, CAST(range % 50 AS INTEGER) AS cluster FROM range(1000000)",
        "SELECT range % 1000000 AS source, (range + if(range % 7 = 0, 1, 50) * (hash(range) % 999 + 1)::BIGINT) "
        "% 1000000 AS target FROM range(3000000)",
    ),
    "states": ("FROM hmm_segment('SELECT id AS t, id // 40000 % 3 * 4 + c AS value, e FROM points', 3)", None),
    "whole series": (
        "FROM dtw_cluster('source', 4, band := 5)",
        "SELECT id // 100 AS series_id, id % 100 AS t, sin(t * (1 + series_id % 4) / 16) + c AS value FROM points",
    ),
    "documents": ("FROM bisect('source', 8)", DOCUMENTS),
    "map": ("FROM som('points', 20, 15)", None),
    "dendrogram": ("FROM dendrogram('SELECT id, a, b FROM points')", None),
}


def main():
    print("| result | seconds | CPU seconds | page, MB |\n|---|--:|--:|--:|")
    for kind, (result, source) in KINDS.items():
        if sys.argv[1:] and not any(word in kind for word in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            database, page = Path(folder, "million.duckdb"), Path(folder, "report.html")
            with clusterql.connect(database) as con:
                con.execute(SETUP + (f"CREATE TABLE source AS {source};" if source else ""))
                con.execute(f"CREATE TABLE result AS {result}")
            command = [sys.executable, "-m", "clusterql", "report", "result", "--db", database, "-o", page]
            # The better of two runs, since the first may compile.
            seconds, work = min(measure(command + ["--source", "source"] * bool(source)) for _ in range(2))
            print(f"| {kind} | {seconds:.1f} | {work:.1f} | {page.stat().st_size / 1e6:.1f} |", flush=True)


def measure(command):
    work, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or done.stderr:  # a page that lacks a chart is no result
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - work


if __name__ == "__main__":
    main()
