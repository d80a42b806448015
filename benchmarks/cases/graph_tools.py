"""Conductance, the block model and the graph of nearest neighbours."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.case import Case, load, measured, store
from benchmarks.cases.graphs import dblp, edge_arrays

K = 10
SIZES = [2000] * 100
CHANCES = np.where(np.eye(len(SIZES)), 7e-3, 3e-5).tolist()


def labelled_dblp(con):
    dblp(con)
    con.execute("CREATE TABLE labels AS FROM leiden('edges')")


def conductance_by_numpy(con):
    """The graph libraries take one cluster at a time, which is far slower than this."""
    nodes, source, target = edge_arrays(con)
    given = con.sql("SELECT node, cluster FROM labels").fetchnumpy()
    labels = np.zeros(nodes, np.int32)
    labels[given["node"]] = given["cluster"]
    here, there, sizes = labels[source], labels[target], np.bincount(given["cluster"])
    volumes = sum(np.bincount(end, minlength=len(sizes)) for end in (here, there))
    cuts = volumes - 2 * np.bincount(here[here == there], minlength=len(sizes))
    values = cuts / np.minimum(volumes, volumes.sum() - volumes)
    return {"cluster": np.arange(len(sizes)), "size": sizes, "conductance": values}


def conductance_by_networkx(con):
    import networkx

    graph = networkx.Graph(con.sql("SELECT source, target FROM edges").fetchall())
    clusters = [set(nodes) for (nodes,) in con.sql("SELECT list(node) FROM labels GROUP BY cluster").fetchall()]
    volumes = np.array([networkx.volume(graph, nodes) for nodes in clusters])
    cuts = np.array([networkx.cut_size(graph, nodes) for nodes in clusters])
    return {"conductance": cuts / np.minimum(volumes, volumes.sum() - volumes)}


def sbm_by_igraph(con):
    import igraph

    source, target = np.array(igraph.Graph.SBM(CHANCES, SIZES).get_edgelist()).T
    blocks = np.repeat(np.arange(len(SIZES), dtype=np.int32), SIZES)
    return {"source": source, "target": target, "source_block": blocks[source], "target_block": blocks[target]}


def store_vectors(con, points):
    vectors = pa.FixedSizeListArray.from_arrays(points.reshape(-1), points.shape[1])
    store(con, "points", {"id": np.arange(len(points)), "vector": vectors})


def blobs(con, columns, rows=200_000):
    random = np.random.default_rng(0)
    centres = random.normal(scale=4, size=(50, columns))
    store_vectors(con, centres[random.integers(50, size=rows)] + random.normal(size=(rows, columns)))


def embeddings(con, rows=200_000, columns=384, topics=50, freedom=24):
    """Unit vectors. Each topic spreads over `freedom` directions of its own, and noise lies over all of them."""
    random = np.random.default_rng(0)
    points, topic = np.empty((rows, columns), np.float32), random.integers(topics, size=rows)
    for members in (np.flatnonzero(topic == each) for each in range(topics)):
        spread = random.normal(size=(len(members), freedom)) @ random.normal(size=(freedom, columns)) / freedom**0.5
        points[members] = spread + (random.normal(size=columns) + random.normal(size=spread.shape)) / 2
    store_vectors(con, points / np.linalg.norm(points, axis=1, keepdims=True))


def letters(con):
    load(con, "letters", "letters")
    con.execute("""CREATE TABLE points AS SELECT row_number() OVER (ORDER BY vector) - 1 AS id, vector
                   FROM (SELECT DISTINCT [UNPACK(COLUMNS(* EXCLUDE (id, label)))]::FLOAT[16] AS vector FROM letters)""")


def read_points(con):
    vectors = con.sql("SELECT vector FROM points").to_arrow_table()["vector"].combine_chunks()
    return vectors.flatten().to_numpy().reshape(len(vectors), -1)


def peer(search, con):
    """A peer lists each row's neighbours. It is spared the weights and the merging of the two directions."""
    distances, rows = search(read_points(con))
    source = np.arange(len(rows)).repeat(K)
    return {"source": source, "target": rows[:, 1:].ravel(), "weight": distances[:, 1:].ravel()}


def by_scipy(points):
    from scipy.spatial import KDTree

    return KDTree(points).query(points, K + 1, workers=-1)


def by_scikit_learn(points):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K + 1, n_jobs=-1).fit(points).kneighbors(points)


def by_faiss(layout, settings, points):
    import faiss

    points = np.ascontiguousarray(points, np.float32)
    index = faiss.index_factory(points.shape[1], layout)
    index.train(points)
    index.add(points)
    faiss.ParameterSpace().set_index_parameters(index, settings)
    return index.search(points, K + 1)


def by_pynndescent(points):
    from pynndescent import NNDescent

    # Its recall falls off sharply with short lists, so it gets a longer one to cut.
    rows, distances = NNDescent(points.copy(), n_neighbors=2 * K, random_state=0, n_jobs=-1).neighbor_graph
    return distances[:, : K + 1], rows[:, : K + 1]


def recall(con, sample=300):
    """For a sample of rows, the edges that are no longer than the way to the true K-th neighbour, out of K."""
    points, edges = read_points(con), con.sql("SELECT source, target FROM result").fetchnumpy()
    found = 0
    for row in np.random.default_rng(0).choice(len(points), sample, replace=False):
        differences = points - points[row]
        squares = np.einsum("ij,ij->i", differences, differences)
        tied = np.union1d(edges["target"][edges["source"] == row], edges["source"][edges["target"] == row])
        found += min(K, np.count_nonzero(squares[tied[tied != row]] <= np.partition(squares, K)[K] * (1 + 1e-5)))
    return f"recall {found / (K * sample):.3f}"


def knn_case(name, prepare, target, searches, large=False):
    peers = {library: partial(peer, search) for library, search in searches.items()}
    return Case(f"knn_graph, {name}", prepare, f"FROM knn_graph('points', {K})", peers, recall, target, large)


TREES = {"SciPy": by_scipy, "scikit-learn": by_scikit_learn}
APPROXIMATE = {"faiss HNSW": partial(by_faiss, "HNSW16", "efSearch=32"), "pynndescent": by_pynndescent}

CASES = [
    Case(
        "conductance, dblp",
        labelled_dblp,
        "FROM conductance('edges', 'labels')",
        {"networkx": conductance_by_networkx, "plain NumPy": conductance_by_numpy},
        measured("mean", "SELECT avg(conductance) FROM result", 6),
        "2x",
    ),
    Case(
        "sbm, 200k nodes, 2M edges",
        lambda con: None,
        f"FROM sbm({SIZES}, {CHANCES})",
        {"igraph": sbm_by_igraph},
        measured("edges", "SELECT count(*) FROM result", 0),
        "2x",
    ),
    knn_case("200k x 3", partial(blobs, columns=3), "2x", TREES),
    knn_case("letters", letters, "2x", TREES | {"faiss": partial(by_faiss, "Flat", "")}),
    knn_case(
        "200k x 16",
        partial(blobs, columns=16),
        "2x",
        {"faiss IVF": partial(by_faiss, "IVF632,Flat", "nprobe=9")} | APPROXIMATE,
        large=True,
    ),
    knn_case(
        "200k x 384",
        embeddings,
        "2x",
        {"faiss IVF": partial(by_faiss, "IVF632,Flat", "nprobe=12")} | APPROXIMATE,
        large=True,
    ),
]
