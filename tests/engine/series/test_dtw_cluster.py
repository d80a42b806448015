from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from clusterql.engine import runtime
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw_cluster import dtw_cluster, from_labels, nearest
from clusterql.errors import InputError
from tests.engine.series.dtw_support import plain_dtw, real, walks

SHAPES = [
    lambda t: 4 * t - 2,
    lambda t: 2 - 4 * t,
    lambda t: 2 * np.sin(2 * np.pi * t),
    lambda t: 2 * np.cos(4 * np.pi * t),
    lambda t: 2 * np.sin(np.pi * t) - 2,
]


def planted(classes, seed=0):
    random = np.random.default_rng(seed)
    times = [np.linspace(0, 1, random.integers(25, 35)) ** random.uniform(0.7, 1.4) for _ in classes]
    return SeriesSet.of([SHAPES[c](t) + random.normal(0, 0.2, len(t)) for c, t in zip(classes, times, strict=True)])


def same(labels, others):
    return adjusted_rand_score(labels, others) == 1


def assert_consistent(fit, series, band=None):
    labels, distance = nearest(series, fit.centres, band)
    assert fit.labels.dtype == labels.dtype == np.int32
    np.testing.assert_array_equal((fit.labels, fit.distance), (labels, distance))
    assert set(labels) == set(range(len(fit.centres)))
    assert fit.trace[-1] == fit.sse == pytest.approx(np.square(distance).sum())


@pytest.mark.parametrize("band", [None, 1])
def test_labels_are_nearest_by_plain_dtw(band):
    series = walks(0, 40, 1, 12, 2)
    fit = dtw_cluster(series, 4, band=band)
    table = np.array([[plain_dtw(series[i], fit.centres[c], band)[0] for c in range(4)] for i in range(40)])
    np.testing.assert_array_equal(fit.labels, table.argmin(axis=1))
    np.testing.assert_allclose(fit.distance, table.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_medoids_are_the_best_of_all_choices(seed):
    series = walks(seed, 18, 3, 10)
    costs = np.array([[plain_dtw(x, y, 2)[0] ** 2 for y in series] for x in series])
    best = min(combinations(range(18), 3), key=lambda chosen: costs[list(chosen)].min(axis=0).sum())
    fit = dtw_cluster(series, 3, band=2, centre="medoid", tolerance=0)
    assert tuple(np.flatnonzero(fit.distance == 0)) == best
    described = from_labels(series, fit.labels, band=2, centre="medoid").centroids
    assert same(fit.labels, nearest(series, SeriesSet.of(described), 2)[0])


@pytest.mark.parametrize("earlier", [[0, 0, 1, 2], [0, 1, 2, -1], [0, 1, 2, 3]])
@pytest.mark.parametrize("k", [3, 4])
def test_warm_medoids_find_the_planted_clusters(earlier, k):
    classes = np.arange(120) % k
    start = np.array(earlier, np.int32)[np.arange(120) % 4 if k == 3 else classes]
    assert same(classes, dtw_cluster(planted(classes), k, centre="medoid", start=start).labels)


@pytest.mark.parametrize("centre", ["barycentre", "medoid"])
@pytest.mark.parametrize("seed", range(40))
def test_any_fit_is_consistent_and_repeats_itself(seed, centre):
    random = np.random.default_rng(seed)
    count, k = random.choice([2, 7, 40, 200, 1300]), random.integers(1, 8)
    series = walks(seed, count, random.choice([1, 10]), random.choice([10, 20]), random.integers(1, 3))
    values = [series.values, random.normal(size=series.values.shape), np.sign(series.values)][seed % 3]
    series = SeriesSet(values, series.offsets)
    options = {"band": random.choice([None, 0, 3]), "seed": seed, "max_iterations": random.choice([1, 50, 50])}
    if centre == "medoid":
        options |= {"centre": centre, "max_iterations": 50}
    fit = dtw_cluster(series, k, **options)
    renumbered = random.permutation(len(fit.centres)).astype(np.int32)[fit.labels]
    again = dtw_cluster(series, k, start=renumbered, **options)
    for result in fit, again:
        assert_consistent(result, series, options["band"])
        assert len(result.centres) == k or result.sse == 0
    assert same(fit.labels, again.labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "k", "tslearn_ami"), [("cbf", 3, 0.73), ("trace", 4, 0.75)])
