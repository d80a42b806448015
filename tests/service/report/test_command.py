import os
import subprocess
import sys
from pathlib import Path

import pytest

import clusterql
from clusterql.service.cli import main
from clusterql.service.report import page
from tests.conftest import EXAMPLE_TABLES

pytest.importorskip("vl_convert")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with clusterql.connect("shop.duckdb") as con:
        con.execute(
            f"{EXAMPLE_TABLES}; CREATE TABLE groups AS FROM leiden('edges'); COPY groups TO 'rows.html' (FORMAT csv)"
        )
        for _ in range(2):
            clusterql.save(con, "stored/", "FROM leiden('edges')")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_it_writes_one_file_and_changes_no_other():
    before = files()
    for _ in range(2):
        assert main(["report", "groups", "--db", "shop.duckdb", "--source", "edges", "-o", "out.html"]) == 0
    after = files()
    assert b"24 nodes fall into 3 communities" in after.pop(Path("out.html"))
    assert after == before


def test_a_folder_needs_no_database():
    assert main(["report", "stored/", "--title", "Teams"]) == 0
    text = Path("report.html").read_text(encoding="utf-8")
    assert "<title>Teams</title>" in text
    assert "All 3 communities held steady in version 2" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["groups", "-o", "shop.duckdb"], "must end in .html"),
        (["stored/", "-o", "stored/version_000003.parquet"], "must end in .html"),
        (["FROM read_csv('rows.html')", "-o", "rows.html"], "is not a report"),
        (["groups", "-o", "link.html"], "is not a report"),
        (["groups", "-o", "nowhere/out.html"], "no folder"),
        (["groups", "--db", "absent.duckdb"], "absent.duckdb"),
        (["absent"], "absent"),
        (["groups", "--source", "absent"], "absent"),
        (["groups", "--per", "absent"], 'per names the column "absent"'),
        (["customers"], 'no column "cluster"'),
        (["FROM groups; DROP TABLE groups"], "single SELECT"),
    ],
)
def test_a_refusal_writes_nothing(arguments, message, capsys):
    Path("link.html").symlink_to("shop.duckdb")
    before = files()
    assert main(["report", "--db", "shop.duckdb", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("e.csv", "Calls;;\n;;\nsource;target;weight\n a;b;0,5\nb;c;1,5\nx;y;2,5\n"),
        ("e.csv", ",from,to,weight,day\n0,a,b,0.5,01/02/2024\n1,b,c,1.5,01/02/2024\n2,x,y,2.5,01/02/2024\n"),
        (
            "e.json",
            '{"data": [{"a": "a", "b": "b", "weight": 0.5}, {"a": "b", "b": "c", "weight": 1.5}, '
            '{"a": "x", "b": "y", "weight": 2.5}]}',
        ),
    ],
)
def test_files_are_read_as_the_functions_read_them(name, saved):
    Path(name).write_text(saved)
    Path("clean.csv").write_text("source,target,weight\na,b,0.5\nb,c,1.5\nx,y,2.5\n")
    Path("teams.csv").write_text("Teams,\nnode,cluster\na,0\nb,0\nc,0\nx,1\ny,1\n")
    with clusterql.connect() as con:
        clean = clusterql.plot(con, "FROM leiden('clean.csv')").specs
        assert clusterql.plot(con, f"FROM leiden('{name}')").specs == clean
        assert clusterql.plot(con, "teams.csv", source=name).specs == clean


@pytest.mark.parametrize(
    ("name", "saved", "cause", "status"),
    [
        ("e.csv", "source,target,weight\n1,2,1\nTotal,,1\n", "row of totals", 0),
        ("e.csv", "1,2,0.5\n2,3,4.5\n", "third column", 1),
        ("e.xlsx", "", "workbook", 1),
    ],
)
def test_an_unclear_source_names_the_cause(name, saved, cause, status, capsys):
    Path(name).write_text(saved)
    assert main(["report", "groups", "--db", "shop.duckdb", "--source", name]) == status
    assert cause in capsys.readouterr().err


def test_advice_names_the_flag(capsys):
    result = "SELECT range AS id, range % 2 AS cluster, 1.0 AS cluster_similarity FROM range(4)"
    assert main(["report", result, "--source", "SELECT range AS id, 'jam' AS a, 'ink' AS b FROM range(4)"]) == 0
    advice = capsys.readouterr().err
    assert "--columns" in advice and ":=" not in advice


def test_a_failed_write_keeps_the_earlier_report(monkeypatch, capsys):
    def full(_):
        raise OSError("No space left on device")

    assert main(["report", "stored/"]) == 0
    before = files()
    monkeypatch.setattr(os, "fsync", full)
    assert main(["report", "groups", "--db", "shop.duckdb"]) == 1
    assert "No space left" in capsys.readouterr().err
    assert files() == before


def test_without_the_extra_it_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    monkeypatch.setattr(page, "libraries", page.libraries.__wrapped__)
    assert main(["report", "stored/"]) == 1
    assert 'pip install ".[report]"' in capsys.readouterr().err


def test_connecting_imports_none_of_it():
    code = (
        "import sys, clusterql; clusterql.connect(); print([m for m in sys.modules if '.report' in m or 'vl_c' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
