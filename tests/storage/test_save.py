import datetime
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import clusterql
from tests.sql_checks import column, refuses, rows, types, value


def labelled(modulus, size=60):
    return f"SELECT range AS id, range % {modulus} AS cluster FROM range({size})"


@pytest.fixture(params=["table", "folder"])
def history(request, tmp_path):
    return '"my ""history"' if request.param == "table" else str(tmp_path / "cluster=7" / "it's [a] history")


def test_versions_are_numbered_and_every_reader_takes_them(con, history):
    assert [clusterql.save(con, history, labelled(modulus)) for modulus in (2, 2, 4)] == [1, 2, 3]
    assert rows(con, "SELECT version, clusters FROM cluster_versions(?)", history) == [(1, 2), (2, 2), (3, 4)]
    assert value(con, "SELECT count(*) FROM cluster_labels(?, 2)", history) == 60
    assert value(con, "SELECT count(*) FROM cluster_diff(?)", history) == 30
    assert value(con, "SELECT count(*) FROM cluster_moves(?)", history) == 30
    assert column(con, "SELECT change FROM cluster_changes(?)", history) == ["split"] * 4
    assert column(con, "SELECT version FROM cluster_lineage(?)", history) == [2] * 2 + [3] * 4


def test_groups_features_and_warm_starts(examples, history):
    fit = "FROM kmeans('customers', 3, per := 'region', transform := 'log'{})"
    clusterql.save(examples, history, fit.format(""))
    examples.execute("UPDATE customers SET age = age * 1.2 WHERE label = 'retired' AND region = 'south'")
    clusterql.save(examples, history, fit.format(f", previous := $${history}$$"))
    assert rows(examples, "FROM cluster_diff(?)", history) == []
    shifted = "SELECT region, moved_most FROM cluster_changes(?) WHERE centre_change = 'shifted'"
    assert rows(examples, shifted, history) == [("south", "age")]
    age, _ = value(
        examples, "SELECT any_value(version_features) FROM cluster_labels(?, 1) WHERE region = 'north'", history
    )
    center, scale = rows(examples, "SELECT avg(ln(age)), stddev_pop(ln(age)) FROM customers WHERE region = 'north'")[0]
    assert age == {
        "name": "age",
        "transform": "log",
        "scaled": True,
        "center": pytest.approx(center),
        "scale": pytest.approx(scale),
    }


def test_a_retry_returns_the_same_number(con, history):
    days = [datetime.date(2026, 1, 1), "2026-01-01", datetime.datetime(2026, 1, 2), "2026-01-02"]
    assert [clusterql.save(con, history, labelled(2), as_of=day) for day in days] == [1, 1, 2, 2]
    for query in (labelled(3), labelled(2, 0)):
        with pytest.raises(duckdb.Error, match=r"another result|no rows"):
            clusterql.save(con, history, query, as_of="2026-01-02")
    assert value(con, "SELECT count(*) FROM cluster_versions(?)", history) == 2


@pytest.mark.parametrize("bad", ["SELECT 1 AS id, 0 AS cluster FROM range(2)", labelled(2, 0), "FROM nowhere"])
def test_bad_input_stores_nothing(con, history, bad):
    for version in (1, 2):
        with pytest.raises(duckdb.Error):
            clusterql.save(con, history, bad)
        assert clusterql.save(con, history, labelled(2)) == version
    assert not list(Path(history).glob(".*"))


def test_large_ids_and_arrays_stay_exact(con, history):
    query = """SELECT 0.5 AS x, 18446744073709551617 + range AS id, [0.1]::FLOAT[1] AS e, 'a'::ENUM('a') AS n,
               0 AS cluster FROM range(3)"""
    for _ in range(2):
        clusterql.save(con, history, query, key="id", memory=3)
    assert column(con, "SELECT id FROM cluster_labels(?) ORDER BY id", history) == [2**64 + n for n in (1, 2, 3)]
    assert rows(con, "FROM cluster_diff(?)", history) == []


def test_writers_at_once_never_share_a_number(con, history):
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda modulus: clusterql.save(con.cursor(), history, labelled(modulus)), range(1, 9)))
    assert sorted(numbers) == list(range(1, 9))
    stored = rows(con, "SELECT version, clusters, items FROM cluster_versions(?)", history)
    assert stored == sorted((number, modulus, 60) for modulus, number in enumerate(numbers, 1))


def test_the_index_refuses_the_second_of_two_transactions(con):
    clusterql.save(con, "h", labelled(2))
    first, second = con.cursor(), con.cursor()
    for writer in (first, second):
        writer.begin()
        writer.execute("INSERT INTO h FROM next_version('h', ?)", [labelled(3)])
    first.commit()
    with pytest.raises(duckdb.TransactionException):
        second.commit()
    assert column(con, "SELECT items FROM cluster_versions('h')") == [60, 60]


