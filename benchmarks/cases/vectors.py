"""k-means."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.case import Case, store


def blobs(rows, dimensions, centres, seed=1):
    """Gaussian clusters that overlap a little; with no centres, uniform noise."""
    random = np.random.default_rng(seed)
    if not centres:
        return random.random((rows, dimensions))
    means = random.normal(size=(centres, dimensions)) * (6 / dimensions**0.5)
    return means[random.integers(centres, size=rows)] + random.normal(size=(rows, dimensions))


def points(con, rows, dimensions, centres):
    values = blobs(rows, dimensions, centres)
    store(con, "points", {"id": np.arange(rows)} | {f"x{index}": column for index, column in enumerate(values.T)})


def embeddings(con, rows, dimensions, centres):
    values = pa.array(blobs(rows, dimensions, centres).astype(np.float32).ravel())
    store(con, "points", {"id": np.arange(rows), "embedding": pa.FixedSizeListArray.from_arrays(values, dimensions)})


def heavy_tails(con, rows, dimensions, centres):
    points(con, rows, dimensions, centres)
    con.execute("CREATE OR REPLACE TABLE points AS SELECT id, exp(COLUMNS(* EXCLUDE id) / 2) FROM points")


def matrix(con):
    """The ids and the features of the table `points`."""
    table = con.sql("FROM points").to_arrow_table()
    if "embedding" in table.column_names:
        values = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    else:
        values = np.array([column.to_numpy() for column in table.drop("id").columns]).T
    return table["id"].to_numpy(), values


def sse(con):
    _, values = matrix(con)
    labels = con.sql("SELECT cluster FROM result ORDER BY id").fetchnumpy()["cluster"]
    members = (values[labels == cluster].astype(np.float64) for cluster in np.unique(labels))
    return f"SSE {sum(len(rows) * rows.var(axis=0).sum() for rows in members):,.0f}"


def scikit_learn(con, k):
    from sklearn.cluster import KMeans

    ids, values = matrix(con)
    return {"id": ids, "cluster": KMeans(k, max_iter=20, random_state=0).fit(values).labels_}


def faiss(con, k):
    import faiss

    ids, values = matrix(con)
    values = np.ascontiguousarray(values, np.float32)
    model = faiss.Kmeans(values.shape[1], k, niter=20, max_points_per_centroid=len(values))
    model.train(values)
    return {"id": ids, "cluster": model.assign(values)[1]}


def kmeans(name, prepare, k, target, large=False):
    peers = {"scikit-learn, 20 rounds": partial(scikit_learn, k=k), "faiss, 20 rounds": partial(faiss, k=k)}
    ours = f"SELECT id, cluster FROM kmeans('points', {k}, scale := false)"
    return Case(f"kmeans, {name}, k={k}", prepare, ours, peers, sse, target, large)


CASES = [
    kmeans("1M x 16", partial(points, rows=1_000_000, dimensions=16, centres=64), 64, "2x"),
    kmeans("1M x 16 without clusters", partial(points, rows=1_000_000, dimensions=16, centres=0), 64, "2x"),
    kmeans("100k x 384 floats", partial(embeddings, rows=100_000, dimensions=384, centres=100), 100, "1.5x"),
    kmeans("100k x 8", partial(points, rows=100_000, dimensions=8, centres=8), 200, "2x"),
    kmeans("300k x 8 with heavy tails", partial(heavy_tails, rows=300_000, dimensions=8, centres=8), 20, "2x"),
    kmeans("10M x 16", partial(points, rows=10_000_000, dimensions=16, centres=64), 64, "2x", large=True),
]
