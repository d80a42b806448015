import numpy as np
import pytest

from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dba import barycentres, improve
from tests.engine.series.dtw_support import plain_dtw, real, walks


@pytest.mark.parametrize("band", [None, 0, 2])
@pytest.mark.parametrize("shape", [(9, 9, 1), (1, 12, 1), (3, 12, 2)])
def test_a_pass_averages_the_aligned_values(band, shape):
    centres, series = walks(0, 3, *shape), walks(1, 50, *shape)
    owners = np.arange(50) % 3
    aligned = [[] for _ in centres.values]
    for member, owner in enumerate(owners):
        for i, j in plain_dtw(centres[owner], series[member], band)[1]:
            aligned[centres.offsets[owner] + i].append(series[member][j])
    better, _ = improve(centres, series, owners, np.arange(50), band, 1)
    np.testing.assert_allclose(better.values, [np.mean(values, axis=0) for values in aligned], atol=1e-12)


def test_long_strides_never_raise_the_cost():
    centre, series = walks(0, 1, 30, 30), walks(1, 40, 20, 40)
    totals = [improve(centre, series, np.zeros(40, int), np.arange(40), None, passes)[1][0] for passes in range(1, 12)]
    assert totals == sorted(totals, reverse=True)


def test_a_barycentre_is_about_as_good_as_that_of_tslearn():
    tslearn_barycenters = pytest.importorskip("tslearn.barycenters")
    metrics = pytest.importorskip("tslearn.metrics")
    series, classes = real("cbf", 120)
    members = [one for one, label in zip(series, classes, strict=True) if label == classes[0]]
    ours = barycentres(SeriesSet.of(members), [np.arange(len(members))], None)[0]
    theirs = tslearn_barycenters.dtw_barycenter_averaging(np.array(members))
    our_cost, their_cost = (sum(metrics.dtw(centre, one) ** 2 for one in members) for centre in (ours, theirs))
    assert our_cost <= 1.02 * their_cost