def test_without_the_index_a_doubled_version_is_an_error(con):
    con.execute("CREATE TABLE h AS FROM first_version(?)", [labelled(2)])
    writers = con.cursor().begin(), con.cursor().begin()
    for writer in writers:
        writer.execute("INSERT INTO h FROM next_version('h', ?)", [labelled(3)])
    for writer in writers:
        writer.commit()
    refuses(con, "FROM cluster_diff('h')", "version 2 holds rows twice", "UNIQUE INDEX")


def test_save_joins_the_callers_transaction(con):
    clusterql.save(con, "h", labelled(2), as_of=1)
    con.execute("BEGIN; DELETE FROM h WHERE version = 2")
    assert [clusterql.save(con, "h", labelled(3), as_of=2), clusterql.save(con, "main.other", labelled(3))] == [2, 1]
    con.rollback()
    assert column(con, "SELECT table_name FROM duckdb_tables()") == ["h"]
    assert clusterql.save(con, "h", labelled(3), as_of=2) == 2
    con.execute("BEGIN; DELETE FROM h WHERE version_as_of = 2")
    assert clusterql.save(con, "h", labelled(4), as_of=2) == 2
    con.commit()
    assert column(con, "SELECT clusters FROM cluster_versions('h')") == [2, 4]


def test_what_is_no_history_is_left_alone(examples, tmp_path):
    before = types(examples, "customers")
    (tmp_path / "other.parquet").touch()
    for target, words in (
        ("customers", "not a versioned"),
        (tmp_path, "not a version"),
        ("h.parquet", "give a folder"),
    ):
        with pytest.raises(duckdb.Error, match=words):
            clusterql.save(examples, target, labelled(2))
    assert types(examples, "customers") == before


def test_a_history_by_period_takes_more_versions(examples):
    examples.execute("CREATE TABLE h AS FROM leiden('SELECT *, 2025 AS year FROM edges', period := 'year')")
    assert clusterql.save(examples, "h", "SELECT *, 2026 AS year FROM leiden('edges')", as_of=2026) == 2
    assert rows(examples, "FROM cluster_diff('h')") == []


def test_a_pruned_folder_goes_on(con, tmp_path):
    for modulus in (5, 1):
        clusterql.save(con, tmp_path, labelled(modulus))
    (tmp_path / "version_000001.parquet").unlink()
    assert clusterql.save(con, tmp_path, labelled(2)) == 3
    assert column(con, "SELECT DISTINCT cluster FROM cluster_labels(?) ORDER BY 1", str(tmp_path)) == [0, 5]


def test_plain_duckdb_reads_what_was_stored(tmp_path):
    with clusterql.connect(tmp_path / "shop.duckdb") as con:
        clusterql.save(con, "h", labelled(2))
    code = (
        "import duckdb, sys; print(duckdb.connect(sys.argv[1]).sql('SELECT count(*), max(version) FROM h').fetchall())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "shop.duckdb"], text=True) == "[(60, 1)]\n"


SIZE = 300_000
WRITER = f"""
import clusterql, sys
con = clusterql.connect(sys.argv[1])
while True:
    print(clusterql.save(con, sys.argv[2], "{labelled(7, SIZE)}"), flush=True)
"""


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_killed_writer_leaves_whole_versions(history, tmp_path, share):
    file = str(tmp_path / "shop.duckdb")
    with subprocess.Popen([sys.executable, "-c", WRITER, file, history], stdout=subprocess.PIPE) as writer:
        moments = [(int(writer.stdout.readline()), time.monotonic()) for _ in range(3)]
        time.sleep(share * (moments[2][1] - moments[1][1]))  # that far into writing the next one
        writer.send_signal(signal.SIGKILL)
    with clusterql.connect(file) as con:
        stored = rows(con, "SELECT version, items FROM cluster_versions(?)", history)
        assert len(stored) >= 3
        assert stored == [(version + 1, SIZE) for version in range(len(stored))]
        assert clusterql.save(con, history, labelled(7)) == len(stored) + 1


def test_a_folder_can_be_read_while_another_process_writes(con, tmp_path):
    with subprocess.Popen([sys.executable, "-c", WRITER, ":memory:", tmp_path], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            latest, deadline = 0, time.monotonic() + 120
            while latest < 5 and time.monotonic() < deadline:
                ((latest, count),) = rows(
                    con, "SELECT version, count(*) FROM cluster_labels(?) GROUP BY 1", str(tmp_path)
                )
                assert count == SIZE
                assert rows(con, "FROM cluster_diff(?)", str(tmp_path)) == []
        finally:
            writer.kill()
    assert latest >= 5


@pytest.mark.parametrize(
    ("history", "spelled"),
    [
        ("Segments", "segments"),
        ("segments", 'main."segments"'),
        ("segments/", "segments/"),
        ("segments/", "./segments"),
    ],
)
def test_one_query_serves_the_first_run_and_the_next(examples, history, spelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query = f"FROM kmeans('customers', 3, previous := '{spelled}')"
    assert [clusterql.save(examples, history, query) for _ in range(2)] == [1, 2]
    with pytest.raises(duckdb.CatalogException, match="misspelt"):
        clusterql.save(examples, "other", "FROM kmeans('customers', 3, previous := 'misspelt')")
