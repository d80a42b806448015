"""Real drivers and tools, each of which is skipped where it is not installed."""

import asyncio
import os
import shutil
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from clusterql.udfs.declaration import FUNCTIONS
from tests.service.server.served import status

JDBC = Path("/usr/share/java/postgresql.jar")


@pytest.mark.skipif(not shutil.which("psql"), reason="needs psql")
@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (r"\dt", ["main|customers|table|clusterql", "main|pets|table|clusterql"]),
        (r"\dt other.*", ["other|notes|table|clusterql"]),
        (r"\d", ["main|segments|view|clusterql", "main|owners|table|clusterql"]),
        (r"\l", ["shop|clusterql|UTF8|C|C"]),
        (r"\dn", ["main|clusterql", "other|clusterql"]),
        (r"\di", ["main|pets_born|index|clusterql|pets"]),
        (r"\d owners", ["name|text||not null|", "fee|numeric(8,2)|||1.5", "tags|text[]|||", "home|json|||"]),
        (r"\d+ owners", ["In full"]),
        (r"\d pets", ["born|date|||"]),
        (r"\d+ segments", ["cluster|integer"]),
        ("SELECT 'a;b'; SELECT count(DISTINCT cluster) FROM segments -- ;", ["3"]),
    ],
)
def test_psql(server, command, lines):
    environment = os.environ | {f"PG{name.upper()}": str(value) for name, value in server.login.items()}
    done = subprocess.run(["psql", "-XA", "-c", command], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line for line in lines if line not in done.stdout] == []


def test_every_function_is_available_and_a_repeat_fits_nothing(pg):
    """DESCRIBE runs each plan past the guard, without compiling every engine."""
    for function in (function for function in FUNCTIONS if "'examples/" not in function.example):
        assert pg.execute(f"DESCRIBE {function.example}").fetchall(), function.name
    calls = ["FROM cluster_changes('communities')", "FROM kmeans_model('customers', 2)", "FROM leiden('edges')"]
    first = [pg.execute(call).fetchall() for call in calls]
    misses = status(pg)["cache_misses"]
    assert [pg.execute(call).fetchall() for call in calls] == first
    assert status(pg)["cache_misses"] == misses


def test_psycopg_prepares_pipelines_and_reads_by_cursor(server):
    with server.connect(autocommit=False) as pg:
        for k in [2, 3] * 4:
            assert pg.execute("SELECT max(cluster) + 1 FROM kmeans(%s, %s)", ["customers", k]).fetchall() == [(k,)]
        assert pg.execute("SELECT id FROM pets WHERE born = %s", ["2020-02-29"]).fetchall() == [(1,)]
        assert pg.execute("SELECT name FROM owners WHERE id = ANY(%s)", [[2, 5]]).fetchall() == [("Bo",)]
        with pg.pipeline():
            answers = [pg.execute("SELECT %s + 1", [number]) for number in range(3)]
        assert [answer.fetchone()[0] for answer in answers] == [1, 2, 3]
        with pg.cursor("slow") as cursor:
            cursor.execute("FROM range(%s)", [30_000])
            assert cursor.fetchmany(2) == [(0,), (1,)]
            assert pg.execute("SELECT 1").fetchall() == [(1,)]
            assert cursor.fetchall() == [(number,) for number in range(2, 30_000)]
        with pg.cursor("lasting", withhold=True) as cursor:
            cursor.execute("FROM range(3)")
            pg.commit()
            assert cursor.fetchall() == [(0,), (1,), (2,)]
        pg.rollback()


