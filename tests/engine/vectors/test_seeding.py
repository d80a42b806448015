import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import make_blobs

from clusterql.engine.vectors.seeding import plus_plus


def test_seeds_are_as_good_as_scikit_learns():
    points, _ = make_blobs(1000, 5, centers=20, random_state=0)
    ours = [points[plus_plus(points, 20, np.random.default_rng(seed))] for seed in range(40)]
    theirs = [kmeans_plusplus(points, 20, random_state=seed)[0] for seed in range(40)]
    costs = [
        np.mean([cdist(points, seeds, "sqeuclidean").min(axis=1).sum() for seeds in side]) for side in (ours, theirs)
    ]
    assert costs[0] < 1.1 * costs[1]


def test_seeds_are_distinct():
    points = np.repeat(np.eye(3), 10, axis=0)
    assert sorted(plus_plus(points, 7, np.random.default_rng(0)) // 10) == [0, 1, 2]