def test_real_classes(name, k, tslearn_ami, seed):
    series, classes = real(name)
    fit = dtw_cluster(SeriesSet.of(series), k, seed=seed)
    assert round(adjusted_mutual_info_score(classes, fit.labels), 2) >= tslearn_ami  # known to two places


@pytest.mark.parametrize("count", [100, 3000])
def test_planted_shapes(count):
    classes = np.arange(count) % 5
    assert all(same(dtw_cluster(planted(classes), 5, seed=seed).labels, classes) for seed in range(3))


def test_threads_change_nothing():
    series, fits = walks(0, 300, 100, 128), []
    for threads in 1, 3:
        with runtime.using(runtime.Runtime(threads=threads)):
            fits.append(dtw_cluster(series, 3))
    np.testing.assert_array_equal(fits[0].centres.values, fits[1].centres.values)


@pytest.mark.parametrize(
    ("series", "clusters"),
    [
        ([[0.1, 0.7]], 1),
        ([[0.1, 0.7, 0.3]] * 50, 1),
        ([[0.1], [0.1, 0.1], [0.3], [0.3]], 2),
        ([[0.1, 0.7]] * 5000 + [[1.0, 2.0], [3.0]], 3),
    ],
)
def test_k_above_the_number_of_distinct_series(series, clusters):
    series = SeriesSet.of([np.array(one) for one in series])
    fit = dtw_cluster(series, 4)
    assert (len(fit.centres), fit.sse) == (clusters, 0)
    assert_consistent(fit, series)
    assert same(dtw_cluster(series, 4, start=fit.labels).labels, fit.labels)


def test_an_offset_changes_no_cluster():
    classes = np.arange(90) % 3
    series = planted(classes)
    assert same(dtw_cluster(SeriesSet(series.values + 1e9, series.offsets), 3).labels, classes)


CLASSES = np.arange(120) % 4


@pytest.mark.parametrize(
    ("classes", "start"),
    [
        (CLASSES, CLASSES % 3),  # a split, with k raised
        (CLASSES % 3, CLASSES),  # a merge, with k lowered
        (np.array([0, 0, 1, 2])[CLASSES], np.array([0, 1, 2, 2])[CLASSES]),  # both, at the same k
        (np.r_[CLASSES % 3, [4] * 5], np.r_[CLASSES, [-1] * 5]),  # a merge and a small new cluster
        (CLASSES, np.r_[0, [-1] * 119]),
    ],
)
def test_a_warm_start_is_not_frozen(classes, start):
    assert same(dtw_cluster(planted(classes), len(set(classes)), start=start.astype(np.int32)).labels, classes)


def test_a_chain_of_updates_is_calm_and_stays_good():
    pool, _ = real("cbf")
    series, random = pool[:300], np.random.default_rng(0)
    fit, ratios = dtw_cluster(SeriesSet.of(series), 3), []
    for update in range(20):
        changed, start = random.choice(300, 3, replace=False), fit.labels.copy()
        for position in changed:
            series[position] = pool.pop()
        start[changed[0]] = -1
        fit = dtw_cluster(SeriesSet.of(series), 3, start=start)
        assert adjusted_rand_score(np.delete(start, changed), np.delete(fit.labels, changed)) > 0.9
        if update >= 10:
            ratios.append(fit.sse / dtw_cluster(SeriesSet.of(series), 3).sse)
    assert np.mean(ratios) < 1.005


def test_bad_input_is_refused():
    series = walks(0, 5, 3, 3)
    with pytest.raises(InputError, match="band is"):
        dtw_cluster(series, 2, band=-1)
    with pytest.raises(InputError, match="Lower k or restarts"):
        dtw_cluster(series, 2, restarts=10**9)
    with pytest.raises(InputError, match="narrower band"):
        dtw_cluster(SeriesSet.of([np.zeros(20_000)] * 2), 2)
    with pytest.raises(InputError, match="same value columns"):
        nearest(series, walks(0, 2, 3, 3, channels=2))


def test_without_warping_a_few_short_series_do_not_spoil_the_centres():
    random = np.random.default_rng(0)
    factors, truth = random.normal(size=(3, 200, 1)), np.arange(100) % 3
    whole = [factors[label] + 1.5 * random.normal(size=(200, 1)) for label in truth]
    series = SeriesSet.of([*whole[:90], *(values[-120:] for values in whole[90:])])
    labels = dtw_cluster(series, 3, band=0).labels
    assert len(set(zip(truth[:90].tolist(), labels[:90].tolist(), strict=True))) == len(set(labels[:90].tolist())) == 3
