from dataclasses import astuple, replace

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine import runtime
from clusterql.engine.gaussians import centre_and_spread
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.hmm import Model, decode, hmm, log_likelihood
from clusterql.engine.series.hmm_passes import Steps
from clusterql.engine.series.hmm_training import Trainer
from clusterql.errors import Cancelled, InputError
from tests import data

both_covariances = pytest.mark.parametrize("covariance", ["diagonal", "full"])

PUBLISHED = Model(
    np.array([0.2, 0.3, 0.1, 0.2, 0.2]),
    np.array(
        [
            [0.6, 0.01, 0.01, 0.35, 0.03],
            [0.01, 0.5, 0.45, 0.01, 0.03],
            [0.45, 0.03, 0.5, 0.01, 0.01],
            [0.03, 0.02, 0.2, 0.5, 0.25],
            [0.01, 0.25, 0.03, 0.01, 0.7],
        ]
    ),
    np.array([[0.0, 0, 0], [1, 2, 3], [5, -10, 0], [-5, 10, 5], [10, 5, 0]]),
    np.ones((5, 3)),
)
SEPARATE = PUBLISHED.means * 5
OVERLAPPING = PUBLISHED.means / 3


def one(values):
    return SeriesSet.of([np.asarray(values, dtype=float)])


def draw_published(length, seed):
    random = np.random.default_rng(seed)
    states = [random.choice(5, p=PUBLISHED.initial)]
    while len(states) < length:
        states.append(random.choice(5, p=PUBLISHED.transitions[states[-1]]))
    return PUBLISHED.means[states] + random.normal(size=(length, 3)), np.array(states)


def draw(length, means, seed=0, stay=0.95):
    random = np.random.default_rng(seed)
    states = np.cumsum((random.random(length) > stay) * random.integers(1, len(means), length)) % len(means)
    return means[states] + random.normal(size=(length, means.shape[1])), states


def peer_with(model, **options):
    peer = GaussianHMM(len(model.means), "full" if model.covariances.ndim == 3 else "diag", init_params="", **options)
    peer.n_features = model.means.shape[1]
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = astuple(model)
    return peer


def given(covariance, lengths):
    random = np.random.default_rng(1)
    roots = random.normal(size=(5, 3, 6)) / 2
    covariances = roots @ roots.mT if covariance == "full" else random.uniform(0.5, 2, (5, 3))
    series = SeriesSet(draw(sum(lengths), OVERLAPPING)[0], np.cumsum([0, *lengths]))
    return replace(PUBLISHED, means=OVERLAPPING, covariances=covariances), series


def assert_sound(fit, series):
    states = len(fit.model.means)
    assert fit.labels.dtype == np.int32 and np.array_equal(np.unique(fit.labels), np.arange(states))
    assert all(np.isfinite(part).all() for part in (*astuple(fit.model), fit.log_likelihood, fit.trace))
    np.testing.assert_allclose([fit.model.initial.sum(), *fit.model.transitions.sum(axis=1)], 1)
    assert np.array_equal(decode(fit.model, series), fit.labels)
    assert log_likelihood(fit.model, series) == fit.log_likelihood


LENGTHS = pytest.mark.parametrize("lengths", [[1], [300], [1, 1, 40, 2, 1], [17_000], [8200, 1, 8100, 500]], ids=str)


@both_covariances
@LENGTHS
def test_likelihood_and_path_match_hmmlearn(covariance, lengths):
    model, series = given(covariance, lengths)
    peer = peer_with(model)
    assert log_likelihood(model, series) == pytest.approx(peer.score(series.values, lengths), rel=1e-11)
    assert np.array_equal(decode(model, series), peer.predict(series.values, lengths))


@both_covariances
@pytest.mark.parametrize("lengths", [[300], [1, 1, 400, 2, 1], [17_000], [8200, 1, 8100, 500]], ids=str)
def test_one_round_matches_hmmlearn(covariance, lengths):
    model, series = given(covariance, lengths)
    peer = peer_with(model, n_iter=1, covars_prior=0, covars_weight=0).fit(series.values, lengths)
    steps = Steps.of(series)
    trainer = Trainer(steps, centre_and_spread(steps.columns)[0], np.full(3, 1e-9), covariance == "full")
    counts = trainer.expect(model)
    ours = trainer.maximize(counts, pseudocount=0)
    covariances = peer.covars_ if covariance == "full" else peer.covars_.diagonal(axis1=1, axis2=2)
    assert counts.log_likelihood == pytest.approx(peer.monitor_.history[0], rel=1e-11)
    for part, expected in zip(astuple(ours), (peer.startprob_, peer.transmat_, peer.means_, covariances), strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-7, atol=1e-10)


