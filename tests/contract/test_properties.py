"""Whatever a declared function is given, it returns a sound result or a clean error.

CLUSTERQL_SEEDS, such as 0:200, is the range of seeds for each function. Hunt with NUMBA_BOUNDSCHECK=1 and an empty
NUMBA_CACHE_DIR, since kernels otherwise read past an array's end in silence.
"""

import os
import threading
from random import Random

import duckdb
import pytest

import clusterql
from clusterql.sql.text import identifier
from clusterql.udfs.arguments import SOURCE
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.functions import FUNCTIONS
from tests.conftest import EXAMPLE_HISTORY, EXAMPLE_TABLES
from tests.contract.strange import Call, Stranger, example_arguments
from tests.contract.subjects import SUBJECTS
from tests.sql_checks import refuses, rows, types, value

SEEDS = range(*map(int, os.environ.get("CLUSTERQL_SEEDS", "0:10").split(":")))
HUNG_SECONDS = 300  # far above compiling on a busy machine
LEAKS = ("Traceback", "Python", "__cq_", "_clusterql_", "INTERNAL", "report this fault", "nterrupted", "ut of memory")
RECASTING = {"columns", "key", "id", "time", "weight", "nodes"}  # these change what an item is
PROMISED = ("cluster_distance", "cluster_probability", "cluster_memberships", "cluster_similarity", "centroid")
KEYS = ("node", "source", "target", "a", "b", "left_key", "right_key", "series_id")  # the input's values, renamed
SHAPES = {subject.name: subject.shape for subject in SUBJECTS}


@pytest.fixture(scope="module")
def con():
    with clusterql.connect() as connection:
        yield connection.execute(EXAMPLE_TABLES + EXAMPLE_HISTORY)


def refusal(con, query):
    """Store the query's rows as `result`, or return its message, which must be clean."""
    timer = threading.Timer(HUNG_SECONDS, con.interrupt)
    timer.start()
    try:
        con.execute(f"CREATE OR REPLACE TABLE result AS {query}")
    except duckdb.Error as error:
        message = str(error).split("\n\nLINE")[0]
        assert not any(leak in message for leak in LEAKS), message
        return message
    finally:
        timer.cancel()
    return None


def assert_no_item_is_lost(con, function, call):
    source = call.arguments.get("labelled") or next(iter(call.arguments.values()), None)
    if function.name == "silhouette" and "version" in types(con, "FROM result"):  # it reads a history's last version
        return
    if function.returns.startswith("the input's columns"):
        assert value(con, "SELECT count(*) FROM result") == value(con, f"SELECT count(*) FROM query_table({source})")
    elif (shape := SHAPES.get(function.name)) and not RECASTING & set(call.arguments):
        ids = [f"coalesce(TRY_CAST({name}::VARCHAR AS DOUBLE)::VARCHAR, {name}::VARCHAR)" for name in shape.ids]
        items = " UNION ".join(f"SELECT DISTINCT {id} FROM query_table({source})" for id in ids)
        assert value(con, "SELECT count(*) FROM result") >= value(con, f"SELECT count(*) FROM ({items})"), "lost items"


def assert_numbers_are_numbers(con, function, inputs):
    """In the columns that the function made itself."""
    columns = types(con, "FROM result")
    for name, type in columns.items():
        if name in (*inputs, *KEYS) or type.rstrip("[]") != "DOUBLE":
            continue
        numbers = f"unnest([{identifier(name)}], recursive := true) AS number"
        assert not value(con, f"SELECT count(*) FROM (SELECT {numbers} FROM result) WHERE isnan(number)"), f"NaN {name}"
        if name in PROMISED and columns.get("cluster") == "INTEGER":  # for each item or cluster that was placed
            placed = f"SELECT {numbers} FROM result WHERE cluster >= 0"
            assert not value(con, f"SELECT count(*) FROM ({placed}) WHERE number IS NULL"), f"NULL {name}"


