"""10,000 tiny groups in one call, against a loop over them."""

from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.case import Case, measured


def prepare(con, kind):
    con.execute(f"CREATE TABLE input AS {kind(con, 'groups')}")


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


def igraph(con):
    import igraph

    graphs = (igraph.Graph(edges.tolist()) for edges in each_group(con, "source::BIGINT, target::BIGINT")[1])
    found = [graph.community_leiden("modularity").membership for graph in graphs]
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
    Case(
        "leiden, 10,000 groups of 20 edges",
        partial(prepare, kind=shapes.edges),
        "FROM leiden('input', per := 'g_id')",
        {"igraph": igraph},
        measured("mean modularity", "SELECT avg(modularity) FROM modularity('input', 'result', per := 'g_id')"),
        "2x",
    ),
]
