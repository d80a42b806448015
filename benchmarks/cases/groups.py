"""Many small groups in one call, against a loop over them."""

from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.case import Case, measured


def prepare(con, kind):
    con.execute(f"CREATE TABLE input AS {kind(con, 'groups')}")


def larger_groups(con):
    """Three overlapping communities among 105 nodes."""
    con.execute("""CREATE TABLE input AS SELECT hash(range) % 40 + range % 3 * 30 AS source,
                   hash(-range) % 45 + range % 3 * 30 AS target, range // 400 AS g_id FROM range(400000)""")


def each_group(con, columns):
    table = con.sql(f"SELECT g_id, {columns} FROM input ORDER BY g_id").fetchnumpy()
    cuts = np.flatnonzero(np.diff(table["g_id"])) + 1
    return table, np.split(np.column_stack(list(table.values())[1:]), cuts)


def scikit_learn(con):
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import scale

    table, groups = each_group(con, "id, COLUMNS('x\\d')")
    labels = [KMeans(2, random_state=0).fit_predict(scale(rows[:, 1:])) for rows in groups]
    return {"id": table["id"], "cluster": np.concatenate(labels)}


def igraph(con, method, *arguments):
    import igraph

    graphs = (igraph.Graph(edges.tolist()) for edges in each_group(con, "source::BIGINT, target::BIGINT")[1])
    found = [getattr(graph, method)(*arguments).membership for graph in graphs]
    return {
        "g_id": np.repeat(np.arange(len(found)), [len(labels) for labels in found]),
        "node": np.concatenate([np.arange(len(labels)) for labels in found]),
        "cluster": np.concatenate(found),
    }


_SQUARES = " + ".join(f"var_pop(x{n} / s{n})" for n in range(8))
_SPREADS = ", ".join(f"stddev_pop(x{n}) OVER (PARTITION BY g_id) AS s{n}" for n in range(8))
SSE = f"""SELECT sum(sse) FROM (SELECT count(*) * ({_SQUARES}) AS sse
          FROM (SELECT *, {_SPREADS} FROM input) JOIN result USING (id) GROUP BY g_id, cluster)"""

CASES = [
    Case(
        "kmeans, 10,000 groups of 20 rows",
        partial(prepare, kind=shapes.vectors),
        "SELECT id, cluster FROM kmeans('input', 2, per := 'g_id')",
        {"scikit-learn": scikit_learn},
        measured("SSE", SSE, 0),
        "2x",
    ),
    *(
        Case(
            f"{name}, {size}",
            prepare_edges,
            f"FROM {name}('input', per := 'g_id')",
            {"igraph": peer},
            measured("mean modularity", "SELECT avg(modularity) FROM modularity('input', 'result', per := 'g_id')"),
            "2x",
        )
        for name, peer in (
            ("leiden", lambda con: igraph(con, "community_leiden", "modularity")),
            ("louvain", lambda con: igraph(con, "community_multilevel")),
        )
        for size, prepare_edges in (
            ("10,000 groups of 20 edges", partial(prepare, kind=shapes.edges)),
            ("1,000 groups of 400 edges", larger_groups),
        )
    ),
]
