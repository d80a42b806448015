import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.vectors.fuzzy_cmeans import from_labels, fuzzy_cmeans, predict
from clusterql.errors import InputError
from tests.vectors import labelled


def bezdek(points, k, m):
    shares = np.random.default_rng(0).dirichlet(np.ones(k), len(points))
    for _ in range(500):
        centroids = (shares**m).T @ points / (shares**m).sum(axis=0)[:, None]
        distances = cdist(points, centroids)
        shares = 1 / ((distances[:, :, None] / distances[:, None, :]) ** (2 / (m - 1))).sum(axis=2)
    return centroids, shares, (shares**m * distances**2).sum()


@pytest.mark.parametrize("m", [1.3, 2, 3])
@pytest.mark.parametrize("name", ["iris", "wine"])
def test_it_matches_the_plain_iteration(name, m):
    points = labelled(name, standardize=name == "wine")[0]
    centroids, shares, objective = bezdek(points, 3, m)
    fit = fuzzy_cmeans(points, 3, m=m, tolerance=0)
    order = cdist(fit.model.centroids, centroids).argmin(axis=1)
    assert np.allclose(fit.memberships, shares[:, order], atol=1e-5)
    assert fit.trace[-1] == pytest.approx(objective)
    assert fuzzy_cmeans(points, 3, m=m).trace[-1] == pytest.approx(objective, rel=1e-5)


def test_many_clusters_are_all_found():
    points, truth = labelled("a3")
    assert ami(truth, fuzzy_cmeans(points, 50).labels) > 0.98


@pytest.mark.parametrize("m", [1.0001, 2, 20])
def test_a_point_on_a_centroid_belongs_to_it_alone(m):
    points, truth = labelled("hepta")
    model = from_labels(points, truth - truth.min(), m=m)
    assert np.allclose(predict(model, model.centroids).memberships, np.eye(7))


@pytest.mark.parametrize("m", [1, 0.5, 1e9, np.nan])
def test_m_is_checked(m):
    with pytest.raises(InputError, match="m is"):
        fuzzy_cmeans(np.eye(3), 2, m=m)
