import numpy as np
import pytest
from scipy.stats import multivariate_normal

from clusterql.engine.gaussians import Densities, Moments, Ridge, as_columns, centre_and_spread
from clusterql.errors import InputError


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 7, 64])
def test_log_densities_match_scipy(full, channels):
    random = np.random.default_rng(channels)
    points, means = random.normal(size=(700, channels)), random.normal(size=(3, channels))
    roots = random.normal(size=(3, channels, channels + 2))
    covariances = roots @ roots.mT if full else random.uniform(0.1, 3, (3, channels))
    expected = [multivariate_normal(*one).logpdf(points[50:650]) for one in zip(means, covariances, strict=True)]
    np.testing.assert_allclose(Densities.of(means, covariances).log(as_columns(points), 50, 650), expected, rtol=1e-10)


@pytest.mark.parametrize("full", [False, True])
def test_estimates_match_numpy_far_from_zero(full):
    random = np.random.default_rng(0)
    points = random.normal(size=(900, 4)) @ random.normal(size=(4, 4)) + 1e9
    weights, columns, origins = random.random((2, 900)), as_columns(points), points[:2].copy()
    first = Moments.of(columns, 0, weights[:, :300].copy(), origins, full)
    rest = Moments.of(columns, 300, weights[:, 300:].copy(), origins, full)
    means, covariances = (first + rest).estimate(Ridge.of(np.full(4, 1e-9)))
    for mean, covariance, shares in zip(means, covariances, weights, strict=True):
        expected = np.cov(points.T - 1e9, aweights=shares, ddof=0)
        np.testing.assert_allclose(mean - 1e9, np.average(points - 1e9, axis=0, weights=shares), atol=1e-6)
        np.testing.assert_allclose(covariance, expected if full else expected.diagonal(), rtol=1e-9)


@pytest.mark.parametrize("full", [False, True])
def test_components_of_no_point_one_point_or_a_line_have_densities(full):
    columns = as_columns(np.outer(np.arange(10.0), [1, 2, 0]))
    weights = np.array([np.zeros(10), np.eye(10)[9], np.ones(10)])
    estimates = Moments.of(columns, 0, weights, np.zeros((3, 3)), full).estimate(
        Ridge.of(centre_and_spread(columns)[1])
    )
    assert np.isfinite(Densities.of(*estimates).log(columns, 0, 10)).all()


def test_spread_ignores_an_outlier_and_is_zero_only_where_constant():
    columns = np.array([np.random.default_rng(0).normal(size=1000), np.zeros(1000), np.full(1000, 0.1)])
    columns[:2, 5] = 1e6, 1
    spread = centre_and_spread(columns)[1]
    assert 0.8 < spread[0] < 1.1 and spread[1] > 0 and spread[2] == 0


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InputError, match="scale the columns"):
        centre_and_spread(np.array([[0, 1e200]]))


@pytest.mark.parametrize("channels", [3, 900])  # the second is factored in several steps
def test_whiteners_invert_the_cholesky_factor_whatever_the_scales(channels):
    random = np.random.default_rng(0)
    scales = 10 ** random.uniform(-8, 8, channels)
    factor = np.eye(channels) + np.tril(random.normal(size=(channels, channels)), -1) / channels
    covariance = factor @ factor.T * np.outer(scales, scales)
    (whitener,) = Densities.of(np.zeros((1, channels)), covariance[None]).whiteners
    np.testing.assert_allclose(whitener * scales @ factor, np.eye(channels), atol=1e-12)
