import numpy as np
import pyarrow as pa
import pytest

from tests import data
from tests.drift_histories import GENERATORS, KINDS, SETTINGS, of_members, of_points
from tests.sql_checks import refuses, rows, types

CENTRES = np.array([[0.0, 0.0], [12.0, 0.0], [0.0, 12.0]])


def windows(shifts, mixed=False, size=300, k=3):
    """Three clusters, all moved by each version's shift; or, if `mixed`, that share of their rows moved by 30."""
    rng, versions = np.random.default_rng(0), []
    for at, shift in enumerate(shifts):
        labels = rng.integers(3, size=size)
        moved = 30.0 * (rng.random((size, 1)) < shift) if mixed else shift
        versions.append((np.arange(size) + at * size, CENTRES[labels] + rng.normal(size=(size, 2)) + moved, labels))
    return of_points(versions, False, k, [], {})


def partitions(story, size=400):
    rng = np.random.default_rng(0)
    labels = {letter: rng.integers(4, size=size) for letter in "ABC"}
    labels["a"] = np.where(labels["A"] == 0, 4 * (np.arange(size) % 2), labels["A"])
    return of_members([(np.arange(size), labels[letter]) for letter in story], rng, 0, 0, [], {})


def episodes(con, planted):
    return [row[:3] for row in planted.found(con)]


STORIES = [
    ("AAAAAA", []),
    ("AB", [(1, 2, "sudden")]),
    ("AAAAAB", [(5, 6, "sudden")]),
    ("AAABAAA", [(3, 4, "sudden"), (4, 5, "recurring")]),
    ("AABBAABB", [(2, 3, "sudden"), (4, 5, "recurring"), (6, 7, "recurring")]),
    ("AABBCCAA", [(2, 3, "sudden"), (4, 5, "sudden"), (6, 7, "recurring")]),
]


@pytest.mark.parametrize(("story", "expected"), STORIES)
def test_each_episode_has_a_row(con, story, expected):
    assert episodes(con, partitions(story)) == expected
    assert episodes(con, windows([{"A": 0, "B": 5, "C": 30}[letter] for letter in story])) == expected


@pytest.mark.parametrize("k", [0, 2, 3, 6])
def test_a_passage_is_named_by_what_lies_between_whatever_the_k(con, k):
    pace = np.array([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1])
    assert episodes(con, windows(pace, mixed=True, k=k)) == [(3, 8, "gradual")]
    assert episodes(con, windows(5 * pace, k=k)) == [(3, 8, "incremental")]


def test_a_change_within_a_window_is_sudden(con):
    assert episodes(con, windows([0, 0, 0, 0.5, 1, 1, 1], mixed=True)) == [(3, 5, "sudden")]


def test_a_split_that_lasts_one_version_is_no_drift(con):
    assert episodes(con, partitions("AAAaAAAaAAA")) == []
    assert episodes(con, partitions("AAAAaaaa")) == [(4, 5, "sudden")]


def test_a_reshuffle_of_two_clusters_in_eight_counts_though_it_lasts_one_version(con):
    rng = np.random.default_rng(0)
    old = rng.integers(8, size=1000)
    new = np.where(old < 2, rng.integers(2, size=1000), old)
    noisy = [np.where(rng.random(1000) < 0.03, rng.permutation(old), one) for one in [old] * 5 + [new] + [old] * 5]
    planted = of_members([(np.arange(1000), labels) for labels in noisy], rng, 0, 0, [], {})
    assert episodes(con, planted) == [(5, 6, "sudden"), (6, 7, "recurring")]


def test_the_magnitude_of_members_is_one_minus_the_cosine_of_the_full_tables(con):
    planted = partitions("AAABBB")
    labels = planted.table["cluster"].to_numpy().reshape(6, -1)
    tables = [(version[:, None] == version) & ~np.eye(len(version), dtype=bool) for version in labels[2:4]]
    old, new = (np.sqrt(table / table.sum(axis=1) / len(table)) for table in tables)
    assert planted.found(con)[0][3] == pytest.approx(1 - (old * new).sum(), abs=0.02)


def test_the_magnitude_grows_with_the_move(con):
    magnitudes = [windows([0, 0, 0, shift, shift, shift]).found(con)[0][3] for shift in (1, 2, 4, 100)]
    assert magnitudes == sorted(set(magnitudes))
    assert magnitudes[0] < 0.3 and 0.9 < magnitudes[-1] <= 1


