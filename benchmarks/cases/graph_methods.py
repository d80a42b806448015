"""Greedy modularity, spectral clustering and SCAN."""

from functools import partial

import numpy as np

from benchmarks.case import Case, load, measured, store
from benchmarks.cases.graphs import MODULARITY, dblp, edge_arrays, igraph_graph, labelled, planted

NORMALIZED_CUT = measured(
    "normalized cut",
    """SELECT sum(share) FROM (
           SELECT avg(CAST(a.cluster <> b.cluster AS INTEGER)) AS share
           FROM (SELECT source, target FROM edges UNION ALL SELECT target, source FROM edges)
           JOIN result a ON a.node = source JOIN result b ON b.node = target GROUP BY a.cluster)""",
)
CLUSTERED = measured("nodes in clusters", "SELECT count(*) FROM result WHERE cluster >= 0", 0)


def facebook(con):
    load(con, "edges", "facebook_pages_edges", "source <> target")


def dense_dblp(con):
    """Without gaps in the ids, which a peer would take for isolated nodes and spend its clusters on."""
    dblp(con)
    source, target = np.unique(edge_arrays(con)[1:], return_inverse=True)[1].reshape(2, -1)
    store(con, "edges", {"source": source, "target": target})


def neighbours_in_birch(con):
    from sklearn.neighbors import kneighbors_graph

    load(con, "points", "birch1")
    points = np.column_stack(list(con.sql("SELECT x, y FROM points").fetchnumpy().values()))
    edges = kneighbors_graph(points, 10).tocoo()
    store(con, "edges", {"source": edges.row, "target": edges.col})


def adjacency(con):
    from scipy import sparse

    nodes, source, target = edge_arrays(con)
    one_way = sparse.csr_matrix((np.ones(len(source)), (source, target)), shape=(nodes, nodes))
    return one_way + one_way.T


def fastgreedy(con):
    return labelled(igraph_graph(con).community_fastgreedy().as_clustering().membership)


def scikit_learn(con, k, solver):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(k, affinity="precomputed", eigen_solver=solver, random_state=0)
    return labelled(model.fit_predict(adjacency(con)))


def scan_by_triangles(con, eps=0.5, mu=3):
    """networkit has no SCAN, but it counts each edge's triangles, which is most of the work. Roles are left out."""
    import networkit
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    nodes, source, target = edge_arrays(con)
    graph = networkit.Graph(nodes, edgesIndexed=True)
    graph.addEdges((source.view(np.uint64), target.view(np.uint64)))
    shared = np.array(networkit.sparsification.TriangleEdgeScore(graph).run().scores()) + 2
    sizes = np.bincount(np.append(source, target), minlength=nodes) + 1
    similar = shared**2 >= eps**2 * sizes[source] * sizes[target]
    source, target = np.append(source[similar], target[similar]), np.append(target[similar], source[similar])
    core = np.bincount(source, minlength=nodes) + 1 >= mu
    inner, reached = core[source] & core[target], core[source] & ~core[target]
    links = sparse.csr_matrix((np.ones(inner.sum()), (source[inner], target[inner])), shape=(nodes, nodes))
    clusters = np.where(core, connected_components(links, connection="strong")[1], -1)
    clusters[target[reached]] = clusters[source[reached]]
    return labelled(clusters)


def greedy_case(name, prepare, peers, target="2x"):
    return Case(f"greedy_modularity, {name}", prepare, "FROM greedy_modularity('edges')", peers, MODULARITY, target)


def spectral_case(name, prepare, k, solvers, target="2x", large=False):
    peers = {f"scikit-learn {solver}": partial(scikit_learn, k=k, solver=solver) for solver in solvers}
    return Case(
        f"spectral, {name}, k={k}", prepare, f"FROM spectral('edges', {k})", peers, NORMALIZED_CUT, target, large
    )


CASES = [
    greedy_case("facebook_pages", facebook, {"igraph": fastgreedy}),
    greedy_case("20k nodes, 100k edges", partial(planted, nodes=20_000, edges=100_000), {"igraph": fastgreedy}),
    greedy_case("dblp", dblp, {}, ""),
    spectral_case("facebook_pages", facebook, 8, ("amg", "lobpcg")),
    spectral_case("10 nearest neighbours in birch1", neighbours_in_birch, 10, ("amg", "arpack")),
    spectral_case("dblp", dense_dblp, 8, (), "60 s, 2,000 MB"),
    spectral_case("dblp beside a peer", dense_dblp, 8, ("amg", "lobpcg"), large=True),
    Case("scan, dblp", dblp, "FROM scan('edges')", {"networkit and SciPy": scan_by_triangles}, CLUSTERED, "2x, 1 s"),
]
