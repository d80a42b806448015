"""The published example of the bayon tool, and its files as people save them."""

import gzip
from pathlib import Path

import pytest

from tests.sql_checks import refuses, rows

MUSIC = Path(__file__).parents[2] / "examples" / "music.tsv"
TEXT = MUSIC.read_text()


def six_digits(number):
    return pytest.approx(number, rel=2e-6)


@pytest.fixture
def music(con, tmp_path):
    (tmp_path / "new.tsv").write_text("g\tpop\t5\tjazz\t7\trock\t4\nh\tworld\t6\tclassical\t3\ni\tpolka\t1\n")
    con.execute(f"""CREATE VIEW music AS FROM read_bayon('{MUSIC}');
                    CREATE VIEW new AS FROM read_bayon('{tmp_path}/new.tsv');
                    CREATE TABLE fitted AS FROM bisect_model('music', 3, idf := false)""")
    lines = "SELECT (cluster + 1) || string_agg(printf('\t%s\t%g', term, weight), '') FROM top_terms('fitted')"
    (tmp_path / "centroids.tsv").write_text("\n".join(line for (line,) in rows(con, f"{lines} GROUP BY cluster")))
    return con.execute(f"CREATE VIEW from_file AS FROM read_bayon('{tmp_path}/centroids.tsv')")


def test_the_clusters_and_the_centroid(music):
    found = rows(music, "FROM bisect('music', 3, idf := false)")
    assert [cluster for _, cluster, _ in found] == [0, 1, 2, 1, 0, 2]
    assert [own for *_, own in found] == six_digits([0.928261, 0.987737, 0.922401, 0.987737, 0.928262, 0.922401])
    assert rows(music, "SELECT term, weight FROM top_terms('fitted') WHERE cluster = 1") == [
        ("jazz", six_digits(0.750476)),
        ("reggae", six_digits(0.654458)),
        ("metal", six_digits(0.0920378)),
    ]


@pytest.mark.parametrize("model", ["fitted", "centroids"])
def test_soft_assignment(music, model):
    music.execute("CREATE TABLE centroids AS FROM from_file")
    scores = "SELECT id, cluster_similarity FROM cluster_predict(?, ?, top := 3) WHERE coalesce(cluster_rank, 9) >= ?"
    others = [("a", 0.0218138), ("e", 0.034592), ("f", 0.0560497)]
    assert rows(music, scores, model, "music", 2) == [(id, six_digits(score)) for id, score in others]
    new = [("g", 0.615543), ("g", 0.55375), ("g", 0.0283486), ("h", 0.754793)]
    assert rows(music, scores, model, "new", 1) == [*((id, six_digits(score)) for id, score in new), ("i", None)]


def test_a_term_that_no_centroid_has_still_lengthens_a_document(music):
    docs = "FROM (VALUES (1, 'metal', 3), (1, 'polka', 4)) t(id, term, weight)"
    assert rows(music, "FROM cluster_predict('fitted', ?)", docs) == [(1, 1, six_digits(0.6 * 0.0920378))]


def test_min_gain_stands_in_for_k(music):
    assert rows(music, "FROM bisect('music', min_gain := 0.5, idf := false)") == rows(
        music, "FROM bisect('music', 3, idf := false)"
    )


def test_centroids_need_numbers(music):
    refuses(music, "FROM cluster_predict('music', 'new')", "whole numbers")


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "\r\n", 2),
        "\ufeff" + TEXT,
        TEXT.rstrip(),
        "\n" + TEXT.replace("\n", "\n\n"),
        TEXT.replace("\n", "\t\t\n") + "\t\t\t\n \n",
        TEXT.replace("\t", " \t "),
        TEXT.replace("\t10", "\t1.0E+01"),
    ],
)
def test_files_as_people_save_them(con, tmp_path, saved):
    (tmp_path / "it's.txt").write_bytes(saved.encode())
    (tmp_path / "saved.gz").write_bytes(gzip.compress(saved.encode()))
    for name in ("it's.txt", "saved.gz"):
        assert rows(con, "FROM read_bayon(?)", str(tmp_path / name)) == rows(con, "FROM read_bayon(?)", str(MUSIC))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TEXT.replace("\t", ","), "tabs"),
        (TEXT.replace("\t", " "), "tabs"),
        ("Music by listener\t\t\n" + TEXT, "title"),
        (f"```tsv\n{TEXT}```\n", "no tab"),
        ("id\tterm\tweight\n" + TEXT, "header"),
        (TEXT.replace("\t10", "\t10,5"), "decimal comma"),
        (TEXT.replace("\t10", ""), "without a weight"),
        (TEXT.replace("a\tpop", "\tpop"), "no id"),
        (TEXT + "Total\t\t13\n", "row of totals"),
        (TEXT + "a\tpolka\t1\n", "more than one line"),
    ],
)
def test_an_unclear_file_names_the_cause(con, tmp_path, saved, cause):
    (tmp_path / "saved.tsv").write_text(saved)
    refuses(con, f"FROM read_bayon('{tmp_path}/saved.tsv')", "read_bayon", cause)


def test_text_stays_text_and_an_empty_document_keeps_a_row(con, tmp_path):
    (tmp_path / "odd.tsv").write_text('007\t"ジャズ, #1\t2\nempty\n', "utf-8")
    assert rows(con, f"FROM read_bayon('{tmp_path}/odd.tsv')") == [("007", '"ジャズ, #1', 2), ("empty", None, None)]
