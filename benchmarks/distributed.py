"""Queries with and without Dask workers on this machine: their times, and how far their answers differ.

Run `python -m benchmarks.distributed [WORD ...] [--workers N] [--small-parts]`. The workers read every file, however
small. With small parts, even those are cut into several, which shows what the order of the sums changes.
"""

import argparse
import tempfile
import time

import numpy as np
from distributed import Client, LocalCluster

import clusterql
from clusterql.engine import features_parts
from clusterql.udfs.distributed import parquet_plan
from tests.data import FOLDER

MADE = {
    "even": "SELECT hash(i) / 2e19 AS x, hash(i, 1) / 2e19 AS y, hash(i, 2) / 2e19 AS z FROM range(3_000_000) t(i)",
    "shops": "SELECT i // 20 AS shop, sin(i) AS x, cos(i * 3) AS y FROM range(200_000) t(i)",
}
# Each call, and the column of its result that is compared beside `cluster`.
DISTANCE, PROBABILITY = "cluster_distance", "cluster_probability"
RETAIL = "columns := ['quantity', 'unit_price']"
CASES = {
    "kmeans('{data}/birch1.parquet', 100)": DISTANCE,
    "kmeans('{data}/letters.parquet', 26)": DISTANCE,
    "kmeans('{data}/sp500_prices.parquet', 10, transform := 'log')": DISTANCE,
    f"kmeans('{{data}}/online_retail.parquet', 8, {RETAIL})": DISTANCE,
    "kmeans('{made}/even.parquet', 20)": DISTANCE,
    "gmm('{data}/drift_interchanging_rbf.parquet', 15)": PROBABILITY,
    "gmm('{data}/letters.parquet', 6)": PROBABILITY,
    "gmm('{data}/sp500_prices.parquet', 4, transform := 'log')": PROBABILITY,
    f"gmm('{{data}}/online_retail.parquet', 4, {RETAIL}, transform := 'log')": PROBABILITY,
    "kmeans('{made}/shops.parquet', 2, per := 'shop')": DISTANCE,
    "kmeans('{data}/letters.parquet', 26, restarts := 40, sample := 20000)": DISTANCE,
    "choose_k('{data}/letters.parquet', k_max := 20)": "silhouette",
    "dtw_pairs('{data}/cbf.parquet')": "distance",
}


def timed(con, query):
    wall, own = time.perf_counter(), time.process_time()
    table = con.sql(query).to_arrow_table()
    return table, f"{time.perf_counter() - wall:.2f} | {time.process_time() - own:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--small-parts", action="store_true")
    given = parser.parse_args()
    if given.small_parts:
        features_parts.PART_CELLS = 1
    parquet_plan.LEAST_ROWS = 0
    cluster = LocalCluster(
        n_workers=given.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as made:
        here, there = clusterql.connect(), clusterql.connect(scheduler=client)
        for name, rows in MADE.items():
            here.execute(f"COPY ({rows}) TO '{made}/{name}.parquet'")
        print("| call | rows | alone s | CPU s | with workers s | client and scheduler CPU s | other labels | gap |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for call, column in CASES.items():
            if any(word in call for word in given.words):
                labels = ", cluster" if column.startswith("cluster") else ""
                query = f"SELECT {column}{labels} FROM {call.format(data=FOLDER, made=made)}"
                (one, alone), (other, helped) = timed(here, query), timed(there, query)
                gaps = [np.abs(np.subtract(one[name], other[name])) for name in one.column_names]
                moved = int((gaps[1] > 0).sum()) if labels else ""
                shown = call.replace("{data}/", "").replace("{made}/", "")
                print(
                    f"| `{shown}` | {len(one):,} | {alone} | {helped} | {moved} | {np.nanmax(gaps[0]):.0e} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
