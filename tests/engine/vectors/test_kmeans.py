import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics.cluster import contingency_matrix

from clusterql.engine import runtime
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.engine.vectors.nearest import nearest
from clusterql.errors import Cancelled, InputError
from tests import data


def load(name):
    columns = data.columns(name)
    truth = columns.pop("label")
    points = np.column_stack([values for column, values in columns.items() if column != "id"]).astype(float)
    return points - points.mean(axis=0), truth


def noise(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def fit(points, k, **options):
    """`kmeans`, with the checks that hold for every result."""
    result = kmeans(points, k, **options)
    labels, distance = nearest(points, result.centroids)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_equal(result.distance, distance)
    assert result.labels.dtype == np.int32
    assert np.bincount(labels, minlength=len(result.centroids)).all()
    assert result.trace[-1] == result.sse == pytest.approx((distance**2).sum())
    return result


def same_partition(one, other):
    return np.count_nonzero(contingency_matrix(one, other)) == len(set(one)) == len(set(other))


def test_wine_on_every_seed():
    raw, truth = load("wine")
    points = raw / raw.std(axis=0)
    for seed in range(100):
        one, two, three = (kmeans(points, k, seed=seed) for k in (1, 2, 3))
        assert sorted(contingency_matrix(truth, three.labels).T.tolist()) == [[0, 3, 48], [0, 65, 0], [59, 3, 0]]
        assert (one.sse / two.sse - 1) * 176 == pytest.approx(69.523, abs=5e-4)
        assert (two.sse / three.sse - 1) * 175 == pytest.approx(52.151, abs=5e-4)
        assert ami(truth, kmeans(raw, 3, seed=seed).labels) == pytest.approx(0.423, abs=5e-4)


@pytest.mark.parametrize(("k", "sse"), [(2, 283.461), (3, 72.476)])
def test_blobs_on_every_seed(k, sse):
    points, _ = make_blobs(150, centers=3, cluster_std=0.5, random_state=0)
    assert [kmeans(points, k, seed=seed).sse for seed in range(100)] == pytest.approx([sse] * 100, abs=5e-4)


@pytest.mark.parametrize(("name", "k", "least"), [("a3", 50, 0.98), ("unbalance", 8, 1 - 1e-9), ("birch1", 100, 0.99)])
def test_finds_the_true_centres(name, k, least):
    points, truth = load(name)
    for seed in range(5):
        assert ami(truth, fit(points, k, seed=seed).labels) >= least


@pytest.mark.parametrize(("name", "k"), [("digits", 10), ("letters", 26), ("ecoli", 8)])
def test_no_worse_than_scikit_learn(name, k):
    points, _ = load(name)
    theirs = np.mean([KMeans(k, random_state=seed).fit(points).inertia_ for seed in range(3)])
    assert np.mean([fit(points, k, seed=seed).sse for seed in range(3)]) <= theirs


def test_without_tolerance_scikit_learn_has_nothing_to_add():
    points = noise(20_000, 5)
    result = fit(points, 12, tolerance=0, max_iterations=2000)
    oracle = KMeans(12, init=result.centroids, tol=0).fit(points)
    np.testing.assert_array_equal(result.labels, oracle.labels_)
    np.testing.assert_allclose(result.centroids, oracle.cluster_centers_, atol=1e-12)
    assert (np.diff(result.trace) <= 1e-9 * result.sse).all()


def test_centroids_on_the_grid_are_near_the_means_in_every_column():
    points = noise(200_000, 8) * [1, 1, 1, 1, 1, 1, 1, 1e-6]
    result = fit(points, 30)
    means = np.array([points[result.labels == cluster].mean(axis=0) for cluster in range(30)])
    assert (abs(result.centroids - means) < 0.05 * points.std(axis=0)).all()


@pytest.mark.parametrize("restarts", [None, 3])
def test_threads_change_nothing(restarts):
    points, results = noise(100_000, 12), []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            results.append(kmeans(points, 30, restarts=restarts))
    np.testing.assert_array_equal(results[0].centroids, results[1].centroids)
    np.testing.assert_array_equal(results[0].labels, results[1].labels)


@pytest.mark.parametrize("seed", range(150))
def test_as_many_clusters_as_the_distinct_points_allow(seed):
    random = np.random.default_rng(seed)
    n, d = int(10 ** random.uniform(0, 3.3)), random.integers(1, 5)
    points = (random.integers(random.integers(1, 7), size=(n, d)) * 0.1).astype([np.float32, np.float64][seed % 2])
    k = int(random.integers(1, min(n, 60) + 3))
    result = fit(points, k, seed=seed)
    assert len(result.centroids) == min(k, len(np.unique(points, axis=0)))
    order = random.permutation(len(result.centroids))
    assert same_partition(fit(points, k, start=order[result.labels]).labels, result.labels)
    assert len(fit(points, k, start=np.arange(n) % 5, max_iterations=1).centroids) == len(result.centroids)


@pytest.mark.parametrize(("n", "k"), [(1500, 1499), (1500, 1500), (1500, 1000), (20_000, 1200)])
def test_large_k(n, k):
    assert len(fit(noise(n, 3), k).centroids) == k


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_tight_clusters_far_apart(scale):
    truth = np.arange(6000) % 6
    points = noise(6000, 2) + np.column_stack([truth // 2 * 1e8, truth % 2 * 20])
    result = fit(points * scale, 6)
    assert same_partition(result.labels, truth)
    assert result.sse / scale**2 == pytest.approx(12_000, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_far_cluster_survives_the_sample(seed):
    points, truth = make_blobs(300_000, 4, centers=30 * np.eye(4), random_state=seed)
    points[[5, 77_777, 200_001]] += 5000
    truth[[5, 77_777, 200_001]] = 4
    assert same_partition(fit(points, 5, seed=seed).labels, truth)


def test_rare_distinct_values_survive_the_sample():
    points = np.zeros((100_000, 1))
    points[[3, 500, 70_000], 0] = [1e-30, 1, 1e30]
    assert fit(points, 9).sse == 0


@pytest.mark.parametrize(("n", "d", "k"), [(500, 3, 7), (20_000, 16, 26), (200_000, 16, 40), (20_000, 200, 40)])
def test_warm_start_on_unchanged_data_moves_nothing(n, d, k):
    points = noise(n, d)
    labels = kmeans(points, k).labels
    assert same_partition(fit(points, k, start=k - 1 - labels).labels, labels)


def test_a_chain_of_updates_stays_calm_and_good():
    points, _ = load("letters")
    random = np.random.default_rng(0)
    result, moved = kmeans(points, 26), []
    for _ in range(50):
        rows, start = random.choice(len(points), 200), result.labels.copy()
        points[rows], start[rows] = points[random.choice(len(points), 200)], -1
        result = kmeans(points, 26, start=start)
        moved.append(np.mean((result.labels != start)[start >= 0]))
    assert np.mean(moved) < 0.02
    assert result.sse <= 1.005 * kmeans(points, 26).sse


@pytest.mark.parametrize("k", [5, 8, 12])
def test_warm_start_with_another_k(k):
    points, truth = make_blobs(5000, 6, centers=8, random_state=0)
    assert same_partition(fit(points, 8, start=kmeans(points, k).labels).labels, truth)


@pytest.mark.parametrize("new", [False, True])
def test_warm_start_finds_a_merge_and_a_split_or_new_cluster(new):
    centres = 30 * np.eye(8)
    points, truth = make_blobs(40_000, 8, centers=centres, random_state=0)
    start = truth.copy()
    points[truth == 1] += centres[0] - centres[1]
    truth[truth == 1] = 0
    leavers = np.flatnonzero(truth == 2)[: 100 if new else 2500]
    points[leavers] -= 10
    truth[leavers], start[leavers] = 1, -1 if new else 2
    assert same_partition(fit(points, 8, start=start).labels, truth)


@pytest.mark.parametrize(
    "options",
    [{"k": 0}, {"restarts": 0}, {"max_iterations": 0}, {"tolerance": np.nan}, {"start": np.zeros(3, np.int32)}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        kmeans(noise(10, 2), **{"k": 2, **options})


@pytest.mark.parametrize("n", [50, 50_000])
@pytest.mark.parametrize("scale", [1e160, 1e300])
def test_overflow_is_refused(n, scale):
    with pytest.raises(InputError, match="overflow"):
        kmeans(noise(n, 2) * scale, 4)


def test_runaway_work_is_refused():
    with pytest.raises(InputError, match="Lower k"):
        kmeans(np.zeros((2_000_000, 1)), 1_000_000)


def test_a_fit_can_be_cancelled():
    def stop(step):
        raise Cancelled

    with runtime.using(runtime.Runtime(watcher=stop)), pytest.raises(Cancelled):
        kmeans(noise(100, 2), 3)


def test_heavy_tails_are_on_average_no_worse_than_scikit_learns():
    sets = [np.exp(2 * noise(100_000, 4, seed)) for seed in range(5)]
    assert np.mean([fit(points, 20).sse / KMeans(20, random_state=0).fit(points).inertia_ for points in sets]) <= 1


@pytest.mark.parametrize("seed", range(10))
def test_a_tiny_input_gets_the_best_of_all_partitions(seed):
    points = noise(12, 3, seed)
    sides = np.arange(1, 2**11)[:, None] >> np.arange(12) & 1
    explained = sum(((side @ points) ** 2).sum(axis=1) / side.sum(axis=1) for side in (sides, 1 - sides))
    assert fit(points, 2, seed=seed).sse == pytest.approx((points**2).sum() - explained.max())


def test_faint_clusters_in_many_dimensions_are_all_found():
    truth = np.arange(12_000) % 60
    points = noise(12_000, 384) + 0.35 * noise(60, 384, 1)[truth]
    assert ami(truth, fit(points, 60).labels) > 0.998