def test_asyncpg_learns_the_types_of_parameters(server):
    asyncpg = pytest.importorskip("asyncpg")

    async def ask():
        async with asyncpg.create_pool(**server.login, min_size=1, max_size=1) as pool:
            found = "SELECT name, fee, tags FROM owners JOIN pets ON owner = owners.id WHERE born > $1 AND fee > $2"
            row = await pool.fetchrow(f"{found} AND name LIKE $3 LIMIT $4", date(2020, 1, 1), Decimal("2.245"), "A%", 1)
            assert tuple(row) == ("Ada", Decimal("2.25"), ["a b", None])
            assert tuple(await pool.fetchrow("SELECT $1, $2 + 1, $3::int8[]", "it's", 2, [7])) == ("it's", 3, [7])
            assert await pool.fetchval("SELECT list(id ORDER BY id) FROM owners WHERE id = ANY($1)", [1, 2]) == [1, 2]
            sizes = "SELECT count(DISTINCT cluster) FROM kmeans('customers', $1, seed := $2) WHERE cluster >= $3"
            assert await pool.fetchval(sizes, 3, 1, 1) == 2
            with pytest.raises(asyncpg.UndefinedTableError):
                await pool.fetch("FROM nowhere WHERE a = $1", 1)
            async with pool.acquire() as con, con.transaction(isolation="repeatable_read", readonly=True):
                assert [row[0] async for row in con.cursor("FROM range($1::int)", 120)] == list(range(120))

    asyncio.run(ask())


def test_sqlalchemy_reflects(server):
    pytest.importorskip("psycopg")
    alchemy = pytest.importorskip("sqlalchemy")
    engine = alchemy.create_engine("postgresql+psycopg://", connect_args=server.login, poolclass=alchemy.NullPool)
    inspector, tables = alchemy.inspect(engine), alchemy.MetaData()
    assert inspector.get_schema_names() == ["main", "other"]
    assert inspector.get_table_names("other") == ["notes"]
    assert inspector.get_view_names() == ["segments"]
    assert "kmeans" in inspector.get_view_definition("segments")
    assert not inspector.has_table("notes")
    tables.reflect(engine, views=True)
    owners, pets, segments = (tables.tables[name] for name in ("owners", "pets", "segments"))
    assert [str(column.type) for column in owners.c] == ["INTEGER", "TEXT", "NUMERIC(8, 2)", "ARRAY", "JSON"]
    assert (owners.comment, owners.c.name.comment, owners.c.name.nullable) == ("Who pays", "In full", False)
    assert list(pets.primary_key) == [pets.c.id]
    assert [key.column for key in pets.foreign_keys] == [owners.c.id]
    assert [(index.name, list(index.columns)) for index in pets.indexes] == [("pets_born", [pets.c.born])]
    with engine.connect() as con:
        assert con.scalar(alchemy.select(owners.c.home).join(pets).where(pets.c.born > date(2020, 1, 1))) == {
            "town": "Bath"
        }
        assert con.scalar(alchemy.select(alchemy.func.max(segments.c.cluster))) == 2


@pytest.mark.skipif(not (JDBC.exists() and shutil.which("javac")), reason="needs a JDK and libpostgresql-jdbc-java")
def test_jdbc(server):
    address = f"jdbc:postgresql://127.0.0.1:{server.port}/shop"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", JDBC, Path(__file__).with_name("Clients.java"), address]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert {"owners:TABLE", "segments:VIEW"} <= set(found.pop("tables").split(","))
    assert "timestamptz" in found.pop("types")
    assert found == {
        "catalogs": "shop",
        "schemas": "main,other,pg_catalog",
        "remarks": "Who pays",
        "columns": "id:int4:NO,name:text:NO,fee:numeric:YES,tags:_text:YES,home:json:YES",
        "decimal": "8:2",
        "primary": "id:1",
        "foreign": "owner:owners:id",
        "indexes": "id:f,born:t",
        "functions": "",
        "procedures": "",
        "privileges": "DELETE,INSERT,REFERENCES,SELECT,TRIGGER,TRUNCATE,UPDATE",
        "keywords": "false",
        "session": "main,2,true",
        **{f"run{run}": f"{2 + run % 2}:2020-02-29:2.25" for run in range(8)},
        "tags": "[a b, null]",
        "described": 'numeric,{"town":"Bath"}',
        "sum": str(sum(range(25000))),
    }
