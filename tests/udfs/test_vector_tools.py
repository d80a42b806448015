import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_samples
from sklearn.preprocessing import normalize, scale

from tests import data
from tests.sql_checks import column, refuses, rows, types, value


def features(con, table="customers"):
    return np.array(rows(con, f"SELECT age, spend FROM {table}"), float)


def widths(con, arguments):
    return column(con, f"SELECT cluster_silhouette FROM silhouette({arguments})")


@pytest.mark.parametrize(("k", "published"), [(3, 0.7143), (2, 0.5849)])
def test_the_silhouette_of_blobs(con, k, published):
    points, _ = make_blobs(150, centers=3, cluster_std=0.5, random_state=0)
    con.register("blobs", pa.table({"x": points[:, 0], "y": points[:, 1]}))
    assert np.mean(widths(con, f"$$FROM kmeans('blobs', {k}, scale := false)$$")) == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize("label", ["label", "id % 3 - 7", "[label]", "id % 3 / 2", "id % 3 = 0", "{a: id % 3}"])
def test_clusters_of_any_type_and_rows_whole_and_in_order(examples, label):
    examples.execute(f"CREATE TABLE l AS SELECT *, {label} AS cluster FROM customers ORDER BY hash(id)")
    labels = [str(found) for found in column(examples, "SELECT cluster FROM l")]
    expected = silhouette_samples(scale(features(examples, "l")), labels)
    assert widths(examples, "'l'") == pytest.approx(expected, abs=1e-6)
    examples.execute("CREATE TABLE again AS FROM silhouette('l')")
    assert rows(examples, "FROM silhouette('again')") == rows(examples, "FROM again")
    assert rows(examples, "SELECT * EXCLUDE (cluster_silhouette) FROM silhouette('l')") == rows(examples, "FROM l")


def test_rows_without_a_silhouette(con):
    con.execute("CREATE TABLE l AS FROM (VALUES (0, 0), (2, 0), (4, 1), (9, -1), (9, NULL), (NULL, 1)) v(x, cluster)")
    assert widths(con, "'l'") == pytest.approx([0.5, 0, 0, None, None, None], abs=1e-6)
    assert widths(con, "'FROM l WHERE cluster < 1'") == [None] * 3
    assert widths(con, "'FROM l WHERE x IS NULL'") == [None]


@pytest.mark.parametrize("stored", [False, True])
def test_settings_are_those_of_the_clustering(examples, stored):
    examples.execute("CREATE TABLE c AS SELECT *, hash(id) % 99 AS other FROM customers")
    fit = "$$FROM kmeans('c', {}, columns := ['age', 'spend'], transform := 'log', scale := false, per := 'region')$$"
    source = fit.format(3)
    examples.execute(f"CREATE TABLE l AS FROM query({source})")
    if stored:
        examples.execute(f"CREATE TABLE h AS FROM first_version({fit.format(2)})")
        examples.execute(f"INSERT INTO h FROM next_version('h', {source})")
        source = "'h'"
        assert len(widths(examples, "'h', per := ['version', 'region']")) == 240
    spelled = "'l', columns := ['age', 'spend'], transform := 'log', per := 'region'"
    assert widths(examples, source) == pytest.approx(widths(examples, f"{spelled}, scale := false"))
    assert widths(examples, f"{source}, scale := true") == pytest.approx(widths(examples, spelled))
    assert column(examples, f"SELECT pc1 FROM pca({source})")[-120:] == pytest.approx(
        column(examples, f"SELECT pc1 FROM pca({spelled}, scale := false)")
    )
    assert value(examples, f"SELECT count(*) FROM cluster_profile({source})") == 2 * 3 * 3


@pytest.mark.parametrize("given", ["[age, spend / 10]::FLOAT[2] AS v", "age, spend / 10 AS tenth"])
def test_cosine_is_inherited_and_can_be_overruled(examples, given):
    examples.execute(f"CREATE TABLE e AS SELECT id, {given} FROM customers")
    source = "$$FROM kmeans('e', 3, metric := 'cosine')$$"
    examples.execute(f"CREATE TABLE h AS FROM first_version({source})")
    points, labels = features(examples) / [1, 10], column(examples, "SELECT cluster FROM h")
    for read in (source, "'h'"):
        assert widths(examples, read) == pytest.approx(silhouette_samples(normalize(points), labels), abs=1e-5)
        plain = widths(examples, f"{read}, metric := 'euclidean'")
        assert plain == pytest.approx(silhouette_samples(points, labels), abs=1e-5)


def test_a_version_stored_through_the_tools_keeps_its_features(examples):
    source = "$a$FROM pca($$FROM kmeans('customers', 3, columns := 'age')$$)$a$"
    recorded = f"SELECT any_value(version_features) FROM first_version({source})"
    assert [feature["name"] for feature in value(examples, recorded)] == ["age"]


