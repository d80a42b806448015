"""What the server refuses."""

import shutil
import socket
import struct
import subprocess
import sys

import duckdb
import pytest

from clusterql.service.cli import main
from clusterql.service.commands import serve
from tests.service.server.served import serving

psycopg = pytest.importorskip("psycopg")
pytest.importorskip("pg_mimic")

DENIED, READ_ONLY = "42501", "25006"
# Refused as statements, and as the query argument of a function.
QUERIES = [
    "FROM '{home}/secret.csv'",
    "FROM read_csv('{home}/open/../secret.csv')",
    "FROM glob('{home}/*')",
    "FROM read_blob('{home}/shop.duckdb')",
    "FROM read_text('{home}/open/links.csv')",
    "FROM read_csv('{home}/shop.duckdb', ignore_errors = true)",
    "FROM read_csv(['{home}/open/links.csv', '{home}/shop.duckdb'])",
    "FROM read_csv('{home}/shop.duckdb.csv'[:-5])",
    "WITH a AS (COPY edges TO '{home}/open/out.csv') SELECT 1, 2",
    "FROM read_bayon('{home}/shop.duckdb')",
    "FROM query('FROM ' || 'edges')",
    'FROM system.main."Enable_Logging" /* */ ()',
    "FROM `enable_profiling`()",
    "FROM checkpoint\u00a0()",
    "FROM json_execute_serialized_sql('')",
    "SELECT json_serialize_plan('SELECT 1')",
    "SELECT _clusterql_step('{{}}', '', 1, true, 1)",
    "SELECT (1)._CLUSTERQL_plan()",
    "SELECT _clusterql_predict(1, 1, 1, 1), _clusterql_note(1, '', ''), _clusterql_open('', '', true)",
]
STATEMENTS = [
    "COPY edges TO '{home}/open/out.csv'",
    "EXPLAIN ANALYZE COPY edges TO '{home}/open/out.csv'",
    "EXPORT DATABASE '{home}/open'",
    "EXPLAIN (ANALYZE) SET GLOBAL TimeZone = 'Asia/Tokyo'",
    "ATTACH '{home}/open/new.duckdb'",
    "INSTALL httpfs",
    "PRAGMA enable_profiling",
    "CHECKPOINT",
    "CALL enable_logging()",
    "SET threads = 1",
    "SET enable_external_access = true",
    "SET GLOBAL TimeZone = 'Asia/Tokyo'",
    "EXPLAIN ANALYZE SET GLOBAL TimeZone = 'Asia/Tokyo'",
    "PREPARE p AS SELECT 1",
    "CREATE SECRET (TYPE http)",
    "CREATE TEMP MACRO _clusterql_session() AS 'another'",
    "FROM enable_logging pg_catalog.()",
    "SELECT main.'_clusterql_plan'(1)",
    "FROM leiden('{home}/secret.csv')",
    "FROM leiden('edges', previous := '{home}/')",
]
WRITES = [
    "DELETE FROM edges",
    "CREATE TEMP TABLE t AS SELECT 1",
    "CREATE TABLE t AS PIVOT pets ON id",
    "DROP MACRO TABLE kmeans",
    "EXPLAIN ANALYZE DELETE FROM edges",
    "BEGIN READ WRITE; DELETE FROM edges",
    "SET default_transaction_read_only = off; DELETE FROM edges",
    "SELECT nextval('serials')",
    "FROM leiden($$SELECT nextval('serials') AS source, 1 AS target$$)",
]


def code(pg, sql, *values):
    with pytest.raises(psycopg.Error) as raised:
        pg.execute(sql, values or None)
    pg.execute("ROLLBACK")
    return raised.value.sqlstate


@pytest.mark.parametrize("which", ["server", "writable"])
def test_files_settings_and_internals_are_out_of_reach(which, request, home):
    with request.getfixturevalue(which).connect() as pg:
        for sql in (text.format(home=home) for text in STATEMENTS + QUERIES):
            assert code(pg, sql) == DENIED, sql
        for sql in (text.format(home=home) for text in QUERIES):
            assert code(pg, "FROM leiden(%s || %s)", sql[:12], sql[12:]) == DENIED, sql
    assert [file.name for file in (home / "open").iterdir()] == ["links.csv"]


def test_an_allowed_folder_can_be_read(pg, home):
    file = f"{home}/open/links.csv"
    for source in (f"'{file}'", f"read_csv(['{home}/open/*.csv'], header = true)", f"leiden('{file}') LIMIT 2"):
        assert len(pg.execute(f"FROM {source}").fetchall()) == 2
    assert pg.execute("SELECT name FROM (SELECT 'pg_class::name' AS name)").fetchone() == ("pg_class::name",)
    assert pg.execute("SELECT 'copy _clusterql_step(' AS \"copy\", 1 AS query -- read_blob(").fetchone()[1] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the lock that does this is Linux's")
