"""CSV and JSON files as people save them give the clean file's result, or a message that names the cause."""

import json
from datetime import date

import pytest

from tests.sql_checks import column, refuses, rows, value

EDGES = "caller,callee\na,b\nb,c\nx,y\n"
POINTS = "name,x,y\na,1.5,2.5\nb,1.25,2.75\nc,9.5,8.5\nd,9.75,8.25\n"
NUMBERS = "x,y\n1.5,2.5\n1.25,2.75\n9.5,8.5\n9.75,8.25\n"
TEXTS = 'id,text\n1,"The ""printer"" jams, paper\nstuck"\n2,"printer paper; late"\n3,"late\n\nrefund"\n'
TERMS = "id,term,weight\n1,total,1.5\n1,返金,2.5\n2,total,3.5\n"
OBJECTS = [{"name": "a", "x": 1.5, "y": 2.5}, {"name": "b", "x": 1.25, "y": 2.75}, {"name": "c", "x": 9.5, "y": 8.5}]
LEIDEN, KMEANS, TFIDF = "FROM leiden({})", "FROM kmeans({}, 2)", "FROM tfidf({}) ORDER BY ALL"
PAST_THE_SAMPLE = 30_000


@pytest.fixture
def save(tmp_path):
    def saved(text, name="saved.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return f"'{tmp_path / name}'"

    return saved


def european(text):
    return text.replace(",", ";").replace(".", ",")


def indexed(text, name="", quote=""):
    header, *lines = text.splitlines()
    return "\n".join([f"{name},{header}", *(f"{quote}{100 * n}{quote},{line}" for n, line in enumerate(lines))])


def dated(*days):
    return "day,x\n" + "".join(f"{day},{n}\n" for n, day in enumerate(days))


@pytest.mark.parametrize(
    ("query", "clean", "saved"),
    [
        (KMEANS, POINTS, "Customers,,\n,,\n" + POINTS),
        (KMEANS, POINTS, ",,\n" + POINTS),
        (KMEANS, POINTS, "sep=;\n" + european(POINTS)),
        (KMEANS, POINTS, "\ufeff" + european("Customers,,\n,,\n" + POINTS + ",,\n").replace("\n", "\r\n")),
        (KMEANS, POINTS, european(POINTS)),
        (KMEANS, NUMBERS, european(NUMBERS)),
        (KMEANS, NUMBERS[4:], european(NUMBERS[4:])),
        (KMEANS, POINTS, indexed(POINTS)),
        (KMEANS, POINTS, indexed(indexed(POINTS, "Unnamed: 0"))),
        (KMEANS, POINTS, european(indexed(POINTS, '""', '"'))),
        (LEIDEN, EDGES, indexed(EDGES)),
        (LEIDEN, EDGES, "Calls,\n" + EDGES),
        (LEIDEN, EDGES, EDGES.replace("\n", ",,\n")),
        (LEIDEN, EDGES, EDGES.replace("caller,callee", "node,node_1")),
        (LEIDEN, "a,b\n1,2\n3,4\n", "# Nodes: 4\n# From\tTo\n1\t2\n3\t4\n"),
        (TFIDF, TEXTS, TEXTS.replace('"\n', '"\r\n').replace("text\n", "text\r\n")),
        (TFIDF, TEXTS, TEXTS.replace('""', '\\"')),
        (TFIDF, TERMS, european(TERMS)),
        (TFIDF, "id,note\nk,paper jam\nl,paper\n", "id,note,\nk,paper jam,\nl,paper,\n"),
    ],
)
def test_csv_gives_the_clean_result(con, save, query, clean, saved):
    assert rows(con, query.format(save(saved, "TICKETS.CSV"))) == rows(con, query.format(save(clean, "clean.csv")))


@pytest.mark.parametrize(
    ("query", "saved", "cause"),
    [
        (KMEANS, POINTS + "Source: the shop,,\n", "footer"),
        (KMEANS, POINTS + "Source: the shop\n", "footer"),
        (KMEANS, POINTS + "合計,22,22\n", "row of totals"),
        (KMEANS, POINTS.replace("9.5", '"1,009.5"'), "numbers as text"),
        (KMEANS, POINTS.replace("9.5", "NA"), "numbers as text"),
        (KMEANS, european(POINTS).replace("9,5", "1.009,5"), "numbers as text"),
        (KMEANS, "x\ty\n1\t2.5\t3\n2\t4.5\t6\n", "row names"),
        (KMEANS, '"x" "y"\n"1" 2.5 3\n"2" 4.5 6\n', "spaces separate"),
        (KMEANS, "Customers\n\n" + european(NUMBERS), "decimal commas"),
        (KMEANS, "id,x\n9.0072E+15,1\n9.0072E+15,2\n", "lost its last digits"),
        (LEIDEN, EDGES.partition("\n")[2], "no header"),
        (LEIDEN, EDGES + EDGES, "repeats its header"),
        (LEIDEN, "Calls,March\nsource,target\na,b\n", "title"),
        (LEIDEN, "1,2,0.5\n2,3,4.5\n", "weight := 'column2'"),
        (LEIDEN, "calls,\na,\nb,\n", "no header"),
        (LEIDEN, "p;q\na;b\nb;c\nc;x, y, z\n", "more separators after line 3"),
        (LEIDEN, "p;q\na;b\nb;c\nc;x, y, z\nd;u, v, w\n", "more separators after line 3"),
        (KMEANS, "x\ty\n1\t2\n2\t3\n3\t4\t5\t6\n", "more separators after line 3"),
        (TFIDF, TERMS.partition("\n")[2], "no header"),
        (KMEANS, "7,1.5,2.5\n90,1.25,2.75\n31,9.5,8.5\n", "columns := ['column1', 'column2']"),
        (KMEANS, "7,true\n90,false\n31,true\n", "columns := ['column1']"),
        (KMEANS, "a,7.0,1.5\nb,90.0,1.25\nc,31.0,9.5\n", "column1 may be an id"),
        (KMEANS, "1.5,2.5,3\n1.25,2.75,1\n9.5,8.5,2\n", "column2 may be an id"),
        (KMEANS, ",0,1\n0,1.5,2.5\n1,1.25,2.75\n", "column0 may be an id"),
        ("FROM kmeans({}, 2, period := 'column0')", "1,7,1.5\n1,8,2.5\n2,7,1.5\n2,8,3.5\n", "column1 may be an id"),
        (KMEANS, "x, member\n1.5, true\n2.5, false\n", "a space before 'true'"),
        (KMEANS, "x,y\n", "no rows"),
        (KMEANS, "x,y\ncm,kg\n1.5,2.5\n", "units"),
        (KMEANS, f"```csv\n{POINTS}```\n", "stray line"),
        (KMEANS, POINTS.replace("\n", "\r\n", 2), "line end"),
        pytest.param(KMEANS, "x,y\n" + "1,2\n" * PAST_THE_SAMPLE + "3,4\r\n", "line end", id="a late line end"),
        (KMEANS, dated("01/02/2024", "01/03/2024"), "order of day, month and year"),
        (KMEANS, dated("13.01.24", "14.01.24"), "order of day, month and year"),
    ],
)
def test_an_unclear_csv_names_the_cause(con, save, query, saved, cause):
    refuses(con, query.format(save(saved)), cause)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1", "shift-jis"])
def test_another_encoding_is_named(con, save, encoding):
    refuses(con, LEIDEN.format(save(EDGES + "§,a\n", encoding=encoding)), "not utf-8")


@pytest.mark.parametrize(
    "days", [("01/02/2024", "13/02/2024"), ("2/1/24", "2/13/24"), ("01.02.2024", "02.02.2024"), ("2024/02/01",)]
)
def test_dates_that_read_in_one_way(con, save, days):
    assert value(con, f"SELECT min(day) FROM kmeans({save(dated(*days))}, 1)") == date(2024, 2, 1)


def test_an_unclear_date_that_is_not_used_does_no_harm(con, save):
    edges = save("source,target,day\n1,2,01/02/2024\n")
    assert rows(con, LEIDEN.format(edges)) == [(1, 0), (2, 0)]


@pytest.mark.parametrize(
    ("saved", "nodes"),
    [
        ("source,target\n007,7\n", ["007", "7"]),
        ("source,target\n9007199254740993,9007199254740992\n", [2**53, 2**53 + 1]),
        ("source;target;weight\n1,1;1,10;0,5\n", ["1,1", "1,10"]),
        ("a,b\n1,4;3\n", ["1", "4;3"]),
        ("source,target\n" + "7,8\n" * PAST_THE_SAMPLE + '007,"a,b"\n', ["007", "7", "8", "a,b"]),
    ],
    ids=range(5),
)
def test_ids_stay_as_they_are(con, save, saved, nodes):
    assert column(con, f"SELECT node FROM leiden({save(saved)}) ORDER BY node") == nodes


@pytest.mark.parametrize(("name", "header", "line"), [("late.csv", "x\n", "{}\n"), ("late.jsonl", "", '{{"x": {}}}\n')])
def test_a_late_fraction_is_not_rounded(con, save, name, header, line):
    file = save(header + line.format(1) * PAST_THE_SAMPLE + line.format(2.5), name)
    assert value(con, f"SELECT max(x) FROM kmeans({file}, 2)") == 2.5


def test_the_files_of_a_glob_may_differ_in_types_but_not_in_columns(con, save, tmp_path):
    for part in range(12):
        save(f"x\n{part if part < 11 else 11.5}\n", f"{part:02}.csv")
    assert value(con, f"SELECT max(x) FROM kmeans('{tmp_path}/*.csv', 2)") == 11.5
    save("y\n1\n", "12.csv")
    refuses(con, f"FROM kmeans('{tmp_path}/*.csv', 2)", "12.csv", "missing")


def test_an_index_stays_where_it_is_named_or_labelled(con, save):
    assert column(con, f"SELECT column0 FROM kmeans({save(indexed(NUMBERS))}, 2, key := 'column0')")[-1] == 300
    for previous in (",cluster\n1,7\n2,7\n", ",node,cluster\n0,1,7\n1,2,7\n"):
        assert rows(con, f"FROM leiden('VALUES (1, 2)', previous := {save(previous)})") == [(1, 7), (2, 7)]


@pytest.mark.parametrize(
    ("saved", "arguments", "clean"),
    [
        ("1,20\n1,30\n9,80\n8,90\n", "", "x,y\n1,20\n1,30\n9,80\n8,90\n"),
        ("1\n2\n8\n9\n", "", "x\n1\n2\n8\n9\n"),
        ("1,0.5\n2,9.5\n3,0.75\n", ", key := 'column0'", "x\n0.5\n9.5\n0.75\n"),
        ("1,0.5\n2,9.5\n3,0.75\n", ", columns := ['column1']", "x\n0.5\n9.5\n0.75\n"),
    ],
)
def test_features_without_a_header(con, save, saved, arguments, clean):
    query = "SELECT cluster, cluster_distance FROM kmeans({}, 2{})"
    assert rows(con, query.format(save(saved), arguments)) == rows(con, query.format(save(clean, "clean.csv"), ""))


def test_a_saved_result_keeps_its_unnamed_features(con, save, tmp_path):
    result = KMEANS.format(save(NUMBERS[4:]))
    con.execute(f"COPY ({result}) TO '{tmp_path}/result.csv'")
    query = "SELECT cluster_silhouette FROM silhouette({})"
    assert rows(con, query.format(f"'{tmp_path}/result.csv'")) == rows(con, query.format(f"$${result}$$"))


def test_a_stray_quote_swallows_no_rows(con, save):
    file = save('id\ttext\n1\t"never closed\n2\tpaper jam\n3\tsaid "refund" twice\n4\tlate order\n')
    assert column(con, f"SELECT DISTINCT id FROM tfidf({file}) ORDER BY id") == [1, 2, 3, 4]


def test_weights_without_a_header_can_be_named_or_left(con, save):
    file = save("1,2,0\n2,3,4.5\n")
    assert value(con, f"SELECT max(cluster) FROM leiden({file}, weight := 'column2')") == 1
    assert value(con, f"SELECT max(cluster) FROM leiden({file}, columns := ['column0', 'column1'])") == 0


@pytest.mark.parametrize(
    "saved", ["\n".join(map(json.dumps, OBJECTS)), "\ufeff" + json.dumps(OBJECTS), json.dumps({"data": OBJECTS})]
)
def test_json_gives_the_clean_result(con, save, saved):
    clean = save(json.dumps(OBJECTS), "clean.json")
    assert rows(con, KMEANS.format(save(saved, "saved.json"))) == rows(con, KMEANS.format(clean))


DAYS = [{"day": "01-02-2024", "x": 1}, {"day": "01-03-2024", "x": 2}]


@pytest.mark.parametrize(
    ("query", "saved", "cause"),
    [
        (KMEANS, {"count": 3, "data": OBJECTS}, 'unnest("data"'),
        (LEIDEN, {"nodes": [{"id": 1}], "links": [{"source": 1, "target": 1}]}, 'unnest("links"'),
        (LEIDEN, {"source": [1, 2], "target": [2, 3]}, "array of objects"),
        (KMEANS, {"x": {"0": 1, "1": 2}, "y": {"0": 1, "1": 2}}, "orient='records'"),
        (KMEANS, [*OBJECTS, {"x": "N/A", "y": 1}], "numbers as text"),
        (KMEANS, DAYS, "order of day"),
        (KMEANS, {"data": DAYS}, "order of day"),
        (LEIDEN, [{"source": 2**64 + 1, "target": 2**64}], "lost its last digits"),
    ],
)
def test_unclear_json_names_the_cause(con, save, query, saved, cause):
    refuses(con, query.format(save(json.dumps(saved), "saved.json")), cause)


def test_a_workbook_and_a_missing_file(con, tmp_path):
    refuses(con, f"FROM kmeans('{tmp_path}/Book.XLSX', 2)", "workbook", "CSV")
    refuses(con, f"FROM kmeans('{tmp_path}/absent.csv', 2)", "No files found", "absent.csv")


def test_a_history_or_a_model_saved_as_csv_is_refused(examples, tmp_path):
    for query, reader in (
        ("first_version($$FROM kmeans('customers', 3)$$)", "cluster_changes('{}')"),
        ("kmeans_model('customers', 3)", "cluster_predict('{}', 'customers')"),
    ):
        examples.execute(f"COPY (FROM {query}) TO '{tmp_path}/stored.csv'")
        refuses(examples, "FROM " + reader.format(tmp_path / "stored.csv"), "as text", "Parquet")
