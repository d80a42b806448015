"""Labelling new rows by a stored model."""

from functools import partial

from benchmarks.case import Case, measured
from benchmarks.cases import vectors


def model_and_rows(con, rows):
    vectors.points(con, 1_000_000, 16, 64)
    con.execute("CREATE TABLE model AS FROM kmeans_model('points', 64)")
    con.execute(f"CREATE OR REPLACE TABLE points AS SELECT points.* FROM points, range({rows // 1_000_000})")


CASES = [
    Case(
        f"cluster_predict, {rows // 10**6}M x 16, k=64",
        partial(model_and_rows, rows=rows),
        "SELECT cluster, count(*) AS size FROM cluster_predict('model', 'points') GROUP BY cluster",
        quality=measured("rows", "SELECT sum(size) FROM result", 0),
        target=f"{rows / 5e6:g} s",
        large=large,
    )
    for rows, large in ((5_000_000, False), (50_000_000, True))
]