def test_the_served_file_stays_locked_whatever_is_read(pg, home):
    """A process loses its lock on a file when it closes any descriptor of it."""
    for sql in (f"FROM '{home}/shop.duckdb'", f"FROM leiden('\"{home}/shop.duckdb\"')"):
        assert code(pg, sql)
    with pytest.raises(duckdb.IOException, match="lock"):
        duckdb.connect(home / "shop.duckdb")


def test_nothing_is_written(pg):
    for sql in WRITES:
        assert code(pg, sql) == READ_ONLY, sql
    assert code(pg, "WITH gone AS (DELETE FROM edges RETURNING *) FROM gone")
    assert pg.execute("SELECT count(*) > 0 FROM edges").fetchone() == (True,)


def test_settings_and_macros_are_each_clients_own(writable):
    asked = "SELECT TIMESTAMPTZ '2026-01-01 00:00Z'::VARCHAR, current_schema(), getvariable('v'), max(cluster) FROM "
    asked += "kmeans('main.customers', 2)"
    with writable.connect() as one, writable.connect() as other:
        one.execute("SET timezone TO 'Asia/Tokyo'; SET search_path = \"$user\", other; SET VARIABLE v = 1")
        one.execute("CREATE OR REPLACE TEMP MACRO kmeans(a, b) AS TABLE SELECT 7 AS cluster")
        assert one.execute(asked).fetchone() == ("2026-01-01 09:00:00+09", "other", 1, 7)
        assert one.info.parameter_status("TimeZone") == "Asia/Tokyo"
        assert other.execute(asked).fetchone() == ("2026-01-01 00:00:00+00", "main", None, 1)


@pytest.mark.parametrize(
    "login", [{"password": "wrong"}, {"user": "postgres"}, {"user": "other", "password": "\u00ad"}]
)
def test_only_the_user_with_the_password_gets_in(server, login):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect(**login)


def test_the_password_goes_by_scram(server):
    server.connect(require_auth="scram-sha-256").close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_with_tls_plain_connections_are_refused_and_a_password_is_made_up(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    duckdb.connect(tmp_path / "empty.duckdb").close()
    with serving(tmp_path / "empty.duckdb", "--tls-cert", certificate, "--tls-key", key, password="") as served:
        assert len(served.password) >= 20
        with served.connect(sslmode="verify-full", sslrootcert=certificate) as pg:
            assert len(pg.execute("FROM range(100000)").fetchall()) == 100_000
        with pytest.raises(psycopg.OperationalError, match="only connections with TLS"):
            served.connect(sslmode="disable")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "needs --tls-cert"),
        (["--host", ""], "needs --tls-cert"),
        (["--tls-cert", "none.pem"], "PEM files"),
        (["--allow", "."], "holds the served file"),
        (["--allow", "none"], "no folder"),
        (["--job", "none.sql"], "none.sql"),
        (["--every", "1h"], "needs a --job"),
    ],
)
def test_it_refuses_to_start(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("asyncio.run", lambda _: pytest.fail("it would have listened"))
    duckdb.connect("empty.duckdb").close()
    assert main(["serve", "empty.duckdb", *options]) == 2
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(serve, "find_spec", lambda _: None)
    assert main(["serve", "any.duckdb"]) == 1
    assert 'pip install ".[server]"' in capsys.readouterr().err


def test_the_limit_on_a_message(server):
    with server.connect() as pg:
        assert pg.execute("SELECT length(%s)", ["x" * 2**20]).fetchone() == (2**20,)
        with socket.socket(fileno=socket.dup(pg.fileno())) as raw:
            raw.settimeout(30)
            raw.sendall(b"Q" + struct.pack("!i", 2**24 + 5))
            assert b"over the limit of 16,777,216" in raw.recv(1000)
            raw.setblocking(False)
        pg.close()
    with socket.create_connection(("127.0.0.1", server.port)) as stranger:
        stranger.sendall(struct.pack("!ii", 20_000, 3 << 16))
        assert b"over the limit of 10,000" in stranger.recv(1000)


def test_a_stranger_has_little_time():
    import asyncio

    from clusterql.service.server import limits
    from clusterql.service.server.listener import Listener

    async def linger():
        async with await asyncio.start_server(Listener(None, "password", None, 1).accept, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            assert await asyncio.wait_for(reader.read(), 30) == b""
            writer.close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "GREETING_SECONDS", 0.05)
        asyncio.run(linger())
