import numpy as np
import pytest

from clusterql.engine import labels


@pytest.mark.parametrize("count", [0, 1, 500, 400_000])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-5, 300), (10**15, 10**15 + 10**7), (-(2**63), 2**63 - 1)])
def test_sorting_and_numbering_are_numpys(count, low, high):
    random = np.random.default_rng(count)
    values = random.choice(random.integers(low, high, count // 2 + 1), count)
    assert np.array_equal(labels.argsort(values), np.argsort(values, kind="stable"))
    distinct, codes = labels.dense(values)
    assert np.array_equal(distinct, np.unique(values))
    assert np.array_equal(distinct[codes], values)
    found = labels.positions(distinct[::2], values)
    assert np.array_equal(found, np.where(codes % 2, -1, codes // 2))


def test_clusters_are_numbered_by_size_and_then_by_first_item():
    old, new = labels.by_size(np.array([7, -1, 3, 9, 9, -4, -1, -1]))
    assert (old.tolist(), new.tolist()) == ([9, 7, 3], [1, -1, 2, 0, 0, -1, -1, -1])
