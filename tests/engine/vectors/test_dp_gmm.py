import numpy as np
import pytest
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.mixture import BayesianGaussianMixture

from clusterql.engine.gaussians import centre_and_spread
from clusterql.engine.vectors.dp_gmm import PRIOR_POINTS, PRIOR_VARIANCE, dp_gmm
from tests.vectors import labelled


def test_the_posterior_is_that_of_scikit_learn_under_the_same_prior():
    random = np.random.default_rng(1)
    points = np.vstack([random.normal(centre, 1, (size, 2)) for centre, size in [(0, 900), (3, 500), ((7, 0), 200)]])
    fit = dp_gmm(points, tolerance=1e-12, max_iterations=2000)
    centre, spread = centre_and_spread(points.T)
    priors = {"mean_prior": centre, "mean_precision_prior": PRIOR_POINTS, "weight_concentration_prior": 1}
    priors |= {"covariance_prior": np.diag(4 * PRIOR_VARIANCE * spread**2), "degrees_of_freedom_prior": 4}
    peer = BayesianGaussianMixture(n_components=3, tol=1e-9, max_iter=2000, n_init=30, random_state=0, **priors)
    peer.fit(points)
    order = [np.linalg.norm(peer.means_ - centroid, axis=1).argmin() for centroid in fit.model.centroids]
    assert sorted(order) == [0, 1, 2]
    assert np.allclose(fit.model.centroids, peer.means_[order], atol=1e-4)
    assert np.allclose(fit.model.covariances, peer.covariances_[order], atol=1e-4)
    assert (np.diff(fit.trace) > -1e-8).all()


def test_the_bound_of_one_component_is_its_marginal_likelihood():
    points = np.random.default_rng(0).normal(size=(30, 2)) * [1, 50]
    mean, spread = centre_and_spread(points.T)
    scatter, weight, freedom, expected = np.diag(4 * PRIOR_VARIANCE * spread**2), PRIOR_POINTS, 3, -np.log(31)
    for point in points:
        expected += multivariate_t(mean, scatter * (weight + 1) / weight / freedom, df=freedom).logpdf(point)
        scatter = scatter + weight / (weight + 1) * np.outer(point - mean, point - mean)
        mean, weight, freedom = (weight * mean + point) / (weight + 1), weight + 1, freedom + 1
    assert dp_gmm(points, k_max=1).trace[-1] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "k"), [("hepta", 7), ("s1", 15), ("unbalance", 8), ("a3", 50)])
def test_it_finds_the_number_of_clusters(name, k):
    points, truth = labelled(name)
    fit = dp_gmm(points, k_max=60)
    assert len(fit.model.weights) == k
    assert ami(truth, fit.labels) > 0.97


def test_one_gaussian_is_one_cluster_and_k_max_holds():
    assert not dp_gmm(np.random.default_rng(0).normal(size=(2000, 4))).labels.any()
    assert dp_gmm(labelled("s1")[0], k_max=6).labels.max() == 5
