import numpy as np
import pytest
from sklearn import metrics

from clusterql.engine.metrics import agreement
from tests.sql_checks import rows

ORACLES = {
    agreement.ami: metrics.adjusted_mutual_info_score,
    agreement.ari: metrics.adjusted_rand_score,
    agreement.nmi: metrics.normalized_mutual_info_score,
    agreement.purity: lambda a, b: metrics.cluster.contingency_matrix(a, b).max(axis=0).sum() / len(a),
}


@pytest.mark.parametrize("seed", range(30))
def test_scores_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    items = int(10 ** random.uniform(0.5, 4.5))
    first = random.zipf(1.5, items) % random.integers(1, 60) * 10**12
    second = np.where(random.random(items) < random.random(), first, random.integers(-3, random.integers(1, 40), items))
    for score, oracle in ORACLES.items():
        assert score(first, second) == pytest.approx(oracle(first, second), abs=1e-9)


@pytest.mark.parametrize(
    ("first", "second"), [([1], [2]), ([1, 1], [2, 2]), ([1, 2, 3], [3, 2, 1]), ([1, 1, 1], [1, 2, 3])]
)
def test_degenerate_labellings(first, second):
    for score, oracle in ORACLES.items():
        assert score(np.array(first), np.array(second)) == pytest.approx(oracle(first, second), abs=1e-9)


def test_sql_takes_any_type_skips_nulls_and_groups(con):
    query = """
        SELECT g, round(ami(a, b), 9), ari({x: a}, [b]), round(nmi(a::VARCHAR, b::HUGEINT - 1), 9),
               purity(a, DATE '2026-01-01' + b)
        FROM (VALUES (1, 'x', 0), (1, 'x', 0), (1, 'y', 1), (2, 'x', 0), (2, 'y', 0)) t(g, a, b)
        GROUP BY g ORDER BY g"""
    assert rows(con, query) == [(1, 1, 1, 1, 1), (2, 0, 0, 0, 0.5)]
    assert rows(con, "SELECT ami(a, b) FROM (VALUES (1, 1), (2, 2), (NULL, 1), (1, NULL)) t(a, b)") == [(1,)]
    assert rows(con, "SELECT ami(range, range) FROM range(0)") == [(None,)]
    many = "SELECT count(*) FROM (SELECT purity(range % 2, 0) AS p FROM range(10000) GROUP BY range // 2) WHERE p = 0.5"
    assert rows(con, many) == [(5000,)]
