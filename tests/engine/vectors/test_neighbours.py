import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clusterql.engine import runtime
from clusterql.engine.vectors import neighbours as search
from clusterql.engine.vectors.neighbours import neighbours
from clusterql.engine.vectors.neighbours_graph import LIGHTEST, SCALE_NEIGHBOUR, knn_graph
from clusterql.errors import InputError
from tests import data


@pytest.fixture
def by_cells(monkeypatch):
    """Small inputs go through the inverted file too."""
    monkeypatch.setattr(search, "EXACT_WORK", 0)


def to_others(points):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return distances


def recall(points, found):
    """Also checks that each row lists distinct others, in order and at their true distances."""
    distances, k = to_others(points), found.rows.shape[1]
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.rows, 1), rtol=1e-12)
    assert (np.diff(np.sort(found.rows)) > 0).all()
    assert (np.diff(found.distances) >= 0).all()
    return np.mean(found.distances <= np.partition(distances, k - 1)[:, k - 1 : k] * (1 + 1e-12))


def features(name):
    return np.column_stack([v for column, v in data.columns(name).items() if column not in ("id", "label")]) * 1.0


SHAPES = {
    "plain": lambda points: points,
    "float32": lambda points: points.astype(np.float32),
    "sliced": lambda points: points[::2, ::-1],
    "ties and copies": lambda points: np.round(points / 2),
    "all equal": lambda points: points * 0 + 3,
    "offset": lambda points: points + 1e9,
    "two far groups": lambda points: points + 1e9 * (points[:, :1] > 0),
    "far outlier": lambda points: np.vstack([points, points[:1] * 1e60]),
    "uneven columns": lambda points: points * np.geomspace(1e-6, 1e6, points.shape[1]),
    "tiny": lambda points: points * 1e-100,
}


@pytest.mark.parametrize("columns", [1, 3, 13, 70])
@pytest.mark.parametrize("shape", SHAPES)
def test_small_inputs_are_exact(shape, columns):
    points = SHAPES[shape](np.random.default_rng(columns).normal(size=(601, columns)))
    assert recall(points, neighbours(points, 7)) == 1


@pytest.mark.parametrize("columns", [2, 9])
@pytest.mark.parametrize("count", [1, 2, 5, 33])
def test_k_above_the_rows_gives_all_others(count, columns):
    found = neighbours(np.random.default_rng(0).normal(size=(count, columns)), 50)
    assert [sorted(row) for row in found.rows] == [[b for b in range(count) if b != a] for a in range(count)]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_inverted_file_on_awkward_points(by_cells, shape):
    points = SHAPES[shape](np.random.default_rng(0).normal(size=(1500, 8)))
    assert recall(points, neighbours(points, 10)) > 0.95


@pytest.mark.parametrize("name", ["digits", "letters"])
def test_the_inverted_file_knows_its_recall(by_cells, name):
    points = features(name)[:4000]
    found = neighbours(points, 10)
    assert 0.96 < recall(points, found) == pytest.approx(found.recall, abs=0.01)
    assert recall(points, neighbours(points, 10, exact=True)) == 1


def test_cells_too_small_for_k_still_give_k(by_cells, monkeypatch):
    monkeypatch.setattr(search, "MOST_CANDIDATES", 1)
    points = np.random.default_rng(0).normal(size=(500, 8))
    assert recall(points, neighbours(points, 200)) == 1


@pytest.mark.parametrize("columns", [2, 12])
def test_threads_change_nothing(by_cells, columns):
    points, graphs = np.random.default_rng(0).normal(size=(20_000, columns)), []
    for threads in (1, 3):
        with runtime.using(runtime.Runtime(threads=threads)):
            graphs.append(vars(knn_graph(points, 10)))
    np.testing.assert_equal(*graphs)


def test_refusals():
    with pytest.raises(InputError, match="Lower k"):
        neighbours(np.zeros((200_000, 1)), 1000)
    with pytest.raises(InputError, match="leave out exact"):
        neighbours(np.zeros((4_000_000, 7), np.float32), 5, exact=True)
    with pytest.raises(InputError, match="overflow"):
        neighbours(np.array([[0.0], [1e200]]), 1)


@pytest.mark.parametrize(("columns", "k"), [(2, 1), (2, 10), (20, 5)])
def test_the_graph_follows_its_definition(columns, k):
    points = np.random.default_rng(k).normal(size=(300, columns))
    distances = to_others(points)
    ordered = np.sort(distances)
    chose, scales = (distances <= ordered[:, k - 1 : k]) / 2, ordered[:, min(k, SCALE_NEIGHBOUR) - 1]
    expected = (chose + chose.T) * np.maximum(np.exp(-(distances**2) / np.outer(scales, scales)), LIGHTEST)
    graph, weights = knn_graph(points, k), np.zeros_like(expected)
    np.add.at(weights, (graph.source, graph.target), graph.weight)
    np.testing.assert_allclose(weights + weights.T, expected, rtol=1e-9)
    assert len(graph.weight) == np.count_nonzero(expected) / 2


@pytest.mark.parametrize("columns", [2, 20])
def test_long_lists_are_in_order_with_ties_to_the_lower_row(columns):
    points = np.unique(np.random.default_rng(0).integers(25, size=(400, columns)), axis=0).astype(float)
    assert np.array_equal(neighbours(points, 150).rows, np.argsort(to_others(points), kind="stable")[:, :150])
