"""What the methods with a model of centres all promise."""

from dataclasses import fields, replace
from importlib import import_module

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from clusterql.engine import runtime
from clusterql.engine.vectors import memberships
from clusterql.errors import Cancelled, InputError


class Method:
    def __init__(self, name, takes_k=True, **settings):
        self.name, self.takes_k, self.settings = name, takes_k, settings
        self.module = import_module(f"clusterql.engine.vectors.{name}")

    def __call__(self, points, k, **more):
        return getattr(self.module, self.name)(points, *([k] if self.takes_k else []), **self.settings, **more)

    def __str__(self):
        return "-".join([self.name, *self.settings.values()])


METHODS = [
    Method("kmedoids"),
    Method("fuzzy_cmeans"),
    *(Method("gmm", covariance=covariance) for covariance in ("full", "diagonal", "tied", "spherical")),
    Method("xmeans", takes_k=False),
    *(Method("dp_gmm", takes_k=False, covariance=covariance) for covariance in ("full", "diagonal")),
    Method("convex_clustering", takes_k=False),
]
CORNERS = 12.0 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])

pytestmark = [pytest.mark.parametrize("method", METHODS, ids=str), pytest.mark.filterwarnings("error")]


def blobs(rows, k, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    truth = random.integers(k, size=rows)
    return CORNERS[truth] + spread * random.normal(size=(rows, 3)), truth


def same(one, other):
    return adjusted_rand_score(one, other) == 1


def parts(model):
    return {field.name: getattr(model, field.name) for field in fields(model)}


def assert_sound(method, fit, points):
    k = fit.labels.max() + 1
    assert fit.labels.dtype == np.int32
    assert np.array_equal(np.unique(fit.labels), np.arange(k))
    assert len(fit.trace)
    assert np.isfinite(fit.trace).all()
    for part in parts(fit.model).values():
        assert (part.dtype, len(part)) == (np.float64, k)
        assert np.isfinite(part).all()
    order = np.random.default_rng(0).permutation(k)
    shuffled = replace(fit.model, **{name: part[order] for name, part in parts(fit.model).items()})
    again = method.module.predict(shuffled, points)
    assert np.array_equal(order[again.labels], fit.labels)
    if hasattr(fit, "memberships"):
        assert np.array_equal(again.memberships, fit.memberships[:, order])
        assert np.array_equal(fit.probability, fit.memberships.max(axis=1))
        assert np.array_equal(fit.probability, fit.memberships[np.arange(len(points)), fit.labels])
        assert np.allclose(fit.memberships.sum(axis=1), 1)
        assert getattr(fit.model, "weights", np.ones(1)).sum() == pytest.approx(1)
    else:
        assert np.allclose(fit.distance, np.linalg.norm(points - fit.model.centroids[fit.labels], axis=1))


@pytest.mark.parametrize("seed", range(12))
def test_any_small_input_gives_a_sound_fit_that_a_warm_start_repeats(method, seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 7, 40, 200]), random.choice([1, 2, 5, 12])
    points = [random.normal(size=shape), random.integers(3, size=shape) * 1.0, random.lognormal(0, 3, shape)][seed % 3]
    k = int(random.integers(1, 9))
    fit = method(points, k, seed=seed)
    assert_sound(method, fit, points)
    assert not method.takes_k or fit.labels.max() < k
    renumbered = random.permutation(fit.labels.max() + 1).astype(np.int32)[fit.labels]
    assert same(method(points, k, seed=seed, start=renumbered).labels, fit.labels)


def test_equal_points_are_one_cluster_and_few_distinct_points_are_few(method):
    points = np.full((50, 2), 7.0)
    assert_sound(method, fit := method(points, 4), points)
    assert not fit.labels.any()
    points[:20] = 3, -1
    assert_sound(method, fit := method(points, 4), points)
    assert same(fit.labels, np.arange(50) < 20)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda points: points + 1e9,
        lambda points: points * 1e-30,
        lambda points: points * 1e30,
        lambda points: points.astype(np.float32),
        lambda points: np.asfortranarray(points),
    ],
)
def test_offsets_units_and_layouts_give_the_same_clusters(method, disguise):
    points, truth = blobs(400, 4)
    assert_sound(method, fit := method(disguise(points), 4), disguise(points))
    assert same(fit.labels, truth)