def test_pca_of_wine_is_scikit_learns(con):
    con.execute("CREATE TABLE wine AS FROM read_parquet(?)", [data.path("wine")])
    chosen = [name for name in types(con, "FROM wine") if name not in ("id", "label")]
    expected = PCA(3).fit_transform(scale(np.array(rows(con, f"SELECT {', '.join(chosen)} FROM wine"), float)))
    np.testing.assert_allclose(rows(con, "SELECT pc1, pc2, pc3 FROM pca('wine', 3)"), expected, atol=1e-9)


def test_pca_replaces_its_columns_and_leaves_gaps_null(examples):
    examples.execute("UPDATE customers SET age = NULL WHERE id = 0")
    once = rows(examples, "FROM pca('customers', 3)")
    assert once[0][-3:] == (None, None, None)
    assert all(row[-2] is not None and row[-1] is None for row in once[1:])
    examples.execute("CREATE TABLE again AS FROM pca('customers', 3)")
    assert rows(examples, "FROM pca('again', 3)") == once
    assert rows(examples, "FROM pca('FROM customers ORDER BY id DESC', 3)") == once[::-1]
    north = "FROM pca($$FROM customers WHERE region = 'north'$$)"
    assert rows(examples, "FROM pca('customers', per := 'region') WHERE region = 'north'") == rows(examples, north)


def test_a_profile_of_penguins(con):
    con.execute("CREATE TABLE p AS SELECT *, label AS cluster FROM read_parquet(?)", [data.path("penguins")])
    found = rows(con, "FROM cluster_profile('p', ['body_mass_g', 'island', 'sex'])")
    assert [(row[0], -round(abs(row[4]), 9)) for row in found] == sorted((r[0], -round(abs(r[4]), 9)) for r in found)
    assert len(found) == 3 * (1 + 3 + 2)
    for cluster, name, mean, overall, effect in found:
        x = "({} = '{}')::INT".format(*name.split("=")) if "=" in name else name
        (expected,) = rows(con, f"SELECT avg({x}) FILTER (cluster = ?), avg({x}), stddev_pop({x}) FROM p", cluster)
        assert (mean, overall, effect) == pytest.approx((*expected[:2], (expected[0] - expected[1]) / expected[2]))


def test_a_profile_of_a_vector_is_that_of_its_dimensions(con):
    con.execute("""
        CREATE TABLE l AS SELECT range AS id, range % 3 AS cluster, range % 2 AS g_id,
            if(range = 5, NULL, [sin(range), if(range = 7, 'nan'::DOUBLE, range % 3 + cos(range))])::FLOAT[2] AS x
        FROM range(60)
    """)
    found = rows(con, "FROM cluster_profile('l', per := 'g_id')")
    apart = 'SELECT g_id, cluster, x[1] AS "x[1]", x[2] AS "x[2]" FROM l'
    assert len(found) == 2 * 3 * 2
    assert found == [pytest.approx(row) for row in rows(con, f"FROM cluster_profile('{apart}', per := 'g_id')")]
    assert value(con, "SELECT count(DISTINCT column_name) FROM cluster_profile('l', ['id', 'x'])") == 3


def test_a_profile_of_gaps_constants_and_awkward_names(con):
    con.execute("""
        CREATE TABLE l AS SELECT *, 0.1::DOUBLE AS "it's", NULL::INT AS name FROM (VALUES
            (1, 'a', 1::DOUBLE, true), (2, 'a', 3, true), (3, 'b', 'nan', false), (4, 'b', NULL, false)
        ) v(id, cluster, g0, mean)
    """)
    found = rows(con, "FROM cluster_profile('l', per := 'name')")
    assert [row[1:3] for row in found] == [
        *[("a", name) for name in ("mean", "g0", "it's")],
        *[("b", name) for name in ("mean", "it's", "g0")],
    ]
    assert [row[-1] for row in found] == [1, 0, 0, -1, 0, None]


@pytest.mark.parametrize("function", ["silhouette", "pca", "cluster_profile"])
def test_no_rows_give_no_rows(con, function):
    assert rows(con, f"FROM {function}('SELECT 1.5 AS x, 0 AS cluster, 1 AS g WHERE false', per := 'g')") == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("silhouette('customers')", 'needs a column "cluster"'),
        ("silhouette('SELECT range AS x, NULL::INT AS y, 0 AS cluster FROM range(5)')", "NULL in every row"),
        ("pca('SELECT 1 AS pc1', columns := 'pc1')", "replaces"),
        ("pca('customers', 0)", "n must be"),
        ("cluster_profile('SELECT 1 AS id, 0 AS cluster')", "no numeric column"),
        ("cluster_profile('SELECT [[1]] AS v, 0 AS cluster', 'v')", "lists of them and text"),
        ("cluster_profile($$SELECT 'inf'::DOUBLE AS x, 0 AS cluster$$)", "infinite"),
        ("cluster_profile('SELECT range::TEXT AS x, 0 AS cluster FROM range(2000)', 'x')", "distinct values"),
    ],
)
def test_refusals(examples, call, words):
    refuses(examples, f"FROM {call}", words)