def test_groups_drift_apart_and_versions_keep_their_numbers(con):
    con.register("moving", windows([0, 0, 0, 9, 9, 9]).table)
    con.register("still", windows([0] * 6).table)
    con.execute("""CREATE TABLE h AS SELECT * REPLACE (version * 10 AS version)
        FROM (SELECT 'still' AS shop, * FROM still UNION ALL SELECT NULL, * FROM moving)""")
    query = "FROM cluster_drift('{}', per := 'shop', columns := ['x0', 'x1'])"
    assert [row[:4] for row in rows(con, query.format("h"))] == [(None, 30, 40, "sudden")]
    assert list(types(con, query.format("h"))) == ["shop", "from_version", "to_version", "drift", "magnitude"]
    assert rows(con, query.format("FROM h ORDER BY hash(id)")) == rows(con, query.format("h"))


@pytest.mark.parametrize("columns", ["", ", columns := ['x']"])
@pytest.mark.parametrize(
    "history",
    [
        "SELECT range AS id, 1 AS version, range % 2 AS cluster, range AS x FROM range(0)",
        "SELECT range AS id, 1 AS version, range % 2 AS cluster, range AS x FROM range(50)",
        "SELECT 1 AS id, range AS version, 0 AS cluster, range AS x FROM range(9)",
        "SELECT range % 20 AS id, range // 20 AS version, -1 AS cluster, id AS x FROM range(200)",
        "SELECT range % 20 AS id, range // 20 AS version, id AS cluster, id AS x FROM range(200)",
        "SELECT range % 20 AS id, range // 20 AS version, 0 AS cluster, 0.1 AS x FROM range(200)",
    ],
    ids=["empty", "one version", "one item", "all noise", "singletons", "constant"],
)
def test_a_history_with_nothing_to_tell_gives_no_rows(con, history, columns):
    assert rows(con, f"FROM cluster_drift('{history}'{columns})") == []


def test_refusals(examples):
    events = "SELECT range AS id, range // 20 AS version, range % 2 AS cluster FROM range(200)"
    refuses(examples, f"FROM cluster_drift('{events}')", "share no keys", "columns :=")
    refuses(examples, "FROM cluster_drift('customers')", "not a versioned table")
    refuses(examples, "FROM cluster_drift('SELECT 1 AS id, range AS version, 0 AS cluster FROM range(3001)')", "3000")


@pytest.mark.parametrize("generator", GENERATORS)
def test_generated_histories(con, generator):
    planted = [GENERATORS[generator](900, kind, setting) for kind in KINDS for setting in SETTINGS]
    wrong = [one.about for one in planted if [row[2] for row in one.found(con)] != one.expected]
    assert len(wrong) <= 1, wrong  # of 15; benchmarks.drift_accuracy measures the rate


def real(con, name, width, k, columns):
    events = f"SELECT (row_number() OVER (ORDER BY t) - 1) // {width} AS w, {columns} FROM '{data.path(name)}'"
    return rows(con, f"FROM cluster_drift($h$FROM kmeans($${events}$$, {k}, period := 'w')$h$)")


def test_classes_that_travel_out_and_back(con):
    assert [row[2] for row in real(con, "drift_2cdt", 400, 2, "x, y")] == ["incremental", "recurring"]


def test_typists_who_improve(con):
    assert [row[2] for row in real(con, "drift_keystroke", 200, 4, "COLUMNS('^f[0-9]')")] == ["incremental"]


@pytest.mark.parametrize("change", ["shares", "outliers"])
def test_a_streams_micro_clusters_count_by_their_weight(con, change):
    """Outliers take most of the micro-clusters and few of the rows. New shares move rows and few micro-clusters."""
    rng, t = np.random.default_rng(0), np.arange(12_000)
    odds = np.where((t >= 6_000) & (change == "shares"), 0.7, 0)
    points = CENTRES[rng.integers(3, size=len(t)) * (rng.random(len(t)) >= odds)] + rng.normal(size=(len(t), 2))
    strays = (t >= 6_000) & (rng.random(len(t)) < 0.02) & (change == "outliers")
    points[strays] = 25 * rng.normal(size=(strays.sum(), 2))
    con.register("events", pa.table({"t": t, "part": t // 1_000, "x": points[:, 0], "y": points[:, 1]}))
    found = rows(con, "SELECT drift FROM cluster_drift($$FROM clustream_model('events', 3, period := 'part')$$)")
    assert found == ([("gradual",)] if change == "shares" else [])