def test_a_constant_column_changes_nothing(method):
    points = blobs(300, 4, spread=4)[0]
    padded = np.insert(points, [0, 2], [1e9, 0.1], axis=1)
    plain, fit = method(points, 4), method(padded, 4)
    assert np.array_equal(fit.labels, plain.labels)
    assert np.allclose(fit.trace, plain.trace)
    if hasattr(module := method.module, "log_likelihood"):
        assert module.log_likelihood(fit.model, padded) == pytest.approx(module.log_likelihood(plain.model, points))
        assert module.free_parameters(fit.model) == module.free_parameters(plain.model)


def test_threads_change_no_bit(method):
    points, fits = blobs(45_000, 4, spread=2)[0], []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            fits.append(method(points, 4))
    assert np.array_equal(fits[0].labels, fits[1].labels)
    assert np.array_equal(fits[0].model.centroids, fits[1].model.centroids)
    assert same(method(points, 4, start=fits[0].labels).labels, fits[0].labels)


def test_from_labels_describes_them_in_their_numbering(method):
    points, truth = blobs(400, 4)
    labels = np.where(np.arange(400) % 10, truth, -1)
    model = method.module.from_labels(points, labels, k=4, seed=1, **method.settings)
    assert np.abs(model.centroids - CORNERS[:4]).max() < 1
    assert np.array_equal(method.module.predict(model, points).labels, truth)


def test_a_warm_start_finds_a_split_a_merge_and_a_new_cluster(method):
    points, truth = blobs(1500, 5)
    two_as_one = np.minimum(truth, 3)
    one_as_two = np.where((truth == 0) & (points[:, 0] > 0), 5, truth)
    both = np.where(one_as_two == 5, 4, two_as_one)
    for start in (two_as_one, one_as_two, both, np.where(truth == 4, -1, truth)):
        assert same(method(points, 5, start=start.astype(np.int32)).labels, truth)


def test_a_chain_of_updates_is_calm_and_stays_as_good_as_a_cold_start(method):
    fresh = blobs(3000, 4, spread=2.5)[0]
    points = fresh[:2000].copy()
    fit = method(points, 4)
    for update in range(10):
        rows = slice(20 * update, 20 * update + 20)
        points[rows], start = fresh[2000:][rows], fit.labels.copy()
        start[rows] = -1
        fit = method(points, 4, start=start)
        assert adjusted_rand_score(fit.labels[start >= 0], start[start >= 0]) > 0.95
    assert fit.trace[-1] == pytest.approx(method(points, 4).trace[-1], rel=0.005)


def test_a_fit_can_be_cancelled(method):
    def stop(step):
        raise Cancelled

    with runtime.using(runtime.Runtime(watcher=stop)), pytest.raises(Cancelled):
        method(blobs(100, 2)[0], 2)


def test_bad_input_is_refused(method, monkeypatch):
    points = blobs(60, 3)[0]
    fit = method(points, 3)
    with pytest.raises(InputError, match="columns"):
        method.module.predict(fit.model, points[:, :2])
    with pytest.raises(InputError, match="labels"):
        method.module.from_labels(points, fit.labels[1:])
    with np.errstate(all="ignore"), pytest.raises(InputError, match=r"[Ss]cale the columns"):
        method(points * 1e200, 3)
    if hasattr(fit, "memberships"):
        assert np.allclose(method.module.predict(fit.model, points * 1e200).memberships.sum(axis=1), 1)
        monkeypatch.setattr(memberships, "MAX_MEMBERSHIPS", 100)
        with pytest.raises(InputError, match="memberships"):
            method(points, 3)
