"""Many clients, long fits, and clients that leave."""

import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pytest

import clusterql
from tests.service.server.served import long_fit, make_shop, serving, status, until

psycopg = pytest.importorskip("psycopg")


def send(pg, sql):
    """Without waiting for the answer."""
    pg.pgconn.send_query(sql.encode())
    pg.pgconn.flush()


def test_32_clients_get_right_answers_from_one_fit_for_each_call(server, pg, examples):
    calls = [f"FROM kmeans('customers', {k}, seed := 32) ORDER BY ALL" for k in range(2, 6)]
    wanted = [[row[-2:] for row in examples.execute(call).fetchall()] for call in calls]
    before = status(pg)["cache_misses"]
    with ExitStack() as stack, ThreadPoolExecutor(32) as pool:
        clients = [stack.enter_context(client) for client in pool.map(lambda _: server.connect(), range(32))]
        found = pool.map(lambda n: [row[-2:] for row in clients[n].execute(calls[n % 4])], range(32))
        assert list(found) == wanted * 8
        assert status(pg)["cache_misses"] == before + 4
        until(lambda: status(pg)["clients"] == 33)
        with pytest.raises(psycopg.OperationalError, match="too many clients"):
            for _ in range(8):
                stack.enter_context(server.connect())
        assert status(pg)["clients"] == 40
    until(lambda: status(pg)["clients"] == 1)


def test_short_queries_pass_long_fits_which_end_with_their_clients(server, pg):
    """There are more fits than DuckDB has threads."""
    count = min(pg.execute("SELECT current_setting('threads')").fetchone()[0] + 1, 8)
    clients = [server.connect() for _ in range(count)]
    for seed, client in enumerate(clients):
        send(client, long_fit(seed))
    until(lambda: status(pg)["running_fits"] == count)
    assert pg.execute("SELECT count(DISTINCT range % 7) FROM range(1000000)").fetchone() == (7,)
    assert pg.execute("SELECT max(cluster) FROM kmeans('customers', 2, seed := 9)").fetchone() == (1,)
    assert status(pg)["running_fits"] == count
    with socket.socket(fileno=socket.dup(clients[0].fileno())) as vanishing:
        vanishing.shutdown(socket.SHUT_RDWR)
    for client in clients:
        client.close()
    until(lambda: (status(pg)["running_fits"], status(pg)["clients"]) == (0, 1), 20)


def test_a_cancel_stops_only_its_own_clients_fit(server, pg):
    with server.connect() as first, server.connect() as second, ThreadPoolExecutor(2) as pool:
        answers = []
        for client in (first, second):  # the second waits for the first's fit
            answers.append(pool.submit(client.execute, long_fit()))
            until(lambda: status(pg)["running_fits"] == len(answers))
        misses = status(pg)["cache_misses"]
        first.cancel()
        assert "user request" in str(answers[0].exception(20))
        until(lambda: status(pg)["cache_misses"] == misses + 1)
        assert not answers[1].done()
        second.cancel()
        assert answers[1].exception(20).sqlstate == "57014"
        first.cancel()  # with nothing to stop
        assert first.execute("SELECT count(*) FROM range(10000000)").fetchone() == (10**7,)
    assert status(pg)["running_fits"] == 0


def test_a_timeout_stops_a_fit_and_duckdbs_own_work(server, pg):
    def time_out(sql, milliseconds):
        client.execute(f"SET statement_timeout = {milliseconds}")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
            client.execute(sql)

    with server.connect(options="-c statement_timeout=1h") as client:
        time_out("SELECT count(*) FROM range(1e13::BIGINT)", 200)
        misses, milliseconds = status(pg)["cache_misses"], 500
        while status(pg)["cache_misses"] == misses:  # until it lasts into the fit
            time_out(long_fit(), milliseconds := milliseconds * 2)
        assert status(pg)["running_fits"] == 0
        assert client.execute("RESET statement_timeout; SHOW statement_timeout").set_result(-1).fetchone() == ("1h",)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_result_streams_at_the_readers_pace(server):
    def work():
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]))

    def is_idle():
        before = work()
        time.sleep(0.3)
        return work() - before <= 1

    with server.connect() as reader:
        # A server that read ahead would come to the error, and never send the first row.
        rows = reader.cursor().stream("SELECT if(range < 2e7, range, error('read ahead')) FROM range(3e7::INT)")
        assert next(rows) == (0,)
        until(is_idle, 20)
        assert all(row == (number,) for number, row in zip(range(1, 30_000), rows, strict=False))
        rows.close()  # which cancels
        assert reader.execute("SELECT 1").fetchone() == (1,)


