"""Published values, and results on real data, through SQL."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hmmlearn.hmm import GaussianHMM
from sklearn import datasets
from sklearn.mixture import GaussianMixture

import clusterql
from tests import data
from tests.sql_checks import column, rows, value


def register(con, name, points, labels):
    columns = {f"x{index}": values for index, values in enumerate(points.T)}
    con.register(name, pa.table({"t": np.arange(len(labels)), **columns, "label": labels}))


def confusion(con, call):
    counts = "SELECT [count_if(cluster = 0), count_if(cluster = 1), count_if(cluster = 2)] FROM {}"
    return [sorted(row) for row in column(con, counts.format(call) + " GROUP BY label ORDER BY label")]


def test_wine(con):
    register(con, "wine", *datasets.load_wine(return_X_y=True))
    assert confusion(con, "kmeans(wine, 3)") == [[0, 0, 59], [3, 3, 65], [0, 0, 48]]
    assert value(con, "SELECT ami(label, cluster) FROM kmeans(wine, 3)") == pytest.approx(0.875, abs=5e-4)
    assert value(con, "SELECT ami(label, cluster) FROM kmeans(wine, 3, scale := false)") == pytest.approx(
        0.423, abs=5e-4
    )
    assert column(con, "SELECT hartigan FROM choose_k(wine, k_max := 2)") == pytest.approx([69.523, 52.151], abs=5e-4)


def test_iris(con):
    register(con, "iris", *datasets.load_iris(return_X_y=True))
    assert confusion(con, "agglomerative(iris, 3, scale := false)") == [[0, 0, 50], [0, 1, 49], [0, 15, 35]]


def test_blobs(con):
    register(con, "blobs", *datasets.make_blobs(150, centers=3, cluster_std=0.5, random_state=0))
    found = rows(
        con, "SELECT round(sse, 3), round(silhouette, 4), best FROM choose_k(blobs, scale := false) WHERE k IN (2, 3)"
    )
    assert found == [(283.461, 0.5849, False), (72.476, 0.7143, True)]


def test_a_mixtures_scores_are_scikit_learns(con):
    points, labels = datasets.make_blobs(600, 3, centers=4, random_state=0)
    register(con, "blobs", points, labels)
    oracle = GaussianMixture(4, n_init=5, tol=1e-8, random_state=0).fit(points)
    scores = "SELECT log_likelihood, bic, aic FROM cluster_score($$FROM gmm_model(blobs, 4, scale := false)$$, blobs)"
    assert rows(con, scores)[0] == pytest.approx(
        (oracle.score(points) * 600, oracle.bic(points), oracle.aic(points)), abs=0.5
    )


def five_states():
    truth = GaussianHMM(5, "diag")
    truth.startprob_ = np.array([0.2, 0.3, 0.1, 0.2, 0.2])
    truth.transmat_ = (
        np.array([[60, 1, 1, 35, 3], [1, 50, 45, 1, 3], [45, 3, 50, 1, 1], [3, 2, 20, 50, 25], [1, 25, 3, 1, 70]]) / 100
    )
    truth.means_ = np.array([[0, 0, 0], [1, 2, 3], [5, -10, 0], [-5, 10, 5], [10, 5, 0]])
    truth.covars_ = np.ones((5, 3))
    return truth


@pytest.mark.parametrize("seed", range(3))
def test_the_five_state_hmm(con, seed):
    truth = five_states()
    register(con, "fitted", *truth.sample(1000, random_state=seed))
    register(con, "held_out", *(held_out := truth.sample(1000, random_state=seed + 50)))
    assert value(con, "SELECT arg_min(k, bic) FROM choose_k(fitted, 'hmm')") == 5
    con.execute("CREATE TABLE hmm AS FROM hmm_model(fitted); CREATE TABLE gmm AS FROM gmm_model(fitted, 5)")
    ami, mixture_ami = (
        value(con, f"SELECT ami(label, cluster) FROM cluster_predict({m}, held_out)") for m in ("hmm", "gmm")
    )
    assert ami > max(0.97, mixture_ami)
    scale = column(con, "SELECT unnest(model_state.scaling).scale FROM hmm WHERE cluster = 0")
    in_own_units = value(con, "SELECT log_likelihood FROM cluster_score(hmm, held_out)") - 1000 * np.log(scale).sum()
    assert in_own_units == pytest.approx(truth.score(held_out[0]), rel=0.02)


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("hepta", 7), ("unbalance", 8)])
def test_k_is_found(con, name, k):
    method = "gmm" if name == "unbalance" else "kmeans"
    assert value(con, "SELECT k FROM choose_k(?, ?) WHERE best", data.path(name), method) == k
    assert value(con, f"SELECT count(DISTINCT cluster) FROM {method}(?)", data.path(name)) == k


def test_k_does_more_than_cut_off_outliers(con):
    con.execute(f"""CREATE TABLE rfm AS
        SELECT customer_id, date_diff('day', max(invoice_date), DATE '2011-12-10') AS recency,
               count(DISTINCT invoice_no) AS frequency, sum(quantity * unit_price) AS spend
        FROM '{data.path("online_retail")}' WHERE customer_id IS NOT NULL AND quantity > 0 GROUP BY 1""")
    assert value(con, "SELECT arg_max(k, silhouette) FROM choose_k(rfm)") == 2
    assert value(con, "SELECT count(*) FILTER (cluster = 0) / count(*) FROM kmeans(rfm)") < 0.8


@pytest.mark.parametrize(
    ("call", "name", "least"),
    [
        ("kmeans(?, 50)", "a3", 0.98),
        ("kmeans(?, 8, scale := false)", "unbalance", 1.0),
        ("kmeans(?, 100)", "birch1", 0.99),
        ("hmm_segment(?, 4)", "mocap_a", 0.44),
    ],
)
def test_quality_under_defaults(con, call, name, least):
    assert round(value(con, f"SELECT ami(label, cluster) FROM {call}", data.path(name)), 2) >= least


def test_penguins_with_text_and_gaps(con):
    call = "gmm(?, 3, columns := ['bill_length_mm', 'bill_depth_mm', 'flipper_length_mm', 'body_mass_g'])"
    ami, unplaced = rows(
        con, f"SELECT ami(label, cluster), count(*) - count(cluster) FROM {call}", data.path("penguins")
    )[0]
    assert (ami > 0.9, unplaced) == (True, 2)
    call = "kmeans(?, 3, columns := ['bill_length_mm', 'bill_depth_mm', 'flipper_length_mm', 'island'])"
    assert value(con, f"SELECT ami(label, cluster) FROM {call}", data.path("penguins")) > 0.8


def test_a_stored_model_works_in_a_new_process(tmp_path):
    file = str(tmp_path / "shop.duckdb")
    with clusterql.connect(file) as con:
        register(con, "source", *datasets.load_wine(return_X_y=True))
        con.execute("CREATE TABLE wine AS FROM kmeans(source, 3); CREATE TABLE m AS FROM kmeans_model(source, 3)")
    query = "SELECT count(*) FROM (FROM wine INTERSECT FROM cluster_predict(m, wine))"
    command = [sys.executable, "-m", "clusterql", "sql", query, "--db", file, "--format", "csv"]
    assert subprocess.check_output(command, text=True).split()[1] == "178"