@both_covariances
def test_overlapping_states_reach_the_likelihood_of_a_start_at_the_truth(covariance):
    values, _ = draw(20_000, OVERLAPPING)
    covariances = np.tile(np.eye(3), (5, 1, 1)) if covariance == "full" else np.ones((5, 3))
    truth = Model(np.full(5, 0.2), 0.0125 + 0.9375 * np.eye(5), OVERLAPPING, covariances)
    fit = hmm(one(values), 5, covariance=covariance)
    assert fit.log_likelihood > peer_with(truth, implementation="scaling").fit(values).score(values) - 1
    assert np.diff(fit.trace).min() > -0.01
    assert_sound(fit, one(values))


@both_covariances
def test_published_example_is_recovered_on_every_seed(covariance):
    for seed in range(20):
        values, states = draw_published(1000, seed)
        fit = hmm(one(values), 5, covariance=covariance, seed=seed)
        assert ami(states, fit.labels) > ami(states, decode(PUBLISHED, one(values))) - 0.02


def test_published_example_from_a_hundred_steps():
    scores = []
    for seed in range(20):
        values, states = draw_published(200, seed)
        scores.append(ami(states[100:], decode(hmm(one(values[:100]), 5, seed=seed).model, one(values[100:]))))
    assert np.median(scores) > 0.933  # the published score of a mixture, which ignores order


def test_bic_is_least_at_five_states():
    series = one(draw_published(1000, 0)[0])
    bic = {k: (k * k + 9 * k - 1) * np.log(1000) - 2 * hmm(series, k).log_likelihood for k in range(2, 11)}
    assert min(bic, key=bic.get) == 5


def test_separate_states_are_exact_on_every_seed():
    for seed in range(20):
        values, states = draw(2000, SEPARATE, seed)
        assert ami(states, hmm(one(values), 5, seed=seed).labels) == pytest.approx(1)


@pytest.mark.parametrize(("name", "k", "least", "seeds"), [("mocap_a", 4, 0.44, 5), ("activity_subject1", 6, 0.69, 2)])
def test_real_data(name, k, least, seeds):
    table = data.columns(name)
    values = np.column_stack([column for key, column in table.items() if key not in ("t", "label")])
    for seed in range(seeds):
        assert ami(table["label"], hmm(one(values), k, seed=seed).labels) > least


@both_covariances
@pytest.mark.parametrize(
    ("values", "k", "expected"),
    [
        ([3], 4, [0]),
        ([2] * 50, 3, [0] * 50),
        ([0, 0, 0, 1, 1, 1], 5, [0, 0, 0, 1, 1, 1]),
        ([0, 0.1, -0.1, 0.05] * 10 + [50], 2, [0] * 40 + [1]),
        ([0] * 500 + [-1, 2, -3, 1.5, 0.7] * 40 + [0] * 500, 2, [0] * 500 + [1] * 200 + [0] * 500),
    ],
    ids=["one step", "constant", "states never seen", "state at the last step", "constant stretches"],
)
def test_degenerate_series(covariance, values, k, expected):
    fit = hmm(one(values), k, covariance=covariance)
    assert fit.labels.tolist() == expected
    assert_sound(fit, one(values))


@both_covariances
def test_offset_scale_and_a_constant_column_change_nothing(covariance):
    values, _ = draw(1500, PUBLISHED.means)
    distorted = np.column_stack([values * [1e6, 1e-6, 1] + [0, 0, 1e9], np.full(1500, 7.1)])
    plain, other = (hmm(one(each), 5, covariance=covariance).labels for each in (values, distorted))
    assert np.array_equal(plain, other)


@both_covariances
@pytest.mark.parametrize("length", [1000, 60_000])
def test_far_outlier_takes_a_state_and_spares_the_others(covariance, length):
    values, states = draw(length, SEPARATE)
    clean = hmm(one(values), 5, covariance=covariance).model
    values[777], states[777] = 1e6, 5
    fit = hmm(one(values), 6, covariance=covariance)
    assert_sound(fit, one(values))
    assert ami(states, fit.labels) == pytest.approx(1)
    assert -np.inf < log_likelihood(clean, one(values)) < -1e10


