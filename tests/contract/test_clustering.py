"""What every clustering function promises. A newly declared one is held to it without a line here."""

import duckdb
import pytest

import clusterql
from clusterql.udfs.method import Method
from tests.conftest import EXAMPLE_TABLES
from tests.contract.subjects import SUBJECTS
from tests.sql_checks import column, refuses, rows, types, value

pytestmark = pytest.mark.parametrize("subject", SUBJECTS, ids=str)

RENUMBERED = "SELECT * REPLACE (if(cluster < 0, -1, 900 - cluster) AS cluster)"


@pytest.fixture
def con(examples, subject):
    return examples.execute(f"CREATE TABLE noisy AS {subject.shape.noisy}")


@pytest.fixture
def examples():
    with clusterql.connect() as connection:
        yield connection.execute(EXAMPLE_TABLES)


def everything(con, call):
    return rows(con, f"FROM {call} ORDER BY ALL")


def labels(con, subject, call, where="true"):
    return dict(rows(con, f"SELECT {subject.shape.key}, cluster FROM {call} WHERE {where}"))


def partition(labelled):
    clusters = {}
    for key, cluster in labelled.items():
        clusters.setdefault(cluster, set()).add(key)
    return set(map(frozenset, clusters.values()))


def test_clusters_count_from_zero_by_size_and_no_item_vanishes(con, subject):
    assert types(con, f"FROM {subject.call()}")["cluster"] == "INTEGER"
    found = rows(con, f"SELECT cluster, count(*) FROM {subject.call()} WHERE cluster <> -1 GROUP BY 1 ORDER BY 1")
    assert [cluster for cluster, _ in found] == list(range(len(found)))
    assert [size for _, size in found] == sorted((size for _, size in found), reverse=True)
    items = column(con, f"SELECT DISTINCT unnest([{', '.join(subject.shape.ids)}]) FROM noisy ORDER BY 1")
    assert column(con, f"SELECT {subject.shape.key} FROM {subject.call()} WHERE cluster >= -1 ORDER BY 1") == items


def test_same_rows_give_the_same_answer_in_any_order_on_any_threads(con, subject):
    expected = everything(con, subject.call())
    for threads in (1, 2, 5):
        con.execute(f"SET threads = {threads}; SET preserve_insertion_order = {threads != 5}")
        con.execute(f"CREATE OR REPLACE TABLE shuffled AS FROM noisy n ORDER BY hash(n, {threads})")
        assert everything(con, subject.call("shuffled")) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "CAST({} AS SMALLINT)",
        "{} - 1000",
        "{} * 1000003 + 9007199254740993",
        "CAST({} AS UBIGINT) + 18446744073709000000::UBIGINT",
        "CAST({} AS HUGEINT) * 18446744073709551617",
        "CAST({} / 4 AS DECIMAL(9,2))",
        "DATE '2020-01-01' + CAST({} AS INTEGER)",
        "CAST(printf('00000000-0000-0000-0000-%012d', {}) AS UUID)",
        "printf('顧客 ''%05d', {})",
    ],
)
def test_ids_come_back_as_they_are(con, subject, spelling):
    key = subject.shape.key
    if key == "t" and "顧客" in spelling:
        spelling = "strftime(DATE '2020-01-01' + CAST({} AS INTEGER), '%Y-%m-%d')"
    respelled = ", ".join(f"{spelling.format(name)} AS {name}" for name in subject.shape.ids)
    con.execute(f"CREATE TABLE respelled AS SELECT * REPLACE ({respelled}) FROM noisy")
    found = f"SELECT {key}, cluster FROM {subject.call('respelled')} ORDER BY 1"
    expected = f"SELECT {spelling.format(key)} AS {key}, cluster FROM {subject.call()} ORDER BY 1"
    assert types(con, found) == types(con, expected)
    assert rows(con, found) == rows(con, expected)


