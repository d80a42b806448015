import numpy as np
import pytest
from scipy.spatial import KDTree

from clusterql.engine.vectors import core_distances
from clusterql.engine.vectors.core_distances import core_squares, searchable
from clusterql.engine.vectors.kd_tree import build, by_point
from clusterql.errors import InputError
from tests.engine.vectors.shapes_support import blobs


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize(
    ("rows", "columns", "k"), [(2, 1, 2), (32, 2, 5), (33, 3, 16), (900, 50, 17), (999, 2, 400), (40_000, 2, 4)]
)
def test_distances_are_scipys(rows, columns, k, rounded):
    points = blobs(rows, columns).round(0 if rounded else 15)
    tree = build(points)
    assert np.allclose(np.sqrt(by_point(tree, core_squares(tree, k))), KDTree(points).query(points, k)[0][:, -1])


def test_only_points_that_the_tree_cannot_prune_are_refused(monkeypatch):
    monkeypatch.setattr(core_distances, "MOST_WORK", 2.5e7)
    assert len(searchable(blobs(20_000, 2), 1).order) == 20_000
    for columns in (30, 200):
        with pytest.raises(InputError, match="kmeans"):
            searchable(blobs(5_000, columns), 1)


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(InputError, match="scale := true"):
        build(np.array([[1e200], [0.0]]))
