"""One run of each of the largest jobs, from Parquet to Parquet, against a cap on memory.

DuckDB may use 80% of the cap, as it does in a container.
A job that passes the cap is marked, and killed at half as much again.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from typing import NamedTuple

import psutil

import clusterql
from benchmarks.cases.documents import long_texts, term_rows
from benchmarks.runner import in_new_process


class Job(NamedTuple):
    name: str
    gigabytes: int
    prepare: object  # a query, or a function of the connection that returns one
    statements: list[str]  # the last one's rows are the result
    quality: str


def uniform(*salts):
    return f"(hash(hash({', '.join(map(str, salts))})) % 1000000 / 1000000)"


def points(key):
    """20 blobs in 8 columns."""
    noise = [f"{uniform(f'8 * range + {n}')} + {uniform(f'-8 * range - {n + 1}')}" for n in range(8)]
    columns = (f"CAST(10 * {uniform('label', n)} + {noise[n]} AS FLOAT) AS x{n}" for n in range(8))
    return f"SELECT {key}hash(range) % 20 AS label, {', '.join(columns)} FROM range(100_000_000)"


def cells(con):
    term_rows(con, 500_000, 10_000)
    return "SELECT * FROM cells JOIN docs USING (id)"


def texts(con):
    long_texts(con)
    return "FROM docs"


# 10 million nodes in communities of 500, which hold 80% of their edges. Multiplying by a prime shuffles the ids.
EDGES = f"""SELECT a * 7919 % 10_000_000 AS source, b * 7919 % 10_000_000 AS target FROM (
    SELECT CAST(hash(range) % 10_000_000 AS BIGINT) AS a, CAST(hash(-range - 1) % 10_000_000 AS BIGINT) AS anyone,
           if({uniform("range", 1)} < 0.8, a // 500 * 500 + anyone % 500, anyone) AS b FROM range(100_000_000))"""
SAMPLED = "SELECT label, cluster FROM kmeans('input.parquet', 20, sample := 200_000)"
AMI = "SELECT printf('AMI %.3f', ami(label, cluster)) FROM 'result.parquet'"
LABELS = "JOIN (SELECT DISTINCT id, label FROM 'input.parquet') USING (id)"
JOBS = [
    Job("kmeans, 100M x 8 with a key", 4, points("range AS id, "), [SAMPLED], AMI),
    Job("kmeans, 100M x 8 without a key", 4, points(""), [SAMPLED], AMI),
    Job(
        "leiden, 100M edges",
        16,
        EDGES,
        ["FROM leiden('input.parquet')"],
        "SELECT printf('modularity %.4f', modularity) FROM modularity('input.parquet', 'result.parquet')",
    ),
    Job(
        "bisect and classify, 500,000 documents, k=10,000",
        4,
        cells,
        [
            "COPY (FROM bisect_model('input.parquet', 10_000)) TO 'model.parquet'",
            "FROM cluster_predict('model.parquet', 'input.parquet')",
        ],
        f"{AMI} {LABELS}",
    ),
    Job("lda, 300,000 documents of 4 KB, k=20", 8, texts, ["FROM lda('input.parquet', 20)"], f"{AMI} {LABELS}"),
]


def connect(folder):
    con = clusterql.connect(config={"temp_directory": f"{folder}/spill"})
    return con.execute(f"SET enable_progress_bar = false; SET file_search_path = '{folder}'")


def prepare(job, folder):
    con = connect(folder)
    query = job.prepare if isinstance(job.prepare, str) else job.prepare(con)
    con.execute(f"COPY ({query}) TO '{folder}/input.parquet'")


def run(job, folder, figures):
    con = connect(folder).execute(f"SET memory_limit = '{0.8 * job.gigabytes}GiB'")
    started = time.perf_counter()
    for statement in [*job.statements[:-1], f"COPY ({job.statements[-1]}) TO 'result.parquet'"]:
        con.execute(statement.replace(" TO '", f" TO '{folder}/"))
    figures[:] = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def quality(job, folder):
    """Run apart, since on Linux a child's peak starts at its parent's size."""
    return connect(folder).sql(job.quality).fetchall()[0][0]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.beyond_memory", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run the jobs whose names hold any of these")
    words, processes = parser.parse_args().words, multiprocessing.get_context("spawn")
    print("| work | cap | seconds | peak MB | quality |\n|---|--:|--:|--:|---|")
    for job in (job for job in JOBS if any(word in job.name for word in words)):
        with tempfile.TemporaryDirectory() as folder:
            figures = processes.Array("d", 2)
            for target, arguments in ((prepare, ()), (run, (figures,))):
                child = processes.Process(target=target, args=(job, folder, *arguments))
                child.start()
                while child.is_alive():
                    if target is run and psutil.Process(child.pid).memory_info().rss > 1.5 * job.gigabytes * 2**30:
                        child.kill()
                    child.join(0.05)
            found = "failed, or was killed | |"
            if child.exitcode == 0:
                peak = f"{figures[1]:,.0f}{', over the cap' * (figures[1] > 1024 * job.gigabytes)}"
                found = f"{figures[0]:.0f} | {peak} | {in_new_process(quality, job, folder)}"
            print(f"| {job.name} | {job.gigabytes} GB | {found} |", flush=True)


if __name__ == "__main__":
    main()
