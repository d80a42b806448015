"""k-means and GMM on files that the workers read."""

import duckdb
import numpy as np
import pytest

from clusterql.udfs import frames
from tests import data

ROWS = """
    SELECT i AS id, 'n' || i % 3 AS name, i % 4 AS region,
        CASE WHEN i % 101 > 0 THEN exp(i % 5 + hash(i) % 1000 / 700) END AS x,
        (i % 5 * 700 + hash(-i) % 1000)::INT - 5 AS y,
        CASE WHEN i >= 30000 THEN [sin(i % 5) + hash(i, 1) % 100 / 400, cos(i % 5), i % 2] END::FLOAT[] AS v
    FROM range(70000) t(i)
"""
XY = "columns := ['x', 'y']"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("it's")
    duckdb.connect().execute(f"""
        COPY ({ROWS}) TO $${made}/one.parquet$$ (ROW_GROUP_SIZE 8192);
        COPY ({ROWS}) TO $${made}/many$$ (FORMAT parquet, PARTITION_BY region)
    """)
    return made


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def assert_alike(here, there):
    """The same labels and columns, and numbers up to rounding."""
    assert here.schema == there.schema
    for name in here.column_names:
        if name in ("cluster_distance", "cluster_probability", "cluster_memberships"):
            one, other = (frames.from_arrow(table[name].combine_chunks()) for table in (here, there))
            np.testing.assert_allclose(getattr(one, "values", one), getattr(other, "values", other), 1e-6, 1e-9)
        else:
            assert here[name].equals(there[name]), name


@pytest.mark.parametrize(
    "query",
    [
        f"kmeans('one.parquet', 5, {XY}, transform := 'log')",
        "kmeans('many/', 4, columns := ['x', 'y', 'region'], scale := false)",
        "kmeans('one.parquet', 5, metric := 'cosine')",
        f"gmm('many/*/*.parquet', 3, {XY}, transform := 'log')",
    ],
)
def test_the_result_is_the_ordinary_one(con, remote, tasks_run, monkeypatch, query):
    here = con.sql(f"FROM {query}").to_arrow_table()
    assert here["cluster"].null_count
    monkeypatch.delattr("clusterql.udfs.inputs.vectors.Vectors.load")
    assert_alike(here, remote.sql(f"FROM {query}").to_arrow_table())
    assert all(tasks_run())


def test_the_model_is_the_ordinary_one(con, remote):
    query = f"FROM kmeans_model('{data.path('drift_interchanging_rbf')}', 15)"
    exact = f"SELECT cluster, size, model_columns, model_state.settings, model_state.scaling {query}"
    close = f"SELECT centroid.x, centroid.y {query}"
    assert con.sql(exact).fetchall() == remote.sql(exact).fetchall()
    np.testing.assert_allclose(con.sql(close).fetchall(), remote.sql(close).fetchall(), 1e-12)


def test_files_workers_and_a_killed_one_change_no_bit(remote, kill_worker, tasks_run, monkeypatch, client):
    query = f"FROM kmeans_model('{{}}', 6, {XY})"
    with monkeypatch.context() as patch:
        alone = {"workers": min(client.nthreads()), "allow_other_workers": False}
        patch.setattr(client, "map", lambda *given, spread=client.map, **named: spread(*given, **named | alone))
        expected = remote.sql(query.format("one.parquet")).fetchall()
    assert min(tasks_run()) == 0
    kill_worker(12)  # in the rounds, when the sorted parts are all that is held
    assert remote.sql(query.format("many/")).fetchall() == expected


@pytest.mark.parametrize(
    "query",
    [
        "kmeans('one.parquet', 2, columns := ['name', 'y'])",
        f"kmeans('one.parquet', 2, {XY}, sample := 500)",
        f"kmeans($$FROM 'one.parquet'$$, 2, {XY})",
    ],
)
def test_other_calls_take_the_ordinary_way(con, remote, tasks_run, query):
    assert remote.sql(f"FROM {query}").to_arrow_table().equals(con.sql(f"FROM {query}").to_arrow_table())
    assert not any(tasks_run())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("if(i = 7, 'inf'::DOUBLE, i) AS x", "infinite value"),
        ("i AS x, NULL::DOUBLE AS y", "NULL in every row"),
        ("range(2 + i // 30000) AS v", "must have one length"),
        ("i AS x, i || ',5' AS y", "numbers as text"),
    ],
)
def test_bad_input_gives_the_ordinary_message(con, remote, rows, message):
    con.execute(f"COPY (SELECT {rows} FROM range(40000) t(i)) TO 'bad.parquet'")
    messages = []
    for one in (con, remote):
        with pytest.raises(duckdb.Error, match=message) as caught:
            one.sql("FROM kmeans('bad.parquet', 2)").fetchall()
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("rows", ["NULL::DOUBLE AS x FROM range(9)", "1 AS x LIMIT 0", "i % 3 AS x FROM range(9) t(i)"])
def test_few_rows_or_none(con, remote, rows):
    con.execute(f"COPY (SELECT {rows}) TO 'few.parquet'")
    query = "FROM kmeans('few.parquet', 5)"
    assert remote.sql(query).fetchall() == con.sql(query).fetchall()


def test_a_file_that_workers_lack(remote, monkeypatch):
    monkeypatch.setattr("clusterql.udfs.distributed.parquet_fit.abspath", lambda path: f"elsewhere/{path}")
    with pytest.raises(duckdb.Error, match=r"kmeans: a worker does not see 'elsewhere/one\.parquet'"):
        remote.sql("FROM kmeans('one.parquet', 2)").fetchall()
