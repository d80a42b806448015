"""The figures of the guide to series."""

import pytest

from tests import data
from tests.sql_checks import column, value
from tests.test_docs import ROOT, blocks


@pytest.fixture
def five_states(con):
    """The published model, as the guide writes it down."""
    return con.execute(next(code for _, code in blocks(ROOT / "docs" / "series.md", "sql") if "five_states AS" in code))


def test_the_published_hmm_in_sql_alone(five_states):
    """One draw was published: AMI 0.972 against 0.933, and log-likelihood -610.7 against -625.2. Here are forty."""
    con = five_states.execute("""
        CREATE TABLE draws AS SELECT * RENAME (cluster AS label)
        FROM hmm_sample('FROM five_states, range(40) r(draw)', 200, per := 'draw');
        CREATE TABLE early AS FROM draws WHERE t < 100;
        CREATE TABLE late AS FROM draws WHERE t >= 100""")
    found = {}
    for name in ("hmm", "gmm"):
        con.execute(f"CREATE TABLE {name} AS FROM {name}_model(early, 5, covariance := 'diagonal', per := 'draw')")
        scores = f"SELECT ami(label, cluster) AS a FROM cluster_predict({name}, late) GROUP BY draw"
        own_units = "log_likelihood - items * list_sum([ln(s.scale) FOR s IN model_state.scaling])"
        found[name] = (
            value(con, f"SELECT avg(a) FROM ({scores})"),
            value(con, f"SELECT median({own_units}) FROM cluster_score({name}, late) JOIN {name} USING (draw)"),
        )
    assert found["hmm"][0] > max(0.972, found["gmm"][0])
    assert found["gmm"][0] > 0.933
    assert found["hmm"][1] > max(-610.7, found["gmm"][1])
    assert found["gmm"][1] > -625.2
    best = "FROM choose_k('FROM early WHERE draw < 15', 'hmm', 10, covariance := 'diagonal', per := 'draw') WHERE best"
    assert value(con, f"SELECT mode(k) {best}") == 5


def test_a_long_sample_gives_the_transition_matrix_back(five_states):
    con = five_states.execute("CREATE TABLE fitted AS FROM hmm_model('FROM hmm_sample(five_states, 20000)', 5)")
    matrix = "SELECT unnest(transitions)::DOUBLE AS p FROM {} ORDER BY p"
    found, expected = (column(con, matrix.format(name)) for name in ("fitted", "five_states"))
    assert found == pytest.approx(expected, abs=0.03)


def test_returns_find_the_sectors_and_prices_do_not(con):
    con.execute(f"""CREATE TABLE prices AS FROM '{data.path("sp500_prices")}'
                    QUALIFY count(*) OVER (PARTITION BY symbol) = 1259""")
    query = f"""SELECT ami(sector, cluster) FROM dtw_cluster(prices, 11, band := 0, id := 'symbol', columns := 'close',
                transform := ?) JOIN '{data.path("sp500_companies")}' ON symbol = series_id"""
    assert value(con, query, None) < 0.2
    assert value(con, query, "log_return") >= 0.68
