"""Labelling new rows by a stored model."""

from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.case import Case, measured
from benchmarks.cases import vectors


def model_and_rows(con, rows):
    vectors.points(con, 1_000_000, 16, 64)
    con.execute("CREATE TABLE model AS FROM kmeans_model('points', 64)")
    con.execute(f"CREATE OR REPLACE TABLE points AS SELECT points.* FROM points, range({rows // 1_000_000})")


def model_and_embeddings(con):
    vectors.embeddings(con, 100_000, 384, 100)
    con.execute("CREATE TABLE model AS FROM kmeans_model('FROM points LIMIT 10000', 100)")


def model_and_groups(con):
    con.execute(f"CREATE TABLE input AS {shapes.vectors(con, 'groups')}")
    con.execute("CREATE TABLE model AS FROM kmeans_model('input', 2, per := 'g_id')")


def scikit_learn(con):
    from sklearn.metrics import pairwise_distances_argmin_min

    ids, values = vectors.matrix(con)
    centres = np.array(con.sql("SELECT centroid.embedding FROM model ORDER BY cluster").fetchall(), values.dtype)[:, 0]
    labels, distances = pairwise_distances_argmin_min(values, centres)
    return {"id": ids, "cluster": labels, "cluster_distance": distances}


DISTANCE = measured("mean distance", "SELECT avg(cluster_distance) FROM result")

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
] + [
    Case(
        "cluster_predict, 100k x 384 floats, k=100",
        model_and_embeddings,
        "SELECT id, cluster, cluster_distance FROM cluster_predict('model', 'points')",
        {"scikit-learn": scikit_learn},
        DISTANCE,
        "2x",
    ),
    Case(
        "cluster_predict, 10,000 groups of 20 rows",
        model_and_groups,
        "SELECT id, cluster, cluster_distance FROM cluster_predict('model', 'input')",
        quality=DISTANCE,
    ),
]