def check(stranger, function):
    con = stranger.con
    call = stranger.call(function) if function.kind == "table" else None
    stranger.script.append(f"FROM {call}" if call else stranger.scalar_query(function))
    if message := refusal(con, stranger.script[-1]):
        return message
    inputs = []
    if call:
        assert_no_item_is_lost(con, function, call)
        tables = [call.arguments[a.name] for a in function.arguments if a.domain is SOURCE and a.required]
        inputs = [name for table in tables for name in types(con, f"FROM query_table({table})")]
    assert_numbers_are_numbers(con, function, inputs)
    return None


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: f"{function.name}-{function.kind}")
def test_a_strange_call_gives_a_sound_result_or_a_clean_error(con, function, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    for seed in SEEDS:
        stranger = Stranger(con, Random(f"{function.name} {seed}"))
        try:
            check(stranger, function)
        except AssertionError as failure:
            failure.add_note(f"seed {seed}:\n" + ";\n".join(stranger.script))
            raise


@pytest.mark.parametrize("function", TABLE_FUNCTIONS.values(), ids=TABLE_FUNCTIONS)
def test_a_value_of_the_wrong_type_is_refused_by_its_arguments_name(con, function):
    given = example_arguments(function)
    for argument in function.arguments:
        if not argument.domain.admits({"a": 1}):
            message = refusal(con, f"FROM {Call(function.name, given | {argument.name: '{a: 1}'})}")
            assert f"{function.name}: {argument.name} must be" in message


def test_a_null_group_has_a_history_like_any_other(con):
    def history(group):
        con.execute(f"CREATE OR REPLACE TABLE grouped AS SELECT *, ['a', {group}][id % 2 + 1] AS g FROM customers")
        con.execute("CREATE OR REPLACE TABLE h AS FROM first_version($$FROM kmeans('grouped', 3, per := 'g')$$)")
        con.execute("INSERT INTO h FROM next_version('h', $$FROM kmeans('grouped', 2, per := 'g', previous := 'h')$$)")

    def story():
        return [
            rows(con, "SELECT * EXCLUDE (g) FROM cluster_diff('h') ORDER BY ALL"),
            rows(con, "SELECT * EXCLUDE (g) FROM cluster_changes('h') ORDER BY ALL"),
            rows(con, "SELECT version, id, cluster FROM h ORDER BY ALL"),
            rows(con, "SELECT items, clusters, ami FROM cluster_versions('h')"),
        ]

    history("'b'")
    expected = story()
    history("NULL")
    assert story() == expected
    assert all(expected)


@pytest.mark.parametrize(
    ("made", "name", "reader"),
    [
        ("kmeans_model('customers', 3)", "cluster", "cluster_predict('retyped', 'customers')"),
        ("kmeans_model('customers', 3)", "model_state", "fit_trace('retyped')"),
        ("nmf_model('tickets', 3)", "size", "nmf('tickets', 3, previous := 'retyped')"),
        ("nmf_model('tickets', 3)", "terms", "top_terms('retyped')"),
        ("clustream_model('readings', 3)", "stream_state", "clustream_model('readings', previous := 'retyped')"),
        ("kmeans('FROM customers, range(2)', 3, period := 'range')", "version_features", "cluster_drift('retyped')"),
        ("kmeans('FROM customers, range(2)', 3, period := 'range')", "version_features", "silhouette('retyped')"),
        ("communities", "version_highest_id", "leiden('edges', previous := 'retyped')"),
    ],
)
def test_a_stored_column_that_became_text_is_named(con, made, name, reader):
    con.execute(f"CREATE OR REPLACE TABLE retyped AS SELECT * REPLACE ({name}::VARCHAR AS {name}) FROM {made}")
    refuses(con, f"FROM {reader}", name, "Parquet")


def test_a_model_without_the_names_of_its_columns_is_refused(con):
    con.execute(
        "CREATE OR REPLACE TABLE m AS SELECT * REPLACE (NULL AS model_columns) FROM kmeans_model('customers', 3)"
    )
    refuses(con, "FROM cluster_predict('m', 'customers')", "model_*")
    con.execute("CREATE OR REPLACE TABLE m AS SELECT * REPLACE ({age: true} AS model_columns) FROM m")
    refuses(con, "FROM cluster_predict('m', 'customers')", "Fit the model again")


def test_nodes_of_two_types_are_not_rounded_into_one(con):
    refuses(con, "FROM leiden('SELECT source, target * 1e-12 AS target FROM edges')", "Give all nodes one type")
    assert value(con, "SELECT count(*) FROM leiden('SELECT source, target::DOUBLE AS target FROM edges')") == 27


def test_topics_start_from_a_model_that_was_copied_for_each_group(con):
    con.execute("CREATE OR REPLACE TABLE m AS FROM lda_model('tickets', 3), range(2) groups(g)")
    call = "lda('FROM tickets, range(2) groups(g)', 3, per := 'g', previous := 'm')"
    assert rows(con, f"SELECT count(*), count(DISTINCT (id, cluster)) FROM {call}") == [(180, 90)]


def test_versions_may_be_unsigned(con):
    unsigned = "'SELECT * REPLACE (version::UINTEGER AS version) FROM communities'"
    for reader in ("cluster_changes({})", "cluster_diff({})", "leiden('edges', previous := {})"):
        assert rows(con, f"FROM {reader.format(unsigned)}") == rows(con, f"FROM {reader.format('communities')}")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scales", ["1e-160, 1, 1e-160", "1e-300, 1e300, 1e-300"])
def test_periods_may_be_too_far_apart_to_compare(con, scales):
    con.execute(f"""CREATE OR REPLACE TABLE far AS SELECT id + 3000 * p AS id, p, noise(id, 1) AS x,
                    noise(id, 2) * [{scales}][p + 1] AS y FROM range(3000) ids(id), range(3) periods(p)""")
    assert value(con, "SELECT count(cluster) FROM kmeans('far', 200, period := 'p')") == 9000
    message = refusal(con, "FROM dbscan('far', 0.1, period := 'p', smooth := 'auto')")
    assert "scale := true" in message if "1e300" in scales else message is None


def test_a_list_of_enum_values_is_no_series(con):
    refuses(con, "SELECT dtw(['a']::ENUM('a')[], [1])", "a must be a list of numbers")
