"""Silhouette and principal components."""

from functools import partial

from benchmarks.case import Case, measured
from benchmarks.cases.vectors import embeddings, matrix, points


def labelled(con, prepare, k):
    prepare(con, centres=k)
    con.execute(f"CREATE TABLE labelled AS SELECT * EXCLUDE (cluster_distance) FROM kmeans('points', {k})")


def scikit_learn_silhouette(con):
    from sklearn.metrics import silhouette_samples

    ids, values = matrix(con)
    labels = con.sql("SELECT cluster FROM labelled").fetchnumpy()["cluster"]
    return {"id": ids, "cluster_silhouette": silhouette_samples(values, labels)}


def scikit_learn_pca(con):
    from sklearn.decomposition import PCA

    ids, values = matrix(con)
    scores = PCA(2, random_state=0).fit_transform(values)
    return {"id": ids, "pc1": scores[:, 0], "pc2": scores[:, 1]}


def silhouette(name, prepare, k, target):
    """Without a target, the input is beyond the peer."""
    return Case(
        f"silhouette, {name}, k={k}",
        partial(labelled, prepare=prepare, k=k),
        "SELECT id, cluster_silhouette FROM silhouette('labelled', scale := false)",
        {"scikit-learn": scikit_learn_silhouette} if target else {},
        measured("mean", "SELECT avg(cluster_silhouette) FROM result", 7),
        target,
    )


def pca(name, prepare):
    return Case(
        f"pca, {name}",
        partial(prepare, centres=10),
        "SELECT id, pc1, pc2 FROM pca('points', scale := false)",
        {"scikit-learn": scikit_learn_pca},
        measured("variance", "SELECT var_pop(pc1) + var_pop(pc2) FROM result"),
        "1x",
    )


CASES = [
    silhouette("30k x 16", partial(points, rows=30_000, dimensions=16), 10, "3x"),
    silhouette("30k x 16", partial(points, rows=30_000, dimensions=16), 2000, "3x"),
    silhouette("10k x 384 floats", partial(embeddings, rows=10_000, dimensions=384), 10, "2x"),
    silhouette("1M x 16", partial(points, rows=1_000_000, dimensions=16), 10, ""),
    pca("1M x 16", partial(points, rows=1_000_000, dimensions=16)),
    pca("100k x 384 floats", partial(embeddings, rows=100_000, dimensions=384)),
    pca("1k x 20k floats", partial(embeddings, rows=1_000, dimensions=20_000)),
]
