"""Real `dbt build` on a copy of the example project."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import clusterql
from tests.sql_checks import column, refuses, rows, value

pytestmark = pytest.mark.skipif(not find_spec("dbt"), reason="dbt is not installed")

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"
OFFLINE = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
# Built on other threads beside the example's: histories with arguments, of an ephemeral model, and with no as_of.
MODELS = {
    "rooms": """{{ config(materialized='ephemeral') }}
                SELECT 'it''s ' || wing AS wing, * EXCLUDE (wing) FROM {{ ref('messages') }}, range(2) r(wing)""",
    "wings": """{% call clusterql_history(key=['node'], per='wing', memory=3, as_of=var('as_of')) %}
                FROM leiden('{{ ref("rooms") }}', per := 'wing', previous := {{ clusterql_previous() }}) -- a remark
                {% endcall %}""",
    "undated": """{{ config(schema='more', alias='Every Run') }}
                  {% call clusterql_history() %} FROM leiden('{{ ref("messages") }}') {% endcall %}""",
}


def python(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DBT_")} | OFFLINE
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def build(project, as_of, *more):
    """The run, and the nodes that did not succeed."""
    results = project / "target" / "run_results.json"
    results.unlink(missing_ok=True)
    run = python(project, "-m", "dbt.cli.main", "build", "--vars", f"{{as_of: {as_of}}}", *more)
    assert results.exists(), run.stdout + run.stderr
    statuses = {node["unique_id"].split(".")[2]: node["status"] for node in json.loads(results.read_text())["results"]}
    return run, {name: status for name, status in statuses.items() if status not in ("success", "pass")}


def test_each_run_adds_a_version_until_too_many_members_move(tmp_path):
    leftovers = shutil.ignore_patterns("*.duckdb*", "target", "logs", "macros")
    project = shutil.copytree(EXAMPLE, tmp_path / "office", ignore=leftovers)
    for name, text in MODELS.items():
        (project / "models" / f"{name}.sql").write_text(text)
    assert python(project, "-m", "clusterql.service.dbt").returncode == 0

    for as_of, *more in (["2026-03-01"], ["2026-03-02"], ["2026-03-02", "--full-refresh"]):
        run, failed = build(project, as_of, *more)
        assert (run.returncode, failed) == (0, {}), run.stdout
        assert ("keeps its versions" in run.stdout) == bool(more)
    with clusterql.connect(project / "office.duckdb") as con:
        versions = (
            "SELECT version, day(as_of), items, clusters, query LIKE '%previous := NULL%' FROM cluster_versions(?)"
        )
        assert rows(con, versions, "teams") == [(1, 1, 61, 4, True), (2, 2, 62, 4, False)]
        assert rows(con, versions, "wings") == [(1, 1, 122, 8, True), (2, 2, 124, 8, False)]
        assert value(con, 'SELECT max(version) FROM main_more."Every Run"') == 3
        assert rows(con, "SELECT node, change FROM cluster_diff('teams')") == [(7, "moved"), (61, "added")]
        refuses(con, "INSERT INTO teams FROM teams WHERE version = 2", "Duplicate key", "version_lock")

    run, failed = build(project, "2026-03-10", "--store-failures")
    assert (run.returncode, failed) == (1, {"clusterql_few_moves_teams_0_2": "fail", "team_changes": "skipped"})
    with clusterql.connect(project / "office.duckdb") as con:
        moved = value(con, "SELECT count(*) FROM cluster_diff('teams') WHERE change = 'moved'")
        assert rows(con, "FROM main_dbt_test__audit.clusterql_few_moves_teams_0_2") == [(3, moved, 62, moved / 62)]
        assert column(con, "SELECT DISTINCT version FROM team_changes") == [2]


def test_the_macros_are_written_only_into_a_project(tmp_path):
    assert "no dbt_project.yml here" in python(tmp_path, "-m", "clusterql.service.dbt").stderr
    assert list(tmp_path.iterdir()) == []
