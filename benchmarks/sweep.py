"""Times every function on each of benchmarks/shapes.py, to find where time grows faster than the job."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager

import duckdb

import clusterql
from benchmarks import shapes
from clusterql.udfs.declaration import TABLE_FUNCTIONS

# {k} is the number of clusters, and {per} the groups. `labels`, `model` and `history` come from a kind's first call.
CALLS = {
    shapes.vectors: [
        *(f"{name}(input, {{k}}{{per}})" for name in ("kmeans", "kmedoids", "fuzzy_cmeans", "gmm", "agglomerative")),
        *(f"{name}(input{{per}})" for name in ("xmeans", "dp_gmm", "convex_clustering", "dbscan", "hdbscan")),
        *(f"{name}(input{{per}})" for name in ("mean_shift", "dendrogram", "pca", "choose_k")),
        "som(input, {k} // 2, 2{per})",
        "clustream(input, {k}{per})",
        "clustream_model(input, {k}{per})",
        "denstream(input, {eps}{per})",
        "knn_graph(input, 10{per})",
        "silhouette(labels{per})",
        "cluster_profile(labels{per})",
        "cluster_predict(model, input)",
        "cluster_score(model, input)",
        "kmeans(input, {k}, previous := history{per})",
        "next_version(history, labels)",
        *(f"cluster_{name}(history)" for name in ("diff", "changes", "lineage", "moves", "versions", "drift")),
    ],
    shapes.edges: [
        *(f"{name}(input{{per}})" for name in ("leiden", "louvain", "greedy_modularity", "scan")),
        "spectral(input, {k}{per})",
        "modularity(input, labels{per})",
        "conductance(input, labels{per})",
    ],
    shapes.steps: [
        "hmm_segment(input, {k}{per})",
        "ticc_segment(input, {k}, 3{per})",
        "cluster_predict(model, input)",
    ],
    shapes.series: ["dtw_cluster(input, {k}, band := 6{per})", "dtw_pairs(input, top := 5, band := 6{per})"],
    shapes.documents: [
        *(f"{name}(input, {{k}}{{per}})" for name in ("lda", "plsa", "nmf", "bisect")),
        "hdp(input{per})",
        "tfidf(input{per})",
        "cluster_predict(model, input)",
        "coherence(model, input)",
        "perplexity(model, input)",
    ],
}
LARGE_K = {shapes.vectors: 200, shapes.edges: 100, shapes.steps: 32, shapes.series: 100, shapes.documents: 200}
MODELS = {"kmeans": "kmeans_model", "hmm_segment": "hmm_model", "lda": "lda_model"}


def settings(kind, shape):
    k = {"large k": LARGE_K[kind], "groups": 2}.get(shape, 8)
    return {"k": k, "per": ", per := g_id" * (shape == "groups"), "eps": 24 if shape == "wide" else 4}


def prepare(file, kind, shape, calls):
    with clusterql.connect(file) as con:
        con.execute("SET enable_progress_bar = false")
        con.execute(f"CREATE TABLE input AS {kind(con, shape)}")
        first, wanted = CALLS[kind][0].format(**settings(kind, shape)), " ".join(calls)
        if "labels" in wanted:
            con.execute(f"CREATE TABLE labels AS FROM {first}")
        if "(model" in wanted:
            name, _, rest = first.partition("(")
            con.execute(f"CREATE TABLE model AS FROM {MODELS[name]}({rest}")
        for _ in range(2 * ("history" in wanted)):
            clusterql.save(con, "history", f"FROM {first}")


@contextmanager
def in_python(file, patience):
    with clusterql.connect(file, read_only=True) as con:
        con.execute("SET enable_progress_bar = false")

        def run(query):
            timer = threading.Timer(patience, con.interrupt)
            timer.start()
            try:
                con.execute(f"CREATE OR REPLACE TEMP TABLE result AS {query}")
            finally:
                timer.cancel()

        yield run


@contextmanager
def on_command_line(file, patience):
    command = [sys.executable, "-m", "clusterql", "sql", "--read-only", "--format", "csv", "--db", file]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    yield lambda query: subprocess.run([*command, query], timeout=patience, check=True, **quiet)


@contextmanager
def through_server(file, patience):
    import psycopg

    command = [sys.executable, "-m", "clusterql", "serve", file, "--port", "0", "--cache-mb", "0"]
    password = os.urandom(8).hex()
    environment = os.environ | {"CLUSTERQL_PASSWORD": password}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"postgresql://\S+", server.stdout.readline())[0]
            with psycopg.connect(address, password=password, autocommit=True) as pg:
                yield pg.execute(f"SET statement_timeout = {int(1000 * patience)}").execute
        finally:
            server.terminate()


INTERFACES = {"python": in_python, "cli": on_command_line, "server": through_server}


def timed(run, query, patience, quick):
    """The better of two runs if the first takes under `quick` seconds."""
    times = []
    while len(times) < 2 and sum(times) < quick:
        started = time.perf_counter()
        try:
            run(query)
        except Exception as error:
            if time.perf_counter() - started >= patience:
                return f"over {patience:g}"
            print(f"{query}: {error}".partition("\n")[0], file=sys.stderr)
            return "refused" if isinstance(error, duckdb.InvalidInputException) else "failed"
        times.append(time.perf_counter() - started)
    return f"{min(times):.2f}"


def cell(run, call, kind, shape, patience):
    if shape == "large k" and "{k}" not in call and "(input" in call:
        return ""
    quick = patience if shape == "small" else 1  # the first call may compile
    return timed(run, "FROM " + call.format(**settings(kind, shape)), patience, quick)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run the calls that hold any of these")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=["python"])
    parser.add_argument("--shapes", nargs="+", choices=shapes.SHAPES, default=list(shapes.SHAPES))
    parser.add_argument("--patience", type=float, default=30, help="the seconds after which a call is stopped")
    options = parser.parse_args()
    columns = [shape + f", {way}" * (way != "python") for shape in options.shapes for way in options.through]
    print(f"| seconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for kind, every in CALLS.items():
        table = {call: [] for call in every if any(word in f"{kind.__name__} {call}" for word in options.words)}
        for shape in options.shapes if table else ():
            with tempfile.TemporaryDirectory() as folder:
                prepare(file := f"{folder}/input.duckdb", kind, shape, table)
                for way in options.through:
                    with INTERFACES[way](file, options.patience) as run:
                        for call, cells in table.items():
                            cells.append(cell(run, call, kind, shape, options.patience))
        for call, cells in table.items():
            name = TABLE_FUNCTIONS[call.partition("(")[0]].name + ", warm" * ("previous" in call)
            print(f"| {name}{f', {kind.__name__}' * ('(model' in call)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