def test_odd_names_stay_names(con, subject):
    expected = labels(con, subject, subject.call())
    shouting = ", ".join(f'"{name}" AS "{name.upper()}"' for name in types(con, "noisy"))
    con.execute(f"""CREATE SCHEMA "my schema"; CREATE TABLE "my schema"."表.""x""; --'" AS
                    SELECT {shouting}, 'a' AS "it's ""a"" b.c", 'x' AS answer, 'y' AS r FROM noisy""")
    call = subject.call("""'my schema."表.""x""; --''"'""", """per := 'it''s "a" b.c'""")
    assert labels(con, subject, call) == expected


def test_no_rows_give_no_rows(con, subject):
    con.execute(
        f"CREATE TABLE earlier AS FROM {subject.call()}; CREATE TABLE nothing AS SELECT *, 1 AS g FROM noisy LIMIT 0"
    )
    for more in ("", "per := 'g'", "period := 'g'", "previous := 'earlier'"):
        assert rows(con, f"FROM {subject.call('nothing', more)}") == []


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_rows_are_labelled(con, subject, count):
    found = labels(con, subject, subject.call(f"'FROM noisy LIMIT {count}'"))
    assert found
    assert all(-1 <= cluster < len(found) for cluster in found.values())


def test_equal_values_make_at_most_one_cluster(con, subject):
    if not subject.shape.value:
        pytest.skip("edges have no values")
    constants = ", ".join(f"7.0 AS {name}" for name, type in types(con, "noisy").items() if type == "DOUBLE")
    constants = constants or "'lost parcel' AS text"
    con.execute(f"CREATE TABLE flat AS SELECT * REPLACE ({constants}) FROM noisy")
    assert set(labels(con, subject, subject.call("flat")).values()) in ({0}, {-1})
    assert "nan" not in str(everything(con, subject.call("flat")))


def test_a_null_is_unplaced_and_changes_nothing_else(con, subject):
    key, spoiled = subject.shape.key, subject.shape.value
    if not spoiled:
        return refuses(con, f"FROM {subject.call('''$$FROM noisy UNION ALL SELECT 7, NULL, 1$$''')}", "target", "7")
    con.execute(f"CREATE TABLE holed AS SELECT * REPLACE (if({key} = 7, NULL, {spoiled}) AS {spoiled}) FROM noisy")
    without = labels(con, subject, subject.call(f"'FROM noisy WHERE {key} <> 7'"))
    assert labels(con, subject, subject.call("holed")) == without | {7: None}


def test_each_per_group_is_clustered_alone(con, subject):
    first = subject.shape.ids[0]
    groups = {"'a'": "true", "'b'": f"{first} % 5 > 0", "NULL": f"{first} < 9"}
    union = " UNION ALL ".join(f"SELECT {name} AS g, * FROM noisy WHERE {kept}" for name, kept in groups.items())
    con.execute(f"CREATE TABLE grouped AS {union}")
    for name, kept in groups.items():
        together = labels(con, subject, subject.call("grouped", "per := 'g'"), f"g IS NOT DISTINCT FROM {name}")
        assert together == labels(con, subject, subject.call(f"'FROM noisy WHERE {kept}'"))


def test_previous_on_unchanged_data_changes_no_label(con, subject):
    con.execute(f"CREATE TABLE earlier AS {RENUMBERED} FROM {subject.call()}")
    con.execute("CREATE TABLE history AS FROM first_version('earlier', key := ?)", [subject.shape.key])
    con.execute(f"CREATE TABLE bare AS SELECT {subject.shape.key}, cluster FROM earlier")
    for previous in ("earlier", "history", "bare"):
        assert labels(con, subject, subject.call(more=f"previous := {previous}")) == labels(con, subject, "earlier")


