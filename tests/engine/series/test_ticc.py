from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.covariance import graphical_lasso
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine import runtime
from clusterql.engine.series import ticc_moments, ticc_path
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.hmm_passes import Steps
from clusterql.engine.series.ticc import from_labels, log_likelihood, predict, ticc
from clusterql.engine.series.ticc_lasso import sparse_precisions, whole
from clusterql.engine.series.ticc_moments import LaggedMoments
from clusterql.errors import InputError
from tests import data


def wired(states, seed=0):
    """Three columns of mean 0 and variance 1. The states tie the second to the first in different ways."""
    first, noise, other = np.random.default_rng(seed).normal(size=(3, len(states)))
    ties = np.choose(states, [first, -first, np.roll(first, 1), np.roll(other, 2)])
    return SeriesSet.of([np.column_stack([first, 0.8 * ties + 0.6 * noise, other])])


def turns(k, steps=2400):
    return np.arange(steps) // 200 % k


def lagged_covariances(seed, channels, lags):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(400, channels))
    values = (noise + 0.7 * np.roll(noise, 1, axis=0)) @ random.normal(size=(channels, channels))
    steps = Steps.of(SeriesSet.of([values / values.std(axis=0)]))
    return LaggedMoments.of(steps, np.zeros(400, np.int32), lags).covariances


def block_toeplitz(blocks):
    lags = range(len(blocks))
    return np.block([[blocks[a - b] if a >= b else blocks[b - a].T for b in lags] for a in lags])


