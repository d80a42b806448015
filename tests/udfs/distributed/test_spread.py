"""Groups, values of k, restarts and DTW tiles on workers give what they give here, bit for bit."""

import pickle

import duckdb
import pytest

import clusterql
from clusterql.engine import runtime
from clusterql.udfs.method import Method
from tests import data

TABLES = """
    CREATE TABLE points AS SELECT i AS id, i % 40 AS shop, i // 40 % 3 AS month,
        CASE WHEN i % 97 > 0 THEN i % 7 + hash(i) % 1000 / 500 END AS x, hash(-i) % 1000 / 300 AS y
        FROM range(2400) t(i);
    CREATE TABLE curves AS SELECT s AS series_id, t, sin(t / (2 + s % 5)) + hash(s, t) % 4 / 4 AS value
        FROM range(600) a(s), range(14) b(t) WHERE t < 10 + s % 5;
    CREATE TABLE links AS SELECT i % if(i < 9000, 3, 300) AS shop, hash(i) % 40 AS source, hash(-i) % 40 AS target
        FROM range(90000) t(i);
    CREATE TABLE notes AS SELECT i AS id, i % 3 AS shop,
        string_agg(chr(97 + (i % 4)::INT) || 'word' || chr(97 + (hash(i, w) % 9)::INT), ' ' ORDER BY w) AS text
        FROM range(120) a(i), range(12) b(w) GROUP BY i;
"""
XY = "columns := ['x', 'y']"


@pytest.fixture
def both(con, remote):
    """Runs a query with and without the scheduler."""
    for one in (con, remote):
        one.execute(TABLES)
    return lambda query: [one.sql(f"FROM {query}").fetchall() for one in (con, remote)]


@pytest.mark.parametrize(
    "query",
    [
        f"kmeans('points', 3, {XY}, per := 'shop')",
        f"kmeans_model('points', {XY}, per := 'month')",
        f"kmeans('points', 3, {XY}, per := 'shop', period := 'month', smooth := 0.5)",
        f"kmeans('points', 3, {XY}, per := 'shop', previous := $$SELECT id, shop, id % 3 AS cluster FROM points$$)",
        "leiden('links', per := 'shop')",
        "bisect('notes', 2, per := 'shop')",
        f"choose_k('points', {XY})",
        f"choose_k('points', {XY}, k_max := 3, per := 'month')",
        "choose_k('SELECT i % 3 AS x FROM range(90) t(i)', k_max := 40)",
        "choose_k('notes', 'bisect')",
        f"kmeans('points', 9, {XY}, restarts := 12)",
        f"gmm('points', 4, {XY}, restarts := 6)",
        f"kmedoids('points', 4, {XY}, restarts := 5)",
        "hmm_segment('SELECT i AS t, i // 50 % 2 + sin(i) / 4 AS value FROM range(400) t(i)', 2, restarts := 4)",
        "lda('notes', 4, restarts := 4)",
        "dtw_pairs('curves')",
        "dtw_pairs('curves', top := 3, band := 2)",
    ],
)
def test_the_same_rows(both, tasks_run, query):
    here, there = both(query)
    assert here
    assert here == there
    assert sum(tasks_run()) > 2


def test_the_workers_do_every_fit(con, remote, tasks_run, monkeypatch):
    query = f"FROM kmeans('{data.path('letters')}', 4, per := 'label')"
    expected = con.sql(query).fetchall()
    monkeypatch.delattr(Method, "run")
    assert remote.sql(query).fetchall() == expected
    assert all(tasks_run())


def test_many_groups_are_few_tasks(both, tasks_run):
    here, there = both("kmeans('SELECT i // 3 AS shop, sin(i) AS x FROM range(6000) t(i)', 1, per := 'shop')")
    assert here == there
    assert 2 < sum(tasks_run()) < 20


def test_tiny_work_stays_here(client, tasks_run):
    with clusterql.connect(scheduler=client) as con:
        con.execute(TABLES).execute("FROM kmeans('points', 2, per := 'month', columns := ['y'])").fetchall()
    assert not any(tasks_run())


def test_a_task_is_sent_once(client, eager, monkeypatch):
    from clusterql.udfs.distributed import tasks
    from clusterql.udfs.distributed.workers import DaskWorkers

    sizes, dumps, large = [], tasks.dumps, bytes(20_000_000)
    monkeypatch.setattr(
        "clusterql.udfs.distributed.workers.dumps", lambda value: sizes.append(len(packed := dumps(value))) or packed
    )
    with runtime.using(runtime.Runtime(workers=DaskWorkers(client))):
        assert list(runtime.spread(lambda i: len(large) + i, range(50))) == [len(large) + i for i in range(50)]
    assert sum(sizes) < 1.01 * len(large)


def test_kernels_travel_by_name(client):
    from clusterql.engine.vectors.hartigan import _sweep
    from clusterql.udfs.distributed import tasks

    packed = tasks.dumps(_sweep)
    assert len(packed) < 200
    assert pickle.loads(packed) is _sweep


def test_bad_input_on_a_worker_gives_the_same_message(con, remote, tasks_run):
    rows = "SELECT i % 9 AS shop, if(i = 50, 'inf'::DOUBLE, i) AS x FROM range(90) t(i)"
    messages = []
    for one in (con, remote):
        with pytest.raises(duckdb.Error, match="infinite value") as caught:
            one.sql(f"FROM kmeans($${rows}$$, 2, per := 'shop')").fetchall()
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert any(tasks_run())


def test_a_killed_worker_changes_nothing(both, kill_worker):
    kill_worker(2)
    here, there = both(f"kmeans('points', 5, {XY}, per := 'shop', restarts := 20)")
    assert here == there
