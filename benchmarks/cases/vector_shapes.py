"""DBSCAN, HDBSCAN, mean shift and agglomerative clustering."""

from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.case import Case, store
from benchmarks.cases import groups
from benchmarks.cases.vectors import embeddings, matrix, points, sse


def peer(cluster, *settings):
    def run(con):
        ids, values = matrix(con)
        return {"id": ids, "cluster": cluster(np.ascontiguousarray(values), *settings)}

    return run


def found(con):
    clusters, noise = con.sql("SELECT max(cluster) + 1, count_if(cluster < 0) FROM result").fetchall()[0]
    return f"{clusters:,} clusters, {noise:,} noise"


def dense_blobs(con):
    random = np.random.default_rng(0)
    x, y = (np.repeat(random.uniform(0, 20_000, (12, 2)), 15_000, axis=0) + random.normal(0, 15, (180_000, 2))).T
    store(con, "points", {"id": np.arange(len(x)), "x": x, "y": y})


def dbscan_package(values, eps):
    from dbscan import DBSCAN

    return DBSCAN(values, eps, 5)[0]


def scikit_learn(values, name, settings):
    from sklearn import cluster

    return getattr(cluster, name)(n_jobs=-1, **settings).fit_predict(values)


def hdbscan_package(values, size):
    from hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=size, min_samples=size - 1).fit_predict(values)  # it does not count the point


def fast_hdbscan(values, size):
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=size, min_samples=size - 1).fit_predict(values)


def fastcluster(values, linkage, k):
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    link = fastcluster.linkage_vector if linkage in ("ward", "single") else fastcluster.linkage
    return fcluster(link(values, linkage), k, "maxclust") - 1


def fast_hdbscan_tree(values, k):
    from fast_hdbscan.hdbscan import fast_hdbscan
    from scipy.cluster.hierarchy import fcluster

    tree = fast_hdbscan(values, min_samples=1, return_trees=True)[2]
    return fcluster(tree, k, "maxclust") - 1


def ward_by_product(values, k):
    """Faster on wide rows than fastcluster's own distances, though in quadratic memory."""
    import fastcluster
    from scipy.cluster.hierarchy import fcluster
    from scipy.spatial.distance import squareform
    from sklearn.metrics import euclidean_distances

    distances = squareform(euclidean_distances(values), checks=False)
    return fcluster(fastcluster.linkage(distances, "ward"), k, "maxclust") - 1


def hdbscan_by_product(values, size):
    from hdbscan import HDBSCAN
    from sklearn.metrics import euclidean_distances

    model = HDBSCAN(min_cluster_size=size, min_samples=size - 1, metric="precomputed")
    return model.fit_predict(euclidean_distances(values.astype(np.float64)))


def dbscan_in_a_loop(con):
    from sklearn.cluster import DBSCAN

    table, parts = groups.each_group(con, "id, COLUMNS('x\\d')")
    return {"id": table["id"], "cluster": np.concatenate([DBSCAN(4.0).fit_predict(rows[:, 1:]) for rows in parts])}


def wide(name, call, peers, quality):
    prepare = partial(embeddings, rows=10_000, dimensions=384, centres=8)
    return Case(f"{name}, 10k x 384 floats", prepare, f"SELECT id, cluster FROM {call}", peers, quality, "2x")


def agglomerative(linkage, rows, dimensions, more=None):
    return Case(
        f"agglomerative, {linkage}, {rows // 1000}k x {dimensions}",
        partial(points, rows=rows, dimensions=dimensions, centres=20),
        f"SELECT id, cluster FROM agglomerative('points', 20, '{linkage}', scale := false)",
        {"fastcluster": peer(fastcluster, linkage, 20)} | (more or {}),
        sse,
        "2x",
    )


def hdbscan(rows, dimensions, more=None):
    return Case(
        f"hdbscan, {rows // 1000}k x {dimensions}",
        partial(points, rows=rows, dimensions=dimensions, centres=20),
        "SELECT id, cluster FROM hdbscan('points', 15, scale := false)",
        {"fast_hdbscan": peer(fast_hdbscan, 15), "hdbscan": peer(hdbscan_package, 15)} | (more or {}),
        found,
        "2x",
    )


CASES = [
    Case(
        "dbscan, 500k x 2",
        partial(points, rows=500_000, dimensions=2, centres=30),
        "SELECT id, cluster FROM dbscan('points', 0.05)",
        {"dbscan": peer(dbscan_package, 0.05), "scikit-learn": peer(scikit_learn, "DBSCAN", {"eps": 0.05})},
        found,
        "1x, and 10x scikit-learn",
    ),
    Case(
        "dbscan, 12 dense blobs of 15k",
        dense_blobs,
        "SELECT id, cluster FROM dbscan('points', 40)",
        {"dbscan": peer(dbscan_package, 40.0)},
        found,
        "under 1 GB",
    ),
    hdbscan(200_000, 2),
    hdbscan(20_000, 8, {"scikit-learn": peer(scikit_learn, "HDBSCAN", {"min_cluster_size": 15, "copy": False})}),
    Case(
        "mean_shift, 50k x 2",
        partial(points, rows=50_000, dimensions=2, centres=10),
        "SELECT id, cluster FROM mean_shift('points', 1.5)",
        {"scikit-learn": peer(scikit_learn, "MeanShift", {"bandwidth": 1.5, "bin_seeding": True})},
        lambda con: f"{found(con)}, {sse(con)}",
        "2x",
    ),
    agglomerative("ward", 20_000, 8),
    agglomerative("single", 20_000, 8, {"fast_hdbscan": peer(fast_hdbscan_tree, 20)}),
    agglomerative("average", 10_000, 8),
    agglomerative("complete", 10_000, 8),
    wide("dbscan", "dbscan('points', 25)", {"scikit-learn": peer(scikit_learn, "DBSCAN", {"eps": 25})}, found),
    wide("hdbscan", "hdbscan('points', 15)", {"hdbscan": peer(hdbscan_by_product, 15)}, found),
    wide("agglomerative, ward", "agglomerative('points', 8)", {"fastcluster": peer(ward_by_product, 8)}, sse),
    Case(
        "dbscan, 10,000 groups of 20 rows",
        partial(groups.prepare, kind=shapes.vectors),
        "SELECT id, cluster FROM dbscan('input', 4, per := 'g_id')",
        {"scikit-learn": dbscan_in_a_loop},
        found,
        "2x",
    ),
]
