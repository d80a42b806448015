"""The time to start, and of each function's documented example once it is warm."""

import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import clusterql
from clusterql.udfs.functions import FUNCTIONS

START = "import time; t = time.perf_counter(); import clusterql; clusterql.connect(); print(time.perf_counter() - t)"


def main():
    starts = [float(subprocess.check_output([sys.executable, "-c", START])) for _ in range(7)]
    print(f"| call | median ms |\n|---|--:|\n| import and connect | {1000 * statistics.median(starts):.0f} |")
    con = clusterql.connect().execute((Path(__file__).parents[1] / "examples" / "tables.sql").read_text())
    for _ in range(2):
        clusterql.save(con, "communities", "FROM leiden('edges')")
    for function in FUNCTIONS:
        times = timeit.repeat(lambda query=function.example: con.execute(query).fetchall(), number=1, repeat=15)
        print(f"| `{function.example}` | {1000 * statistics.median(times):.0f} |")


if __name__ == "__main__":
    main()
