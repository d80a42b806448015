"""Fits on parts take the steps of the ordinary fits. The workers here are this process."""

from functools import partial

import numpy as np
import pytest

from clusterql.engine import features, features_parts, runtime
from clusterql.engine.features import Block
from clusterql.engine.parts import Parts
from clusterql.engine.vectors import centroids, gmm_model, gmm_parts, kmeans_parts
from clusterql.engine.vectors.gmm import gmm
from clusterql.engine.vectors.kmeans import kmeans
from tests import data


class Here:
    def spread(self, task, items, seconds):
        return map(task, items)

    def start(self, tasks, inputs):
        return [task(*given) for task, given in zip(tasks, inputs, strict=True)]

    def fetch(self, held):
        return list(held)


@pytest.fixture(autouse=True)
def workers():
    with runtime.using(runtime.Runtime(1, workers=Here())):
        yield


def made(name):
    random = np.random.default_rng(1)
    if name == "letters":
        table = data.columns(name)
        return np.column_stack([table[c] for c in table if c not in ("id", "label")]).astype(float)
    return {
        "even": lambda: random.random((40_000, 3)),
        "heavy tails": lambda: random.standard_t(1.5, (40_000, 2)),
        "rare flag and a constant": lambda: np.column_stack(
            [random.normal(size=30_000) + 4 * (np.arange(30_000) % 3), np.arange(30_000) % 499 == 5, np.ones(30_000)]
        ),
        "three points": lambda: np.repeat([[0.0], [1], [5]], [20_000, 1, 9_000], axis=0),
        "one point": lambda: np.ones((20_000, 2)),
        "few": lambda: random.random((50, 2)),
    }[name]()


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("values", [4, 10**9])
def test_encoding_is_the_same_bit_for_bit(monkeypatch, values, unit):
    monkeypatch.setattr(features_parts, "PART_CELLS", 1)
    raw = np.random.default_rng(0).integers(values, size=(150_000, 3)).astype(float)
    raw[:9000] = raw[::77, 1] = np.nan

    def blocks(rows):
        return [Block("x", rows, scaled=not unit)]

    expected = features.encode(blocks(raw), unit=unit)
    points, coding = features_parts.encode(np.split(raw, [5000, 80_000]), blocks, blocks(raw[:0]), unit=unit)
    assert len(points.held) == 4
    assert np.array_equal(points[:], expected.points)
    assert np.array_equal([coding.center, coding.scale], [expected.coding.center, expected.coding.scale])


@pytest.mark.parametrize(
    "name", ["letters", "even", "heavy tails", "rare flag and a constant", "three points", "one point", "few"]
)
@pytest.mark.parametrize(
    ("whole", "by_parts", "predict"),
    [
        (partial(kmeans, k=12), partial(kmeans_parts.fit, k=12), centroids.predict),
        (partial(gmm, k=3), partial(gmm_parts.fit, k=3), gmm_model.predict),
        (
            partial(gmm, k=3, covariance="spherical"),
            partial(gmm_parts.fit, k=3, covariance="spherical"),
            gmm_model.predict,
        ),
    ],
    ids=["kmeans", "gmm", "spherical"],
)
def test_fits_are_the_same_up_to_rounding(name, whole, by_parts, predict):
    points = made(name)
    expected, found = whole(points), by_parts(Parts.of(np.array_split(points, 5), points.shape[1]))
    assert np.array_equal(predict(found.model, points).labels, expected.labels)
    np.testing.assert_allclose(found.model.centroids, expected.model.centroids, 1e-8, 1e-10)
    np.testing.assert_allclose(found.trace[-1], expected.trace[-1], 1e-9, 1e-9)
    assert np.array_equal(found.sizes, np.bincount(expected.labels))
    assert np.array_equal(found.first_rows, np.unique(expected.labels, return_index=True)[1])
