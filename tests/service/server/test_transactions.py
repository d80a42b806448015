import pytest

psycopg = pytest.importorskip("psycopg")


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("SELEC 1", "42601"),
        ("FROM nowhere", "42P01"),
        ("FROM self", "42P01"),  # no Python variable is a table
        ("SELECT nothing FROM pets", "42703"),
        ("SELECT nothing(1)", "42883"),
        ("SELECT 'x'::INTEGER", "22P02"),
        ("SELECT 2147483647 + range::INTEGER FROM range(2)", "22003"),
        ("SELECT if(range = 900000, error('late'), 0) FROM range(1000000)", "22023"),
        ("FROM kmeans('customers', 0)", "22023"),
        ("INSERT INTO pets VALUES (1, 1, NULL)", "23505"),
        ("INSERT INTO pets VALUES (2, 9, NULL)", "23503"),
        ("INSERT INTO owners (id) VALUES (9)", "23502"),
        ("SET statement_timeout = 'soon'", "22023"),
        ("FETCH 1 FROM nothing", "34000"),
        ("SET", "42601"),
    ],
)
def test_errors_have_their_codes_and_the_session_goes_on(writable, sql, code):
    with writable.connect() as pg:
        with pytest.raises(psycopg.Error) as raised:
            pg.execute(sql)
        assert raised.value.sqlstate == code
        assert pg.execute("SELECT 1").fetchall() == [(1,)]


def test_writes_are_counted_returned_and_transactional(writable):
    with writable.connect() as pg, writable.connect(autocommit=False) as other:
        pg.execute("CREATE TABLE tally (n INTEGER, day DATE)")
        assert pg.execute("INSERT INTO tally (n) VALUES (1), (%s)", [2]).statusmessage == "INSERT 0 2"
        assert pg.execute("UPDATE tally t SET n = 3 WHERE n = 2 RETURNING t.n, day").fetchall() == [(3, None)]
        other.execute("DELETE FROM tally")
        assert pg.execute("SELECT count(*) FROM tally").fetchone() == (2,)
        with pytest.raises(psycopg.errors.SerializationFailure):
            pg.execute("DELETE FROM tally")
        other.rollback()
        with pytest.raises(psycopg.errors.UndefinedTable):  # a script is one transaction
            pg.execute("DELETE FROM tally; FROM nowhere")
        other.execute("WITH gone AS (DELETE FROM tally RETURNING n) SELECT count(*) FROM gone")
        other.rollback()
        assert other.execute("DELETE FROM tally WHERE n = 1").rowcount == 1
        other.commit()
        assert pg.execute("SELECT n FROM tally").fetchall() == [(3,)]


def test_a_failed_transaction_takes_nothing_until_it_ends(writable):
    with writable.connect() as pg:
        pg.execute("BEGIN; CREATE TABLE doomed (n INTEGER); SAVEPOINT late")
        with pytest.raises(psycopg.errors.UndefinedTable):
            pg.execute("FROM nowhere")
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            pg.execute("SELECT 1")
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            pg.execute("ROLLBACK TO late")
        assert pg.execute("COMMIT").statusmessage == "ROLLBACK"
        assert ("doomed",) not in pg.execute("SHOW TABLES").fetchall()


def test_a_reader_returns_to_a_savepoint_and_local_settings_end(pg):
    with pg.transaction():
        pg.execute("SET LOCAL statement_timeout = '1min'")
        with pytest.raises(psycopg.errors.UndefinedTable), pg.transaction():
            pg.execute("FROM nowhere")
        assert pg.execute("SHOW statement_timeout").fetchone() == ("1min",)
    assert pg.execute("SHOW statement_timeout").fetchone() == ("300s",)


@pytest.mark.parametrize(("level", "seen"), [("READ COMMITTED", 1), ("REPEATABLE READ", 0)])
def test_isolation(writable, level, seen):
    with writable.connect() as reader, writable.connect() as writer:
        writer.execute("CREATE OR REPLACE TABLE news (n INTEGER)")
        reader.execute(f"BEGIN ISOLATION LEVEL {level}; FROM news")
        writer.execute("INSERT INTO news VALUES (1)")
        assert reader.execute("SELECT count(*) FROM news").fetchone() == (seen,)


def test_a_script_gives_each_answer(pg):
    answer = pg.execute("SELECT ';' /* ; */; ; PIVOT pets ON id USING count(*); EXPLAIN SELECT 1; CALL range(1);")
    firsts = [result.fetchone()[0] for result in answer.results()]
    assert firsts == [";", 1, "physical_plan", 0]
    assert pg.execute("-- nothing").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY
