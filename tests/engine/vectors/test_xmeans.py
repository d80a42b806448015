import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.vectors.xmeans import bic, xmeans
from tests.vectors import labelled


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "k"), [("hepta", 7), ("s1", 15), ("unbalance", 8), ("a3", 50)])
def test_it_finds_the_number_of_clusters(name, k, seed):
    points, truth = labelled(name)
    fit = xmeans(points, seed=seed)
    assert len(fit.model.centroids) == k
    assert ami(truth, fit.labels) > 0.97


@pytest.mark.parametrize("columns", [1, 2, 10, 100])
def test_one_gaussian_is_one_cluster(columns):
    assert not xmeans(np.random.default_rng(columns).normal(size=(500, columns))).labels.any()


def test_k_max_holds_from_any_start():
    points, truth = labelled("s1")
    assert xmeans(points, k_max=9).labels.max() == 8
    assert xmeans(points, k_max=9, start=np.unique(truth, return_inverse=True)[1]).labels.max() == 8


def test_bic_is_that_of_round_gaussians():
    random = np.random.default_rng(0)
    clusters = [random.normal(0, 1, (3000, 2)), random.normal(9, 2, (1000, 2))]
    likelihood = sum(
        norm(rows.mean(axis=0), rows.var(axis=0).mean() ** 0.5).logpdf(rows).sum()
        + len(rows) * np.log(len(rows) / 4000)
        for rows in clusters
    )
    scatters = np.array([len(rows) * rows.var(axis=0).sum() for rows in clusters])
    assert bic(np.array([3000.0, 1000]), scatters, 2) == pytest.approx(7 * np.log(4000) - 2 * likelihood, abs=0.05)
