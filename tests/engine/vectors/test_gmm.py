import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.mixture import GaussianMixture

from clusterql.engine.vectors.gmm import Mixture, free_parameters, from_labels, gmm, log_likelihood, predict
from clusterql.engine.vectors.gmm_model import fitted
from clusterql.errors import InputError
from tests.vectors import labelled

KINDS = {"full": "full", "diagonal": "diag", "tied": "tied", "spherical": "spherical"}


def ellipsoids(rows=3000):
    random = np.random.default_rng(3)
    shapes, centres = np.eye(3) + 0.4 * random.normal(size=(3, 3, 3)), 4 * np.eye(3)
    truth = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    return centres[truth] + np.einsum("nij,nj->ni", shapes[truth], random.normal(size=(rows, 3))), truth


@pytest.mark.parametrize("covariance", KINDS)
def test_it_reaches_the_optimum_of_scikit_learn(covariance):
    points = ellipsoids()[0]
    fit = gmm(points, 3, covariance=covariance, tolerance=1e-11, max_iterations=1000)
    peer = GaussianMixture(3, covariance_type=KINDS[covariance], tol=1e-11, max_iter=1000, random_state=0).fit(points)
    order = [np.linalg.norm(peer.means_ - centroid, axis=1).argmin() for centroid in fit.model.centroids]
    assert np.allclose(fit.model.centroids, peer.means_[order], atol=1e-3)
    assert np.allclose(fit.memberships, peer.predict_proba(points)[:, order], atol=2e-3)
    likelihood = log_likelihood(fit.model, points)
    assert likelihood == pytest.approx(fit.trace[-1])
    bic = free_parameters(fit.model, covariance=covariance) * np.log(len(points)) - 2 * likelihood
    assert bic == pytest.approx(peer.bic(points), abs=0.01)


def test_predictions_are_those_of_the_densities():
    points, truth = ellipsoids(500)
    model = from_labels(points, truth)
    assert np.allclose(model.covariances[1], np.cov(points[truth == 1].T, ddof=0), atol=2e-3)
    assert np.allclose(model.weights, np.bincount(truth) / 500)
    gaussians = map(multivariate_normal, model.centroids, model.covariances)
    logs = np.log(model.weights) + np.array([gaussian.logpdf(points) for gaussian in gaussians]).T
    assert np.allclose(predict(model, points).memberships, softmax(logs, axis=1))
    assert log_likelihood(model, points) == pytest.approx(logsumexp(logs, axis=1).sum())


def test_wide_full_covariances_match_scikit_learn():
    random = np.random.default_rng(0)
    points = (random.normal(size=(1500, 60)) + np.arange(1500)[:, None] % 2) @ (np.eye(60) + 0.1)
    fit, peer = gmm(points, 2), GaussianMixture(2, random_state=0).fit(points)
    assert ami(peer.predict(points), fit.labels) == pytest.approx(1)
    assert log_likelihood(fit.model, points) / 1500 == pytest.approx(peer.score(points), abs=1e-4)


@pytest.mark.parametrize("name", ["iris", "wine", "lsun", "s1", "unbalance", "a3"])
def test_real_data_are_fitted_as_well_as_by_scikit_learn(name):
    points, truth = labelled(name, standardize=True)
    k = len(set(truth))
    fit, peer = gmm(points, k), GaussianMixture(k, random_state=0).fit(points)
    assert fit.trace[-1] / len(points) > peer.score(points) - 1e-3  # the peer's own tolerance
    assert ami(truth, fit.labels) > 0.87


def test_components_do_not_chase_the_repeated_values_of_discrete_columns():
    points, truth = labelled("ecoli", standardize=True)
    assert ami(truth, gmm(points, 8).labels) > 0.55


@pytest.mark.parametrize("covariance", ["full", "diagonal", "tied"])
def test_columns_whose_scales_differ_by_1e12(covariance):
    points, truth = labelled("hepta")
    assert ami(truth, gmm(points * [1e-6, 1, 1e6], 7, covariance=covariance).labels) == pytest.approx(1)


def test_a_component_that_wins_no_row_is_dropped():
    model = Mixture(np.array([[0.0], [0.1], [9.0]]), np.ones((3, 1)), np.array([0.6, 0.2, 0.2]))
    fit = fitted(model, np.array([[0.0], [0.2], [9.0]]), np.zeros(1))
    assert fit.labels.tolist() == [0, 0, 1]
    assert fit.model.weights == pytest.approx([0.75, 0.25])
    assert fit.memberships.shape == (3, 2)


def test_broken_models_and_runaway_sizes_are_refused():
    for covariances in (np.zeros((1, 2)), np.array([[[1.0, 2], [2, 1]]]), np.ones((1, 2, 3))):
        with pytest.raises(InputError, match="positive definite"):
            predict(Mixture(np.zeros((1, 2)), covariances, np.ones(1)), np.zeros((3, 2)))
    with pytest.raises(InputError, match="diagonal"):
        gmm(np.random.default_rng(0).normal(size=(20, 3000)), 5)


def test_moves_do_not_chase_the_overfit_of_few_rows_in_many_columns():
    random = np.random.default_rng(0)
    truth = random.integers(5, size=700)
    points = random.normal(size=(5, 64))[truth] + random.normal(size=(700, 64))
    assert ami(truth, gmm(points, 5).labels) == pytest.approx(1)


def test_starts_do_not_chase_the_overfit_of_a_tiny_input():
    for noise in np.random.default_rng(0).normal(size=(10, 20, 8)):
        points = noise + 2.5 * (np.arange(20) % 2)[:, None]
        assert ami(points.mean(axis=1) > 1.25, gmm(points, 2).labels) == pytest.approx(1)  # the Bayes rule
