import io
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


def test_an_error_goes_to_standard_error(capsys):
    assert main(["sql", "FROM leiden('VALUES (1, NULL)')", "--format", "csv"]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "leiden: the column" in printed.err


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
