import numpy as np
import pytest

from clusterql.engine.cuts import principal_cut


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_the_best_across_the_principal_axis(seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(90, 4)) + 8 * (np.arange(90) < 20)[:, None] * random.normal(size=4) + 1e6
    along = points @ np.linalg.eigh(np.cov(points.T))[1][:, -1]
    scatters = {
        limit: sum(len(side) * side.var() for side in (along[along <= limit], along[along > limit]))
        for limit in np.sort(along)[:-1]
    }
    expected, found = along > min(scatters, key=scatters.get), principal_cut(points.T).beyond(points.T)
    assert (found == expected).all() or (found != expected).all()


def test_equal_points_have_no_cut():
    assert principal_cut(np.full((3, 7), 0.1)) is None
    assert principal_cut(np.ones((3, 1))) is None
