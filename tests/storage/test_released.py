"""What a release stored opens in every later one. The files were made from examples/tables.sql."""

import shutil
from pathlib import Path

import pytest

import clusterql
from clusterql.udfs.functions import FUNCTIONS
from tests.sql_checks import column, rows, value

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def stored(release, name):
    """A release's folder holds the formats that it brought in or changed."""
    if not (release / name).exists():
        pytest.skip(f"{release.name} has no {name} of its own")
    return str(release / name)


def test_a_history_is_read_and_continued(examples, release, tmp_path):
    """Two versions of k-means per region, between which customer 0 left."""
    history = str(shutil.copytree(stored(release, "segments"), tmp_path / "segments"))
    assert rows(examples, "SELECT region, id, change FROM cluster_diff(?)", history) == [("north", 0, "removed")]
    assert column(examples, "SELECT change || centre_change FROM cluster_changes(?)", history) == ["survivedsteady"] * 6
    fit = "FROM kmeans('customers', 3, per := 'region', transform := 'log')"
    assert clusterql.save(examples, history, fit, as_of="2026-03-01") == 3
    assert rows(examples, "FROM cluster_diff(?, 1, 3)", history) == []


@pytest.mark.parametrize(
    ("name", "table", "truth"),
    [
        ("kmeans_model", "customers", "label"),
        ("gmm_model", "customers", "label"),
        ("fuzzy_cmeans_model", "customers", "label"),
        ("hmm_model", "series", "t // 25 % 3"),
        ("dtw_model", "heartbeats", "series_id % 2"),
    ],
)
def test_a_model_predicts(examples, release, name, table, truth):
    model = stored(release, f"{name}.parquet")
    assert value(examples, f"SELECT ari({truth}, cluster) FROM cluster_predict(?, ?)", model, table) == 1


def test_calls_by_position_mean_what_they_did(release):
    now = {f"{function.name} {function.kind}": [a.name for a in function.arguments] for function in FUNCTIONS}
    for line in (release / "arguments.txt").read_text().splitlines():
        function, _, names = line.partition(":")
        assert now[function][: len(names.split())] == names.split(), function


@pytest.mark.parametrize("name", ["lda_model", "bisect_model", "nmf_model", "ticc_model", "som_model"])
def test_a_later_model_predicts(examples, release, name):
    model = stored(release, f"{name}.parquet")
    table, truth = {"ticc_model": ("series", "t // 25 % 3"), "som_model": ("customers", "label")}.get(
        name, ("tickets", "id % 3")
    )
    assert value(examples, f"SELECT purity({truth}, cluster) FROM cluster_predict(?, ?)", model, table) == 1


def test_topics_are_read_and_continued(examples, release, tmp_path):
    """Two subjects in the first week of the tickets, and three in the second."""
    history = str(shutil.copytree(stored(release, "topics"), tmp_path / "topics"))
    assert column(examples, "SELECT change FROM cluster_changes(?)", history) == ["survived", "survived", "emerged"]
    fit = f"FROM lda_model('FROM tickets OFFSET 60', 3, previous := '{history}')"
    assert clusterql.save(examples, history, fit) == 3
    assert column(examples, "SELECT change FROM cluster_changes(?)", history) == ["survived"] * 3


@pytest.mark.parametrize(("name", "setting"), [("clustream_model", 4), ("denstream_model", 1)])
def test_a_stream_goes_on(examples, release, name, setting):
    """The state after the first 400 readings."""
    state = "SELECT micro_id, cluster, round(weight, 6), round(centre_x, 6) FROM {}"
    fed = f"{name}('FROM readings WHERE t >= 400', previous := '{stored(release, f'{name}.parquet')}')"
    assert rows(examples, state.format(fed)) == rows(examples, state.format(f"{name}('readings', {setting})"))
