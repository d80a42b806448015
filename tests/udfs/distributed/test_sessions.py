"""A connection's scheduler: whose it is, and what happens when it fails."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import clusterql
from clusterql.udfs.distributed import sessions

GROUPS = "FROM kmeans('SELECT i % 4 AS shop, sin(i) AS x FROM range(80) t(i)', 2, per := 'shop')"
# Each group takes minutes.
ENDLESS = """FROM kmeans('SELECT i % 4 AS shop, sin(i) AS x, cos(i * i) AS y FROM range(40000) t(i)', 200,
    per := 'shop', restarts := 10000)"""


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def impatient():
    with pytest.importorskip("dask").config.set({"clusterql.timeout": 1}):
        yield


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[distributed\]"'):
        clusterql.connect(scheduler="tcp://127.0.0.1:8786")


def test_cursors_inherit_it_and_other_connections_do_not(client, eager, tasks_run, tmp_path):
    database, file = tmp_path / "shared.duckdb", tmp_path / "rows.parquet"
    with clusterql.connect(database, scheduler=client.scheduler.address) as own, clusterql.connect(database) as other:
        own.execute(f"COPY (SELECT sin(i) AS x FROM range(99) t(i)) TO '{file}'")
        for con, used in (
            (other, False),
            (own.cursor(), True),
            (other.cursor(), False),
            (clusterql.register(own), True),
        ):
            for query in (GROUPS, f"FROM kmeans('{file}', 2)"):
                con.sql(query).fetchall()
                assert any(tasks_run()) == used


def test_it_goes_with_its_connection(client):
    gc.collect()
    before = sessions.with_scheduler(), len(client.cluster.scheduler.clients)
    con = clusterql.register(duckdb.connect(), scheduler=client.scheduler.address)
    assert len(sessions.with_scheduler()) == len(before[0]) + 1
    del con
    gc.collect()
    assert sessions.with_scheduler() == before[0]
    until(lambda: len(client.cluster.scheduler.clients) <= before[1])


@pytest.mark.parametrize("way", ["interrupt", "ctrl_c"])
def test_stopping_frees_the_workers(client, remote, way):
    def busy():
        return sum(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())

    def stop():
        try:
            until(lambda: busy() == 2)
        finally:
            remote.interrupt() if way == "interrupt" else os.kill(os.getpid(), signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(stop)
        with pytest.raises((duckdb.Error, KeyboardInterrupt, RuntimeError)) as caught:
            remote.sql(ENDLESS).fetchall()
        stopped.result()
    assert "interrupt" in repr(caught.value).lower()
    until(lambda: not busy() and not client.cluster.scheduler.tasks)
    assert len(remote.sql(GROUPS).fetchall()) == 80


def test_a_worker_with_another_version(remote, monkeypatch):
    monkeypatch.setattr("clusterql.udfs.distributed.tasks.VERSION", "0.0.1")
    with pytest.raises(duckdb.Error, match=r"kmeans: the worker tcp://\S+ has clusterql .*Install clusterql 0\.0\.1"):
        remote.sql(GROUPS).fetchall()


def test_a_worker_without_clusterql(client, remote):
    package = "clusterql.udfs.distributed"
    client.run(lambda: sys.modules.update({"hidden": sys.modules.get(package), package: None}))
    try:
        with pytest.raises(duckdb.Error, match=r"the worker tcp://\S+ cannot import clusterql"):
            remote.sql(GROUPS).fetchall()
    finally:
        client.run(
            lambda: sys.modules.update({package: m}) if (m := sys.modules.pop("hidden")) else sys.modules.pop(package)
        )


def test_a_scheduler_without_workers_and_then_gone(new_cluster, eager, impatient):
    with new_cluster(0) as cluster:
        con = clusterql.connect(scheduler=cluster.scheduler_address)
        with pytest.raises(duckdb.Error, match="kmeans: the Dask scheduler has no workers"):
            con.sql(GROUPS).fetchall()
        until(lambda: not cluster.scheduler.tasks)
        closer = threading.Thread(target=lambda: (until(lambda: cluster.scheduler.tasks), cluster.close()))
        closer.start()
        for _ in ("while it waits", "afterwards"):
            with pytest.raises(duckdb.Error, match="kmeans: the Dask scheduler has gone"):
                con.sql(GROUPS).fetchall()
            closer.join()
    assert con.sql("FROM kmeans('SELECT 1 AS x', 1)").fetchall() == [(1, 0, 0)]


def test_an_address_where_no_scheduler_is(impatient):
    pytest.importorskip("distributed")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="found no Dask scheduler at"):
            clusterql.connect(scheduler=f"tcp://127.0.0.1:{taken.getsockname()[1]}")
    with pytest.raises(TypeError, match="an address such as"):
        clusterql.connect(scheduler=8786)
