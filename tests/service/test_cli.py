import csv
import io
import json
import os
import select
import signal
import subprocess
import sys

import pytest

from clusterql.service.cli import main


def test_the_demo_shows_a_change(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("│ survived", "│ emerged", "│ moved", "│ removed"))


def test_sql_runs_a_script_and_keeps_its_tables(tmp_path, capsys, monkeypatch):
    file = str(tmp_path / "shop.duckdb")
    monkeypatch.setattr(sys, "stdin", io.StringIO("CREATE TABLE e (a TEXT, b TEXT); INSERT INTO e VALUES ('x', 'y')"))
    assert main(["sql", "-", "--db", file]) == 0
    assert main(["sql", "FROM leiden('e')", "--db", file, "--read-only", "--format", "csv"]) == 0
    assert main(["sql", "FROM leiden('e') LIMIT 1", "--db", file, "--format", "json"]) == 0
    assert capsys.readouterr().out == 'node,cluster\nx,0\ny,0\n{"node":"x","cluster":0}\n'


def test_csv_keeps_text_from_becoming_a_formula(capsys):
    assert main(["sql", """SELECT -1 AS a, '=1+1' AS "@b", '-x, "y"' AS a, NULL AS c""", "--format", "csv"]) == 0
    assert capsys.readouterr().out == '''a,'@b,a,c\n-1,'=1+1,"'-x, ""y""",\n'''


def printed(capsys, query, format):
    assert main(["sql", query, "--format", format]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "cell"),
    [
        ("'  =1'", "'  =1"),
        ("chr(12288) || chr(65309) || 1", "'\u3000\uff1d1"),
        ("chr(10) || '@a'", "'\n'@a"),
        ("'a' || chr(10) || '=1'", "a\n'=1"),
        ("chr(9) || '=1'", "'\t'=1"),
        ("'a;\"=1'", "a;'\"=1"),
        ("chr(13) || 'a'", "'\ra"),
        ("'a;=1'", "a;'=1"),
        ("'a-b'", "a-b"),
        ("['=1', '-2']", "['=1', -2]"),
        ("{'a': -1, 'b': 2}", "{'a': -1, 'b': 2}"),
        ("'=1'::ENUM('=1')", "'=1"),
        ("-1.5", "-1.5"),
        ("-1e-7", "-1e-07"),
        ("NULL", ""),
    ],
)
def test_a_csv_cell_is_safe_in_a_spreadsheet(capsys, given, cell):
    text = printed(capsys, f'SELECT {given} AS " +x, y"', "csv")
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["' +x, y"], [cell]]


def test_every_row_is_printed_in_order_under_one_header(capsys):
    assert printed(capsys, "FROM range(120000)", "csv").split() == ["range", *map(str, range(120_000))]
    assert printed(capsys, "FROM range(0)", "csv") == "range\n"


def test_no_progress_bar_gets_among_the_rows():
    query = "SELECT current_setting('enable_progress_bar') AS shown"
    command = [sys.executable, "-m", "clusterql", "sql", "--format", "csv", query]
    assert subprocess.check_output(command) == b"shown\nfalse\n"


def test_json_has_null_for_numbers_that_are_not_finite(capsys):
    query = """SELECT 'nan'::DOUBLE AS "NaN", [-1, '-inf'::FLOAT] AS b, {c: 'inf'::DOUBLE} AS c, '":NaN,\\' AS d"""
    assert json.loads(printed(capsys, query, "json")) == {
        "NaN": None,
        "b": [-1, None],
        "c": {"c": None},
        "d": '":NaN,\\',
    }


@pytest.mark.parametrize("format", ["csv", "json", "table"])
def test_text_is_utf8_on_any_locale(monkeypatch, format):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\ufeffSELECT '請求é' AS a".encode()), "cp1252"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True))
    assert main(["sql", "-", "--format", format]) == 0
    assert "請求é" in written.getvalue().decode()


def test_an_error_goes_to_standard_error(capsys):
    assert main(["sql", "FROM leiden('VALUES (1, NULL)')", "--format", "csv"]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "leiden: the column" in printed.err


def test_a_late_footer_gets_a_hint(tmp_path, capsys):
    (tmp_path / "saved.csv").write_text("x,y\n" + "1,2\n" * 5000 + "Source: the shop\n")
    assert main(["sql", f"FROM kmeans('{tmp_path}/saved.csv', 2)"]) == 1
    assert "Look for a footer" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("threads", [1, 8])
def test_a_long_fit_shows_progress_and_stops_at_ctrl_c(threads):
    import pty
    import termios

    walks = "SELECT range // 2000 AS series_id, range % 2000 AS t, sin(range * range) AS value FROM range(4000000)"
    query = f"SET threads = {threads}; SELECT count(*) FROM dtw_pairs('{walks}')"  # far longer than the test waits
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen([sys.executable, "-m", "clusterql", "sql", query], stderr=terminal) as process:
        try:
            shown = b""
            while b"dtw_pairs [" not in shown:
                assert select.select([screen], [], [], 120)[0], shown
                shown += os.read(screen, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
