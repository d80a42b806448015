import numpy as np

from clusterql.engine.series import hmm_sample as module
from clusterql.engine.series.hmm_passes import Model
from clusterql.engine.series.hmm_sample import hmm_sample

MODEL = Model(
    np.array([0.25, 0.75, 0]),
    np.array([[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0.2, 0.5]]),
    np.array([[0, 0], [1e9, 0], [5, -5]]),
    np.array([[[1, 0.8], [0.8, 1]], [[1e12, -0.5], [-0.5, 1e-12]], [[4, 0], [0, 0]]]),
)


def test_the_draws_follow_the_model():
    values, labels = hmm_sample(MODEL, 200_000, [0])
    moves = np.bincount(3 * labels[:-1] + labels[1:]).reshape(3, 3)
    np.testing.assert_allclose(moves / moves.sum(axis=1, keepdims=True), MODEL.transitions, rtol=0.04)
    for state, (mean, covariance) in enumerate(zip(MODEL.means, MODEL.covariances, strict=True)):
        own = values[labels == state]
        assert (np.abs(own.mean(axis=0) - mean) <= 0.03 * np.sqrt(covariance.diagonal())).all()
        np.testing.assert_allclose(np.cov(own.T), covariance, rtol=0.04)


def test_the_first_state_follows_initial():
    firsts = [hmm_sample(MODEL, 1, [seed])[1][0] for seed in range(600)]
    np.testing.assert_allclose(np.bincount(firsts, minlength=3) / 600, MODEL.initial, rtol=0.2)


def test_a_longer_sample_goes_on_from_a_shorter_one(monkeypatch):
    values, labels = hmm_sample(MODEL, 100, [3])
    monkeypatch.setattr(module, "BLOCK_WORK", 1)
    more_values, more_labels = hmm_sample(MODEL, 300, [3])
    np.testing.assert_array_equal(more_labels[:100], labels)
    np.testing.assert_allclose(more_values[:100], values, rtol=1e-12)