def test_many_short_series_share_one_model():
    values, states = draw(6000, SEPARATE)
    series = SeriesSet(values, np.unique(np.r_[0, np.random.default_rng(0).integers(6000, size=2000), 6000]))
    fit = hmm(series, 5)
    assert ami(states, fit.labels) == pytest.approx(1)
    assert_sound(fit, series)


@both_covariances
def test_random_small_inputs_are_sound_and_survive_a_warm_start(covariance):
    for seed in range(40):
        random = np.random.default_rng(seed)
        channels, k = random.integers(1, 5), int(random.integers(1, 8))
        parts = [random.normal(size=(length, channels)) for length in random.integers(1, 40, random.integers(1, 5))]
        series = SeriesSet.of([np.round(part) if seed % 2 else part.cumsum(axis=0) for part in parts])
        fit = hmm(series, k, covariance=covariance)
        assert_sound(fit, series)
        assert np.array_equal(hmm(series, k, covariance=covariance, start=fit.labels).labels, fit.labels)


def test_thread_count_and_read_only_input_change_nothing():
    series = one(draw(30_000, OVERLAPPING)[0])
    fits = []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads)):
            fits.append(hmm(series, 5))
        series.values.flags.writeable = False
    assert np.array_equal(fits[0].labels, fits[1].labels) and fits[0].log_likelihood == fits[1].log_likelihood


def test_decoding_can_be_stopped_within_one_series():
    heard = []

    def watcher(step):
        heard.append(step)
        if len(heard) == 5:
            raise Cancelled

    with runtime.using(runtime.Runtime(1, watcher)), pytest.raises(Cancelled):
        decode(PUBLISHED, one(np.zeros((100_000, 3))))


@pytest.mark.parametrize("length", [3000, 70_000])
def test_warm_start_on_unchanged_data_changes_no_label(length):
    series = one(draw(length, OVERLAPPING)[0])
    labels = hmm(series, 5).labels
    assert np.array_equal(hmm(series, 5, start=4 - labels).labels, labels)


def test_chain_of_warm_starts_is_calm_and_keeps_up():
    values, _ = draw(7500, PUBLISHED.means / 2)
    fit = hmm(one(values[:5000]), 5)
    for length in range(5050, 7501, 50):
        earlier = fit.labels
        fit = hmm(one(values[:length]), 5, start=np.r_[earlier, np.full(50, -1)])
        assert np.mean(fit.labels[:-50] != earlier) < 0.01
    assert fit.log_likelihood == pytest.approx(hmm(one(values), 5).log_likelihood, rel=0.005)


@pytest.mark.parametrize("earlier", [[0, 0, 1, 2, 3], [0, 0, 0, 0, 0], [0, 1, 2, 3, -1]], ids=str)
@pytest.mark.parametrize("spare_states", [0, 1, 30])
def test_warm_start_splits_merges_and_finds_new_states(earlier, spare_states):
    values, states = draw(4000, SEPARATE)
    start = np.array(earlier, dtype=np.int32)[states]
    extra = np.arange(4000)[states == 3] * (spare_states + 1) // 4000
    start[states == 3] = np.where(extra > 0, start.max() + extra, earlier[3])
    assert ami(states, hmm(one(values), 5, start=start).labels) == pytest.approx(1)


def test_warm_start_moves_a_step_whose_value_changed():
    values, states = draw(60_000, SEPARATE)
    start = states.astype(np.int32)
    states[100] = (states[100] + 2) % 5
    values[100] = SEPARATE[states[100]]
    assert ami(states, hmm(one(values), 5, start=start).labels) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"k": 257},
        {"covariance": "tied"},
        {"start": np.zeros(2, np.int32)},
        {"start": np.full(3, -1, np.int32)},
    ],
    ids=str,
)
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        hmm(one([1, 2, 3]), **{"k": 2, **options})


@pytest.mark.parametrize(
    "change",
    [
        {"means": np.zeros((5, 2))},
        {"transitions": np.eye(4)},
        {"initial": np.full(5, np.nan)},
        {"covariances": np.zeros((5, 3))},
        {"covariances": np.ones((5, 3, 3))},
    ],
)
def test_bad_models_are_refused(change):
    with pytest.raises(InputError, match="model"):
        decode(replace(PUBLISHED, **change), one(np.zeros((4, 3))))
