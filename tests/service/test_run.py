import os
import signal
import subprocess
import sys

import duckdb
import pytest

import clusterql
from clusterql.service.cli import main
from clusterql.service.script import Script, ScriptError
from tests.conftest import EXAMPLE_TABLES
from tests.service.server.served import long_fit, until

JOB = """
CREATE TABLE IF NOT EXISTS groups AS FROM first_version($$FROM leiden('edges')$$) LIMIT 0;
CREATE UNIQUE INDEX IF NOT EXISTS groups_version_lock ON groups (version_lock);
INSERT INTO groups FROM next_version('groups', $$FROM leiden('edges', previous := 'groups')$$);
"""


@pytest.fixture
def file(tmp_path):
    with clusterql.connect(tmp_path / "shop.duckdb") as con:
        con.execute(f"{EXAMPLE_TABLES}; CREATE TABLE log (n INTEGER)")
    return tmp_path / "shop.duckdb"


def arguments(file, script, *options):
    file.with_name("job.sql").write_text(script)
    return ["run", str(file.with_name("job.sql")), "--db", str(file), *options]


def rows(file, query):
    with duckdb.connect(file) as con:
        return con.execute(query).fetchall()


@pytest.mark.parametrize(("first", "second"), [("2026-03-01", "2026-03-02"), ("2025", "2026")])
def test_one_script_serves_the_first_run_later_ones_and_retries(file, capsys, first, second):
    for as_of in (first, first, second, second):
        assert main(arguments(file, JOB, "--as-of", as_of)) == 0
    stored = rows(file, "SELECT DISTINCT version, CAST(version_as_of AS VARCHAR)[:10] FROM groups ORDER BY 1")
    assert stored == [(1, first), (2, second)]
    assert main(arguments(file, JOB, "--as-of", first)) == 1
    assert "job.sql:4: " in capsys.readouterr().err


def test_as_of_is_a_variable_too_and_queries_are_printed(file, capsys):
    assert main(arguments(file, "SELECT getvariable('as_of')::DATE + 1 AS next", "--as-of", "2026-03-01")) == 0
    assert "2026-03-02" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("COMMIT; -- é;\n\n/* x */ SELECT\n  nothing FROM log", "job.sql:4: Binder Error"),
        ("COMMIT;\nINSERT INTO log SELECT\n  nothing FROM log", "LINE 4:   nothing"),
        ("SELECT if(range = 999999, error('too many moved'), 0) FROM range(1000000)", "too many moved"),
        ("\nSELEC 1", "LINE 3: SELEC"),
        ("ROLLBACK", "job.sql:2: a script is one transaction"),
        ("FROM 'absent.csv'", "No files found"),
    ],
)
def test_a_failure_stores_nothing_and_names_its_line(file, capsys, rest, message):
    assert main(arguments(file, f"BEGIN; INSERT INTO log VALUES (1);\n{rest}")) == 1
    assert message in capsys.readouterr().err
    assert rows(file, "FROM log") == []


def test_a_mistyped_path_makes_no_database(tmp_path, capsys):
    file = tmp_path / "shpo.duckdb"
    assert main(arguments(file, "CREATE TABLE t AS SELECT 1")) == 2
    assert "--create" in capsys.readouterr().err
    assert not file.exists()
    assert main(arguments(file, "CREATE TABLE t AS SELECT 1", "--create")) == 0
    assert rows(file, "FROM t") == [(1,)]


def test_a_locked_file_is_worth_a_retry(file):
    with duckdb.connect(file):
        assert subprocess.run([sys.executable, "-m", "clusterql", *arguments(file, "SELECT 1")]).returncode == 75


def test_a_conflict_is_worth_a_retry(file):
    with clusterql.connect(file) as con:
        con.execute("INSERT INTO log VALUES (1)")
        con.execute("BEGIN; UPDATE log SET n = 2")
        assert main(arguments(file, "UPDATE log SET n = 3")) == 75


def test_a_run_that_another_overtook_is_worth_a_retry(file):
    assert main(arguments(file, JOB)) == 0
    with clusterql.connect(file) as con, con.cursor() as rival:

        def overtake() -> int:
            return clusterql.save(rival, "groups", "SELECT 1 AS node, 0 AS cluster")

        con.create_function("overtake", overtake, side_effects=True)
        file.with_name("job.sql").write_text(f"{JOB} SELECT overtake()")
        with pytest.raises(ScriptError) as raised:
            Script(file.with_name("job.sql")).run(con, None)
        assert raised.value.passing, raised.value


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_stops_a_fit_and_rolls_back(file):
    mark = file.with_name("started.csv")
    script = f"INSERT INTO log VALUES (1); COPY log TO '{mark}'; {long_fit()}"
    with subprocess.Popen([sys.executable, "-m", "clusterql", *arguments(file, script)]) as process:
        try:
            until(mark.exists)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1.5)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 143
        finally:
            process.kill()
    assert rows(file, "FROM log") == []