@pytest.mark.parametrize("sparsity", [0.02, 0.1, 0.4])
def test_the_lasso_of_one_step_is_scikit_learns(sparsity):
    covariances = lagged_covariances(0, 6, 1)
    expected = graphical_lasso(covariances[0, 0], sparsity, tol=1e-10, enet_tol=1e-12, max_iter=2000)[1]
    found = sparse_precisions(covariances, np.array([sparsity]), 1e-9)[0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize(("seed", "sparsity"), [(0, 0.03), (1, 0.1), (2, 0.3)])
def test_the_toeplitz_lasso_agrees_with_a_general_solver(seed, sparsity):
    covariances = lagged_covariances(seed, 3, 3)
    sample, basis = block_toeplitz(covariances[0]), []
    for lag, i, j in product(range(3), repeat=3):
        if lag or i >= j:
            blocks = np.zeros((3, 3, 3))
            blocks[lag, i, j] = 1
            blocks[0] = np.maximum(blocks[0], blocks[0].T)
            basis.append(block_toeplitz(blocks))
    signed = np.concatenate([basis, np.negative(basis)])  # with weights of 0 or more, the penalty is linear
    prices = (signed * sample + sparsity * np.abs(signed) * (1 - np.eye(9))).sum(axis=(1, 2))

    def objective(weights):
        matrix = np.tensordot(weights, signed, 1)
        if np.linalg.eigvalsh(matrix)[0] <= 0:
            return 1e3, np.zeros(len(weights))
        return prices @ weights - np.linalg.slogdet(matrix)[1], prices - np.tensordot(signed, np.linalg.inv(matrix))

    start = (signed.trace(axis1=1, axis2=2) > 0) * 1.0
    options = {"ftol": 1e-14, "maxiter": 2000}
    weights = minimize(objective, start, jac=True, method="SLSQP", bounds=[(0, None)] * len(start), options=options).x
    expected = np.tensordot(weights, signed, 1)
    exact = sparse_precisions(covariances, np.array([sparsity]), 1e-9)
    np.testing.assert_allclose(block_toeplitz(exact[0]), expected, atol=1e-4)
    np.testing.assert_array_equal(block_toeplitz(exact[0]) == 0, np.abs(expected) < 1e-6)
    usual = whole(sparse_precisions(covariances, np.array([sparsity])))[0]
    np.testing.assert_allclose(usual, expected, atol=0.01 * expected.max())


def segments(series, labels):
    for own, values in zip(np.split(np.asarray(labels), series.offsets[1:-1]), series, strict=True):
        for state, run in groupby(range(len(own)), own.__getitem__):
            yield state, values[list(run)]


def test_moments_are_those_of_the_segments(monkeypatch):
    monkeypatch.setattr(ticc_moments, "WORK_PER_CALL", 1)
    random = np.random.default_rng(0)
    series = SeriesSet.of([random.normal(3, size=(length, 2)) for length in (1500, 1, 2, 300)])
    labels = np.repeat([0, -1, 1, 0, 1, 0], [1100, 50, 2, 1, 450, 200]).astype(np.int32)
    found = LaggedMoments.of(Steps.of(series), labels, 4)
    for state, lag in product(range(2), range(4)):
        mean = series.values[labels == state].mean(axis=0)
        own = [values - mean for owner, values in segments(series, labels) if owner == state and len(values) > lag]
        expected = sum(part[lag:].T @ part[: len(part) - lag] for part in own) / (labels == state).sum()
        np.testing.assert_allclose(found.covariances[state, lag], expected, atol=1e-12)


@pytest.mark.parametrize(("window", "penalty", "k"), [(1, 0.3, 3), (2, 0, 2), (3, 0.3, 3), (3, 3, 2), (6, 0.2, 2)])
def test_the_path_is_the_best_of_all(window, penalty, k):
    random = np.random.default_rng(window)
    series = SeriesSet.of([random.normal(size=(length, 2)) for length in ((5, 1) if k == 3 else (7, 2))])
    means = random.normal(0, 0.5, (k, 2))
    covariances = whole(np.concatenate([lagged_covariances(seed, 2, window) for seed in range(k)])) + np.eye(2 * window)
    densities = {
        (state, m): multivariate_normal(np.tile(means[state], m), covariances[state, : 2 * m, : 2 * m])
        for state, m in product(range(k), range(1, window + 1))
    }

    def score(labels):
        """Every window that overlaps a segment counts with the part inside."""
        total = len(series) * penalty
        for state, values in segments(series, labels):
            parts = [values[max(first, 0) : first + window] for first in range(1 - window, len(values))]
            total += sum(densities[state, len(part)].logpdf(part.ravel()) for part in parts) / window - penalty
        return total

    best = max(product(range(k), repeat=len(series.values)), key=score)
    path = ticc_path.best_path(ticc_path.Predictors(means, covariances), Steps.of(series), penalty)
    assert (tuple(path.labels), path.score) == (best, pytest.approx(score(best)))


def test_blocks_and_threads_change_nothing(monkeypatch):
    series = wired(turns(4, 16_000))
    with runtime.using(runtime.Runtime(threads=1)):
        alone = ticc(series, 4)
    monkeypatch.setattr(ticc_path, "THREADED_FROM", 0)
    with runtime.using(runtime.Runtime(threads=3)):
        together = ticc(series, 4)
    np.testing.assert_equal(vars(alone.model), vars(together.model))
    monkeypatch.setattr(ticc_path, "BLOCK_CELLS", 1)
    np.testing.assert_array_equal(predict(alone.model, series).labels, alone.labels)
    assert ami(turns(4, 16_000), alone.labels) > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_states_that_differ_in_correlation_alone(seed):
    assert ami(turns(4), ticc(wired(turns(4), seed), 4, seed=seed).labels) > 0.92


def test_correlation_is_seen_beside_a_far_level():
    series = wired(turns(3))
    series.values[turns(3) == 2] += 100
    assert ami(turns(3), ticc(series, 3).labels) > 0.95


def test_the_networks_are_the_planted_ones():
    precisions = from_labels(wired(turns(4, 8000)), turns(4, 8000).astype(np.int32)).precisions
    for blocks, (edge, sign) in zip(
        precisions, [((0, 1, 0), 1), ((0, 1, 0), -1), ((1, 1, 0), 1), ((2, 1, 2), 1)], strict=True
    ):
        blocks[0] = np.tril(blocks[0], -1)
        assert np.argwhere(np.abs(blocks) > 0.1).tolist() == [list(edge)]
        assert np.sign(-blocks[edge]) == sign
        assert np.count_nonzero(blocks) <= 4


@pytest.mark.parametrize(
    ("name", "k", "seeds", "least"), [("mocap_a", 4, range(10), 0.76), ("activity_subject1", 6, [0], 0.8)]
)
def test_real_data_on_every_seed(name, k, seeds, least):
    """fast-ticc reaches 0.756 and 0.791."""
    columns = data.columns(name)
    truth = columns.pop("label")
    series = SeriesSet.of([np.column_stack([values for key, values in columns.items() if key != "t"])])
    assert min(ami(truth, ticc(series, k, seed=seed).labels) for seed in seeds) > least


@pytest.mark.parametrize("seed", range(60))
def test_any_fit_is_consistent_and_repeats_itself(seed):
    random = np.random.default_rng(seed)
    channels, k = random.integers(1, 4), random.integers(1, 6)
    lengths = random.integers(1, random.choice([2, 4, 30, 400]), random.choice([1, 3, 12]))
    shape = [np.asarray, np.sign, np.zeros_like, lambda noise: noise.cumsum(axis=0), lambda noise: noise**5][seed % 5]
    series = SeriesSet.of([shape(random.normal(size=(length, channels))) for length in lengths])
    series.values[:, 1:2] *= seed % 2
    options = {
        "window_size": random.choice([1, 2, 5, 9]),
        "sparsity": random.choice([None, None, 0, 0.1]),
        "switch_penalty": random.choice([None, None, 0, 1, 1e300]),
    }
    fit = ticc(series, k, seed=seed, **options)
    states = len(fit.model.means)
    assert (set(fit.labels), states <= k) == (set(range(states)), True)
    assert all(np.isfinite(part).all() for part in vars(fit.model).values())
    assert np.isfinite(log_likelihood(fit.model, series))
    np.testing.assert_array_equal(predict(fit.model, series).labels, fit.labels)
    again = ticc(series, k, start=random.permutation(states).astype(np.int32)[fit.labels], **options)
    np.testing.assert_array_equal(again.labels, fit.labels)


def test_offsets_scales_and_a_constant_column_change_nothing():
    series = wired(turns(3))
    odd = np.column_stack([series.values * [1e-6, 1, 1e6] + [0, 1e9, 0], np.full(2400, 7.0)])
    assert ami(ticc(series, 3).labels, ticc(SeriesSet.of([odd]), 3).labels) > 0.99


@pytest.mark.parametrize(
    "earlier",
    [
        np.minimum(turns(4), 2),
        np.where(turns(4) == 3, -1, turns(4)),
        turns(12),
        np.where(turns(4) == 3, 2, np.where(turns(8) == 4, 3, turns(4))),
    ],
    ids=["split", "new", "too many", "split and merge"],
)
def test_a_warm_start_is_not_frozen(earlier):
    assert ami(turns(4), ticc(wired(turns(4)), 4, start=earlier.astype(np.int32)).labels) > 0.92


def test_a_chain_of_warm_starts_is_calm_and_as_good_as_a_cold_one():
    values = wired(turns(3, 3600)).values
    labels = ticc(SeriesSet.of([values[:2400]]), 3).labels
    for first in range(24, 1201, 24):
        series = SeriesSet.of([values[first : first + 2400]])
        fit = ticc(series, 3, start=np.append(labels[24:], np.full(24, -1, np.int32)))
        assert ami(labels[24:], fit.labels[:-24]) > 0.93
        labels = fit.labels
    assert fit.score == pytest.approx(ticc(series, 3).score, rel=0.005)


def test_bad_input_is_refused():
    series = wired(turns(2, 400))
    with pytest.raises(InputError, match="Lower window_size"):
        ticc(series, 2, window_size=201)
    with pytest.raises(InputError, match="k must be"):
        ticc(series, 65)
    model = ticc(series, 2).model
    for damage in (
        {"precisions": -model.precisions},
        {"precisions": model.precisions[:, :0]},
        {"means": model.means[:1]},
    ):
        with pytest.raises(InputError, match="fit it again"):
            predict(replace(model, **damage), series)