def test_a_vanished_writer_is_rolled_back(writable):
    with writable.connect() as pg:
        leaver = writable.connect()
        leaver.execute("BEGIN; UPDATE owners SET fee = 9")
        leaver.close()
        until(lambda: status(pg)["clients"] == 1)
        assert pg.execute("UPDATE owners SET fee = 2.25 WHERE fee = 2.25").rowcount == 1


def test_the_cache_follows_the_rows(writable):
    call = "SELECT list(cluster ORDER BY id) FROM kmeans('points', 2)"
    with writable.connect() as pg:
        pg.execute("CREATE TABLE points AS FROM (VALUES (1, 0.0), (2, 0.1), (3, 9.0)) t(id, x)")
        assert pg.execute(call).fetchone() == pg.execute(call).fetchone() == ([0, 0, 1],)
        pg.execute("UPDATE points SET x = 9 - x WHERE id <> 2")  # the two swap their values
        assert pg.execute(call).fetchone() == ([1, 0, 0],)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGHUP")
def test_versions_are_refreshed_under_read_only_clients(tmp_path):
    """Both ways: by the server's own job, and as Parquet that another process saves."""
    file, job, folder = make_shop(tmp_path), tmp_path / "job.sql", tmp_path / "shared"
    job.write_text("INSERT INTO communities FROM next_version('communities', $$FROM leiden('edges')$$)")
    with clusterql.connect() as writer:
        clusterql.save(writer, folder, "SELECT 1 AS node, 0 AS cluster")
        with serving(file, "--job", job, "--allow", folder, "--timeout", "1") as served, served.connect() as pg:

            def versions():
                sizes = pg.execute("SELECT count(*) FROM communities WHERE version > 1 GROUP BY version").fetchall()
                assert len(set(sizes)) == 1  # never a part of one
                return len(sizes) + 1

            pg.execute("SET statement_timeout = 0")
            served.signal(signal.SIGHUP)
            until(lambda: versions() == 3)
            job.write_text("DELETE FROM communities;\nFROM nowhere")
            served.signal(signal.SIGHUP)
            until(lambda: versions() == 3 and "job.sql:2: Catalog Error" in served.log.read_text())
            for sql in ("DELETE FROM communities", "SELECT nextval('serials')"):
                with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                    pg.execute(sql)
            for version in (2, 3):
                clusterql.save(writer, folder, "SELECT 1 AS node, 0 AS cluster")
                assert pg.execute(f"SELECT version FROM cluster_labels('{folder}/')").fetchall() == [(version,)]
            with pytest.raises(psycopg.errors.QueryCanceled):  # by the default timeout
                pg.execute("RESET ALL; SELECT pg_sleep(600)")


def test_jobs_run_by_the_clock_and_stop_with_the_server(tmp_path):
    file, job = tmp_path / "log.duckdb", tmp_path / "job.sql"
    duckdb.connect(file).execute("CREATE TABLE runs (as_of TIMESTAMP)").close()
    job.write_text("INSERT INTO runs VALUES (getvariable('as_of')); SELECT pg_sleep(600 * (count(*) - 1)) FROM runs")
    with serving(file, "--job", job, "--every", "1s") as served:
        pg = served.connect()
        until(lambda: pg.execute("FROM runs").fetchall())
        send(pg, "SELECT pg_sleep(600)")
        time.sleep(1.2)  # into the second run
    pg.close()
    with duckdb.connect(file) as con:
        assert con.execute("SELECT microsecond(as_of) % 1000000 FROM runs").fetchall() == [(0,)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_the_server_exits_once_its_database_has_failed(tmp_path):
    import resource

    file, job = tmp_path / "full.duckdb", tmp_path / "job.sql"
    duckdb.connect(file).execute("CREATE TABLE t (x DOUBLE)").close()
    job.write_text("CHECKPOINT")
    with serving(file, "--write", "--job", job, exit_status=1) as served, served.connect() as pg:
        pg.execute("INSERT INTO t SELECT random() FROM range(100000)")
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, [file.stat().st_size] * 2)  # as a full disk
        served.signal(signal.SIGHUP)
        served.process.wait(30)
    assert "invalidated" in served.log.read_text()
    with duckdb.connect(file) as con:
        assert con.execute("SELECT count(*) FROM t").fetchall() == [(100000,)]
