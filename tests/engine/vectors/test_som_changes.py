import numpy as np
import pytest

from clusterql.engine.vectors.som import som
from clusterql.engine.vectors.som_changes import CHANGES, som_changes
from clusterql.engine.vectors.som_model import predict

CENTRES = np.array([[0, 0], [12, 0], [0, 12], [12, 12], [24, 6], [6, 6]])


def blobs(sizes, seed):
    return np.repeat(CENTRES, sizes, axis=0) + np.random.default_rng(seed).normal(size=(sum(sizes), 2))


def change_at(model, found, points):
    return [CHANGES[change] for change in found.change[predict(model, np.array(points, float)).labels]]


@pytest.mark.parametrize("times", [1, 7])
def test_each_kind_of_change_is_found_where_it_was_planted(times):
    before, after = blobs([1000] * 5 + [0], 1), blobs(np.array([1000, 2700, 300, 0, 700, 300]) * times, 2)
    model = som(before, 9, 7).model
    assert model.sizes[predict(model, CENTRES[5:] * 1.0).labels] == 0
    found = som_changes(model, before, after, min_ratio=2)
    assert change_at(model, found, CENTRES) == ["no change", "grew", "thinned", "vanished", "no change", "emerged"]
    assert found.density_ratio[predict(model, CENTRES[:3] * 1.0).labels] == pytest.approx([1, 2.7, 0.3], rel=0.3)
    back = som_changes(model, after, before, min_ratio=2)
    assert back.density_ratio == pytest.approx(1 / found.density_ratio)


@pytest.mark.parametrize("columns", [2, 100])
@pytest.mark.parametrize("sizes", [(150, 150), (100, 2000), (1000, 60)])
def test_two_samples_of_one_distribution_seldom_differ(columns, sizes):
    """The map is fitted on the first, which in many dimensions makes it unlike any other sample."""
    random, alarms = np.random.default_rng(3), 0
    for _ in range(40):
        before, after = (random.normal(size=(size, columns)) for size in sizes)
        alarms += som_changes(som(before).model, before, after).change.any()
    assert alarms <= 5  # at a risk of 0.05, more would happen once in 70 trials


def test_the_rows_of_the_fit_and_a_few_more_do_not_differ():
    after = np.random.default_rng(4).normal(size=(1010, 200))
    assert not som_changes(som(after[:1000]).model, after[:1000], after).change.any()


def test_rows_off_the_map_show_at_a_crowded_edge_and_when_scattered():
    random = np.random.default_rng(5)
    before, usual = random.normal(size=(2, 5000, 4))
    model, directions = som(before, 5, 4).model, random.normal(size=(20, 4))
    for strays in (9 + directions / 5, 20 * directions / np.linalg.norm(directions, axis=1)[:, None]):
        found = som_changes(model, before, np.vstack([usual, strays]))
        assert set(change_at(model, found, strays)) == {"emerged"}
        assert 20 <= found.far_rows[1].sum() < 30


def test_a_faint_change_shows_when_neighbours_are_pooled():
    random = np.random.default_rng(6)
    model, before = som(random.random((5000, 2)), 20, 20).model, random.random((1200, 2))
    after = np.vstack([random.random((1000, 2)), random.random((200, 2)) * 0.3])
    grown = model.centroids[np.isin(som_changes(model, before, after).change, [1, 3])]
    assert len(grown) > 15
    assert grown.max() < 0.45


def test_against_no_rows_everything_emerged_or_vanished():
    points = blobs([20] * 6, 7)
    model = som(points, 6, 6).model
    for sets, change in (((points, points[:0]), "vanished"), ((points[:0], points), "emerged")):
        found = som_changes(model, *sets)
        assert [CHANGES[c] for c in found.change] == [change if size else "no change" for size in model.sizes]
        assert np.isnan(found.density_ratio).all()
