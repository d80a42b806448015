"""Louvain and Leiden. Peers are imported where they run, so that each process holds its own alone."""

from functools import partial

import numpy as np

from benchmarks.case import Case, load, measured, store

MODULARITY = measured("modularity", "SELECT modularity FROM modularity('edges', 'result')")


def planted(con, nodes=200_000, edges=2_000_000, skew=0.0, seed=1):
    """Communities of 50 to 2,000 nodes that hold 70% of their edges. Ids are shuffled, and `skew` makes hubs."""
    random = np.random.default_rng(seed)
    bounds = np.cumsum(np.exp(random.uniform(np.log(50), np.log(2000), nodes // 50)).astype(int))
    bounds = np.concatenate([[0], bounds[bounds < nodes], [nodes]])
    activity = np.append(0, np.cumsum(random.pareto(1 / skew, nodes) + 1 if skew else np.ones(nodes)))
    source = np.searchsorted(activity, random.uniform(0, activity[-1], edges)) - 1
    community = np.searchsorted(bounds, source, side="right") - 1
    inside = random.random(edges) < 0.7
    low, high = np.where(inside, bounds[community], 0), np.where(inside, bounds[community + 1], nodes)
    target = np.searchsorted(activity, random.uniform(activity[low], activity[high])) - 1
    ids = random.permutation(nodes)
    store(con, "drawn", {"source": ids[source], "target": ids[target]})
    con.execute("""CREATE TABLE edges AS SELECT DISTINCT least(source, target) AS source,
                   greatest(source, target) AS target FROM drawn WHERE source <> target; DROP TABLE drawn""")


def with_text_ids(con, **size):
    planted(con, **size)
    con.execute("""CREATE OR REPLACE TABLE edges AS SELECT md5(source::VARCHAR)::UUID::VARCHAR AS source,
                   md5(target::VARCHAR)::UUID::VARCHAR AS target FROM edges""")


def dblp(con):
    load(con, "edges", "dblp_edges")


def edge_arrays(con):
    """The nodes and both ends. The peers get ids as positions, at no cost; ids that no edge has are isolated nodes."""
    ends = con.sql("SELECT source, target FROM edges").fetchnumpy()
    source, target = (ends[name].astype(np.int64, copy=False) for name in ("source", "target"))
    return int(max(source.max(), target.max())) + 1, source, target


def igraph_graph(con):
    import igraph

    nodes, source, target = edge_arrays(con)
    return igraph.Graph(nodes, np.column_stack([source, target]))


def labelled(clusters):
    return {"node": np.arange(len(clusters)), "cluster": np.asarray(clusters, np.int64)}


def networkit(con, method):
    import networkit

    nodes, source, target = edge_arrays(con)
    graph = networkit.Graph(nodes)
    graph.addEdges((source.view(np.uint64), target.view(np.uint64)))
    return labelled(getattr(networkit.community, method)(graph).run().getPartition().getVector())


LOUVAIN_PEERS = {
    "networkit PLM": partial(networkit, method="PLM"),
    "igraph": lambda con: labelled(igraph_graph(con).community_multilevel().membership),
}
LEIDEN_PEERS = {
    "networkit ParallelLeiden": partial(networkit, method="ParallelLeiden"),
    "igraph": lambda con: labelled(igraph_graph(con).community_leiden("modularity").membership),
}
GRAPHS = {"200k nodes, 2M edges": planted, "2M edges with hubs": partial(planted, skew=0.6), "dblp": dblp}
TEN_MILLION = {"nodes": 1_000_000, "edges": 10_200_000}

CASES = [
    *(
        Case(f"{method}, {name}", prepare, f"FROM {method}('edges')", peers, MODULARITY, target)
        for method, peers, target in (("louvain", LOUVAIN_PEERS, "3x"), ("leiden", LEIDEN_PEERS, "2x"))
        for name, prepare in GRAPHS.items()
    ),
    *(
        Case(f"leiden, 10M edges, {ids} ids", prepare, "FROM leiden('edges')", {}, MODULARITY, "1,500 MB", large=True)
        for ids, prepare in (
            ("integer", partial(planted, **TEN_MILLION)),
            ("text", partial(with_text_ids, **TEN_MILLION)),
        )
    ),
]