def test_previous_copes_with_added_and_removed_rows(con, subject):
    first = subject.shape.ids[0]
    before, after = (f"'FROM {subject.table} WHERE {first} % 11 <> {gone}'" for gone in (3, 5))
    con.execute(f"CREATE TABLE earlier AS {RENUMBERED} FROM {subject.call(before)}")
    old, new = labels(con, subject, "earlier"), labels(con, subject, subject.call(after, "previous := 'earlier'"))
    assert new.keys() == labels(con, subject, subject.call(after)).keys()
    assert sum(old[key] == new[key] for key in old.keys() & new.keys()) >= 0.9 * len(old.keys() & new.keys())


def test_an_empty_previous_is_a_cold_start(con, subject):
    con.execute(f"CREATE TABLE earlier AS FROM {subject.call()} LIMIT 0")
    warm = labels(con, subject, subject.call(more="previous := 'earlier'"))
    assert partition(warm) == partition(labels(con, subject, subject.call()))


@pytest.mark.parametrize("smooth", ["0", "0.5", "'auto'"])
def test_periods_of_the_same_data_keep_their_ids(con, subject, smooth):
    con.execute("CREATE TABLE monthly AS SELECT noisy.*, make_date(2026, m, 1) AS month FROM noisy, range(1, 4) r(m)")
    con.execute(f"CREATE TABLE history AS FROM {subject.call('monthly', f'period := month, smooth := {smooth}')}")
    assert partition(labels(con, subject, "history", "version = 1")) == partition(labels(con, subject, subject.call()))
    assert column(con, "SELECT month(as_of) FROM cluster_versions('history')") == [1, 2, 3]
    assert rows(con, "FROM cluster_moves('history')") == []
    assert set(column(con, "SELECT change FROM cluster_lineage('history')")) <= {"survived"}


def test_versions_find_the_natural_key(con, subject):
    con.execute("CREATE TABLE grouped AS SELECT 'note' AS remark, *, 'g' || range AS g FROM noisy, range(2)")
    con.execute("ALTER TABLE grouped DROP COLUMN range")
    query = f"FROM {subject.call('grouped', 'per := g')}"
    assert [clusterql.save(con, "history", query) for _ in range(2)] == [1, 2]
    assert list(types(con, "history"))[:3] == ["g", subject.shape.key, "version"]
    assert rows(con, "FROM cluster_diff('history')") == []


def test_its_output_is_an_input(con, subject):
    if subject.shape.value not in types(con, f"FROM {subject.call()}"):
        pytest.skip("the result is not the input's rows")
    con.execute(f"CREATE TABLE once AS FROM {subject.call()}")
    assert everything(con, subject.call("once")) == everything(con, "once")


def test_describing_runs_no_fit(con, subject, monkeypatch):
    monkeypatch.setattr(Method, "run", lambda *_: pytest.fail("the fit ran"))
    assert "cluster" in types(con, f"FROM {subject.call()}")
    assert rows(con, f"FROM {subject.call()} LIMIT 0") == []


def test_a_view_works_in_a_read_only_database(con, subject, tmp_path):
    file = str(tmp_path / "shop.duckdb")
    with clusterql.connect(file) as writer:
        writer.execute(f"{EXAMPLE_TABLES}; CREATE TABLE noisy AS {subject.shape.noisy}")
        writer.execute(f"CREATE VIEW clustered AS FROM {subject.call()}")
    with clusterql.register(duckdb.connect(file, read_only=True)) as reader:
        assert everything(reader, "clustered") == everything(con, subject.call())
        assert value(reader.cursor(), "SELECT count(*) FROM clustered") > 0


def test_bad_arguments_are_named(con, subject):
    refuses(con, f"FROM {subject.call(more='per := nowhere')}", subject.name, "per", "nowhere")
    refuses(con, f"FROM {subject.call(more='smooth := 2')}", subject.name, "smooth", "2")
    refuses(con, f"FROM {subject.call('NULL')}", subject.name, "NULL")
    refuses(con, f"FROM {subject.call('missing')}", "missing")
    refuses(con, f"FROM {subject.call(more='previous := noisy')}", subject.name, "previous", "cluster")
