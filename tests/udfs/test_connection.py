import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas
import polars
import pyarrow
import pytest

import clusterql
from clusterql.engine import runtime
from clusterql.udfs.method import Method
from tests.sql_checks import refuses, rows, value

TRIANGLES = {"source": [0, 1, 2, 3, 4, 5], "target": [1, 2, 0, 4, 5, 3]}
COMMUNITIES = "SELECT count(DISTINCT cluster) FROM leiden('VALUES (1, 2), (3, 4)')"


def test_register_repeats_and_leaves_a_transaction_alone():
    con = duckdb.connect()
    con.execute("BEGIN; CREATE TABLE kept (a INTEGER)")
    for connection in (con, con, con.cursor()):
        clusterql.register(connection)
        if connection is con:
            assert value(con, COMMUNITIES) == 2
            con.execute("COMMIT; BEGIN")
    assert value(con, "SELECT count(*) FROM kept") == 0


def test_register_writes_nothing(tmp_path):
    file = tmp_path / "shop.duckdb"
    duckdb.connect(file).close()
    before = file.read_bytes()
    with clusterql.connect(file) as con:
        assert value(con, COMMUNITIES) == 2
    assert file.read_bytes() == before


def test_functions_outlive_the_connection_that_added_them(tmp_path):
    first, second = (clusterql.connect(tmp_path / "shop.duckdb") for _ in range(2))
    first.close()
    del first
    gc.collect()
    assert value(second, COMMUNITIES) == 2


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_cursors_have_the_functions(examples):
    assert len(pandas.read_sql("FROM leiden('edges')", examples)) == 24
    assert value(examples.cursor().cursor(), COMMUNITIES) == 2


def test_many_threads_get_their_own_answers(examples):
    def fit(k):
        return value(examples.cursor(), "SELECT max(cluster) + 1 FROM first_version(?)", f"FROM kmeans(customers, {k})")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fit, range(1, 25))) == list(range(1, 25))


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_dataframes_are_sources(con, make):
    frame = make({name: [f"n{node}" for node in nodes] for name, nodes in TRIANGLES.items()})  # noqa: F841
    assert con.execute("SELECT max(cluster) FROM leiden(frame)").fetchall() == [(1,)]
    assert con.sql("SELECT max(cluster) FROM leiden('frame')").fetchall() == [(1,)]
    assert clusterql.save(con, "history", "FROM leiden('frame')") == 1
    assert value(con, "SELECT current_setting('python_scan_all_frames')") is False


def test_a_stream_that_can_be_read_once_is_a_source(con):
    stream = pyarrow.table({name: list(map(str, nodes)) for name, nodes in TRIANGLES.items()}).to_reader()  # noqa: F841
    assert con.execute("SELECT count(*), max(cluster) FROM leiden(stream)").fetchall() == [(6, 1)]


@pytest.mark.parametrize("name", ["a b.parquet", "it's.csv", "X.CSV", "x.csv.gz", "x.tsv", "x.json"])
def test_files_are_sources(examples, tmp_path, name):
    format = next(kind for kind in ("parquet", "json", "csv") if kind in name or kind == "csv")
    examples.execute(f"COPY customers TO ? (FORMAT {format})", [str(tmp_path / name)])
    query = "SELECT id, cluster FROM kmeans(?, 3)"
    assert rows(examples, query, str(tmp_path / name)) == rows(examples, query, "customers")


def test_globs_and_folders_are_sources(examples, tmp_path):
    examples.execute(f"COPY customers TO '{tmp_path}/parts' (FORMAT parquet, PARTITION_BY region)")
    query = "SELECT id, cluster FROM kmeans(?, 3) ORDER BY id"
    for source in (f"{tmp_path}/parts/*/*.parquet", f"{tmp_path}/parts"):
        assert rows(examples, query, source) == rows(examples, query, "customers")


def test_interrupt_stops_this_connections_fit_alone(examples, monkeypatch):
    running = threading.Barrier(3)
    finish = threading.Event()
    run = Method.run

    def slow(*arguments):
        running.wait(30)
        while not finish.wait(0.01):
            runtime.checkpoint()
        return run(*arguments)

    monkeypatch.setattr(Method, "run", slow)
    stopped, spared = examples.cursor(), examples.cursor()
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(value, cursor, COMMUNITIES) for cursor in (stopped, spared)]
        try:
            running.wait(30)
            stopped.interrupt()
            assert "interrupted" in str(results[0].exception(30)).lower()
        finally:
            finish.set()
        assert results[1].result() == 2
    assert value(stopped, "SELECT 1") == 1


def test_a_failed_call_leaves_the_next_one_sound(examples):
    for _ in range(300):
        refuses(examples, "FROM first_version($$FROM leiden('nowhere')$$)", "nowhere")
    assert value(examples, COMMUNITIES) == 2


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_connecting_imports_nothing_heavy():
    loaded = python("import clusterql, sys; clusterql.connect(); print(*sys.modules)").split()
    assert "duckdb" in loaded
    assert not {"numba", "scipy", "sklearn", "pyarrow", "pandas"} & set(loaded)


def test_another_process_gives_the_same_answer(con):
    query = "FROM kmeans('SELECT sin(range) AS x, cos(range * range) AS y FROM range(500)', 9)"
    code = f"import clusterql; print(clusterql.connect().sql({query!r}).fetchall())"
    assert python(code, PYTHONHASHSEED="7").strip() == str(rows(con, query))


@pytest.mark.parametrize(
    "saved",
    [
        "source,target\na,b\nb,c\nx,y\n",
        "\ufeffSOURCE;Target\r\na;b\r\n;\r\nb;c\r\n\r\nx;y\r\n",
        "source, target\na, b\nb, c\nx, y\n",
        "Edges of March\n\nsource,target\na,b\nb,c\nx,y\n",
    ],
)
def test_csv_as_people_save_it_gives_the_clean_result(con, tmp_path, saved):
    (tmp_path / "edges.csv").write_bytes(saved.encode())
    found = rows(con, "FROM leiden(?)", str(tmp_path / "edges.csv"))
    assert found == [("a", 0), ("b", 0), ("c", 0), ("x", 1), ("y", 1)]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("name,spend\na,1\n \nb,2\n", "same number of fields"),
        ("name,spend\na,1\nb,2\nTotal,3\n", "row of totals"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(con, tmp_path, saved, cause):
    (tmp_path / "rows.csv").write_text(saved)
    refuses(con, f"FROM kmeans('{tmp_path}/rows.csv', 2)", cause)
