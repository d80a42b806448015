import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clusterql.engine import runtime
from clusterql.engine.vectors import som as engine
from clusterql.engine.vectors.som import from_labels, som
from clusterql.engine.vectors.som_model import predict
from clusterql.errors import InputError
from tests.vectors import labelled


def errors(points, centroids, positions):
    """The quantization error, and the share of rows whose two nearest units do not touch."""
    distances = cdist(points, centroids)
    best, second = np.argsort(distances, axis=1)[:, :2].T
    return distances.min(axis=1).mean(), (np.abs(positions[best] - positions[second]).max(axis=1) > 1).mean()


def blobs(rows, columns=3, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)) + 8 * random.normal(size=(4, columns))[random.integers(4, size=rows)]


@pytest.mark.parametrize(("name", "side"), [("digits", 12), ("letters", 20)])
def test_both_errors_are_at_most_minisoms(name, side):
    minisom = pytest.importorskip("minisom")
    points, _ = labelled(name, standardize=True)
    peer = minisom.MiniSom(side, side, points.shape[1], sigma=2, random_seed=0)
    peer.pca_weights_init(points)
    peer.train(points, max(len(points), 10_000), random_order=True)
    theirs = errors(points, peer.get_weights().reshape(side**2, -1), np.indices((side, side)).reshape(2, -1).T)
    model = som(points, side, side).model
    assert np.less_equal(errors(points, model.centroids, model.positions), theirs).all()


def test_units_are_their_neighbourhoods_means_and_the_trace_is_their_distortion():
    points = blobs(60)
    fit = som(points, 4, 3, radius=0.9)
    pull = np.exp(-cdist(fit.model.positions, np.column_stack([fit.x, fit.y]), "sqeuclidean") / (2 * 0.9**2))
    assert fit.model.centroids == pytest.approx(pull @ points / pull.sum(axis=1)[:, None])
    squares = cdist(fit.model.centroids, points, "sqeuclidean")
    assert fit.trace[-1] == pytest.approx((pull * squares).sum() / pull.sum())
    assert (fit.labels == squares.argmin(axis=0)).all()
    assert fit.distance**2 == pytest.approx(squares.min(axis=0))


def test_a_sheet_unfolds_along_its_sides():
    points = np.random.default_rng(1).random((3000, 2)) * [3, 1]
    for width, height in ((12, 4), (4, 12)):
        fit = som(points, width, height)
        along, across = (fit.x, fit.y) if width > height else (fit.y, fit.x)
        assert min(abs(np.corrcoef(a, b)[0, 1]) for a, b in zip((along, across), points.T, strict=True)) > 0.95


def test_every_unit_is_kept_and_the_u_matrix_is_high_between_clusters():
    fit = som(blobs(400), 9, 7)
    model = fit.model
    assert sorted(map(tuple, model.positions)) == [(x, y) for x in range(9) for y in range(7)]
    assert model.sizes.tolist() == np.bincount(fit.labels, minlength=63).tolist()
    empty = model.sizes == 0
    assert empty.tolist() == sorted(empty) and empty.any()
    adjacent = cdist(model.positions, model.positions) == 1
    gaps = (cdist(model.centroids, model.centroids) * adjacent).sum(axis=1) / adjacent.sum(axis=1)
    assert model.neighbour_distance == pytest.approx(gaps)
    assert gaps[empty].mean() > 2 * gaps[~empty].mean()
    assert predict(model, model.centroids).labels.tolist() == list(range(63))


@pytest.mark.parametrize(
    ("rows", "spreads", "given", "size"),
    [
        (400, [1, 1], {}, (10, 10)),
        (400, [9, 1], {}, (14, 7)),
        (400, [1], {}, (100, 1)),
        (1, [1, 1], {}, (1, 1)),
        (400, [1, 1], {"width": 25}, (25, 4)),
        (400, [1, 1], {"height": 25}, (4, 25)),
    ],
)
def test_the_size_suits_the_data(rows, spreads, given, size):
    points = np.random.default_rng(2).normal(size=(rows, len(spreads))) * spreads
    assert tuple(som(points, **given).model.positions.max(axis=0) + 1) == size


@pytest.mark.parametrize("radius", [0.1, 0.7, 100])
@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_a_large_map_of_few_distinct_rows_is_finite(distinct, radius):
    fit = som(np.repeat(blobs(distinct), 5, axis=0), 40, 9, radius=radius)
    assert fit.labels.max() < distinct
    assert np.isfinite([*fit.model.centroids.ravel(), *fit.model.reach, *fit.trace]).all()


def test_an_offset_a_unit_or_a_constant_column_changes_no_label():
    points = blobs(500)
    for changed in (points + 1e9, points * 1e-12, np.column_stack([points, np.full(500, 7.0)])):
        assert (som(changed, 5, 4).labels == som(points, 5, 4).labels).all()


def test_threads_change_no_bit():
    points = blobs(60_000, 16).astype(np.float32)
    found = []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            found.append(som(points, 9, 8).model.centroids.tobytes())
    assert found[0] == found[1]


def test_labels_give_back_their_map_or_one_of_their_means():
    points = blobs(300)
    fit = som(points, 5, 4)
    reversed_ = fit.labels.max() - fit.labels
    assert (predict(from_labels(points, reversed_, 5, 4), points).labels == reversed_).all()
    sides = (points[:, 0] > points[:, 0].mean()).astype(np.int32)
    model = from_labels(points, sides, 5, 4)
    assert len(model.centroids) == 20
    assert model.centroids[:2] == pytest.approx(np.array([points[sides == side].mean(axis=0) for side in (0, 1)]))


def test_what_cannot_be_done_is_refused(monkeypatch):
    with pytest.raises(InputError, match="Lower width or height"):
        som(blobs(10), 2**31 - 1, 2**31 - 1)
    with pytest.raises(InputError, match="overflow"):
        som(blobs(10) * 1e200)
    with pytest.raises(InputError, match="10 clusters, and the map has 4 units"):
        from_labels(blobs(10), np.arange(10), 2, 2)
    monkeypatch.setattr(engine, "MAX_WORK", 1000)
    with pytest.raises(InputError, match="would take hours"):
        som(blobs(100))
