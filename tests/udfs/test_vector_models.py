import pytest

from tests import data
from tests.sql_checks import refuses, value

SOFT = ["fuzzy_cmeans({}, 3", "gmm({}, 3", "dp_gmm({}", "convex_clustering({}, 60"]


@pytest.mark.parametrize("call", [*SOFT, "kmedoids({}, 3"])
def test_the_example_customers_fall_into_their_classes(examples, call):
    assert value(examples, f"SELECT ami(label, cluster) FROM {call.format('customers')})") == pytest.approx(1)


@pytest.mark.parametrize("call", SOFT)
def test_memberships_are_in_the_order_of_the_clusters(examples, call):
    source = "'FROM customers WHERE id % 3 = 1 OR id < 40 + 20 * (id % 3)'"
    fits = "cluster_memberships[cluster + 1] = cluster_probability AND abs(list_sum(cluster_memberships) - 1) < 1e-9"
    assert value(examples, f"SELECT bool_and({fits}) FROM {call.format(source)})")


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("hepta", 7)])
@pytest.mark.parametrize("function", ["xmeans", "dp_gmm", "convex_clustering"])
def test_the_number_of_clusters_is_found(con, function, name, k):
    assert value(con, f"SELECT count(DISTINCT cluster) FROM {function}(?)", data.path(name)) == k


@pytest.mark.parametrize("call", [*SOFT[:3], "kmedoids({}, 3", "xmeans({}", "convex_clustering({}"])
def test_embeddings(con, call):
    con.execute("""CREATE TABLE embedded AS SELECT range AS id, range % 3 AS label,
                   CAST([(i % 3 = label)::INT + hash(id * 16 + i) % 1000 / 3000 for i in range(16)] AS FLOAT[16]) AS e
                   FROM range(600)""")
    query = f"SELECT ami(label, cluster) FROM {call.format('embedded')}, metric := 'cosine')"
    assert value(con, query) == pytest.approx(1)


def test_bad_settings_are_named(examples):
    refuses(examples, "FROM gmm('customers', 3, covariance := 'round')", "gmm", "covariance", "spherical")
    refuses(examples, "FROM fuzzy_cmeans('customers', 3, m := 1)", "m must be", "above 1")
    refuses(examples, "FROM convex_clustering('customers', 1e-200)", "sigma")
    refuses(examples, "FROM xmeans('customers', k_max := 0)", "k_max")
