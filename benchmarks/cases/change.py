"""Warm starts against our own cold runs, and the cost of a history."""

from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.case import Case, load, measured, store
from benchmarks.cases import graphs, series, vectors


def swap_edges(con, seed=1):
    """Half a percent of the edges trade their targets with another half."""
    ends = con.sql("SELECT source, target FROM edges ORDER BY ALL").fetchnumpy()
    first, second = np.random.default_rng(seed).choice(len(ends["source"]), (2, len(ends["source"]) // 200), False)
    ends["target"][np.append(first, second)] = ends["target"][np.append(second, first)]
    store(con, "edges", ends)


def move_points(con, seed=1):
    con.execute(f"UPDATE points SET x0 = x0 + 3, x1 = x1 - 3 WHERE hash(id, {seed}) % 100 = 0")


def warm(name, prepare, change, call, key, quality):
    columns = f"SELECT {key}, cluster FROM"

    def before_and_after(con):
        prepare(con)
        con.execute(f"CREATE TABLE history AS FROM first_version($${columns} {call})$$)")
        change(con)

    def calm(con):
        moved = con.sql(f"""SELECT avg((a.cluster <> b.cluster)::INTEGER)
                            FROM history a JOIN next_version('history', 'result') b USING ({key})""").fetchall()[0][0]
        return f"{quality(con)}, {moved:.1%} moved"

    ours = f"{columns} {call}, previous := 'history')"
    return Case(f"warm {name}", before_and_after, ours, {"our cold run": f"{columns} {call})"}, calm, "2x")


def versions(con, count, keys, clusters, text=False):
    """Two real versions, in which 1% of the keys move, and copies of the second."""
    id = "md5(range::VARCHAR)" if text else "range"
    con.execute(f"""
        CREATE TABLE earlier AS SELECT {id} AS id, (hash(range) % {clusters})::INTEGER AS cluster FROM range({keys});
        CREATE TABLE later AS SELECT id, (cluster + 1 + (hash(id, 1) % 100 = 0)::INTEGER) % {clusters} AS cluster
        FROM earlier;
        CREATE TABLE history AS FROM first_version('earlier')""")
    if count > 1:
        con.execute("INSERT INTO history FROM next_version('history', 'later')")
    for version in range(3, count + 1):
        con.execute(f"""INSERT INTO history SELECT * REPLACE ({version} AS version,
                        version_lock + {version - 2} AS version_lock)
                        FROM history WHERE version = 2""")


def groups(con):
    """Two versions of 10,000 groups of 20 rows, with their features. One row in 20 moves."""
    con.execute(f"CREATE TABLE input AS {shapes.vectors(con, 'groups')}")
    rows = "SELECT g_id, id, x0, x1, ((x0 > 0) <> ({}))::INTEGER AS cluster FROM input"
    con.execute(f"""CREATE TABLE later AS {rows.format("hash(id) % 20 = 0")};
        CREATE TABLE history AS FROM first_version($${rows.format("false")}$$, per := 'g_id', columns := ['x0', 'x1']);
        INSERT INTO history FROM next_version('history', 'later', columns := ['x0', 'x1'])""")


ROWS = measured("rows", "SELECT count(*) FROM result", 0)
NEXT = "FROM next_version('history', 'later')"

CASES = [
    warm("leiden, dblp", graphs.dblp, swap_edges, "leiden('edges'", "node", graphs.MODULARITY),
    warm("louvain, dblp", graphs.dblp, swap_edges, "louvain('edges'", "node", graphs.MODULARITY),
    *(
        warm(
            f"kmeans, 1M x 16{name}",
            partial(vectors.points, rows=10**6, dimensions=16, centres=centres),
            move_points,
            "kmeans('points', 64, scale := false",
            "id",
            vectors.sse,
        )
        for name, centres in (("", 64), (" without clusters", 0))
    ),
    warm(
        "hmm_segment, 200,000 x 3",
        series.states,
        lambda con: con.execute("INSERT INTO series SELECT * REPLACE (t + 200000 AS t) FROM series WHERE t < 2000"),
        "hmm_segment('series', 5",
        "t",
        measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (t)"),
    ),
    warm(
        "dtw_cluster, cbf",
        lambda con: load(con, "series", "cbf"),
        lambda con: con.execute("UPDATE series SET series_id = series_id + 1000, t = 127 - t WHERE series_id < 9"),
        "dtw_cluster('series', 3",
        "series_id",
        measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (series_id) WHERE t = 0"),
    ),
    *(
        Case(
            f"history: {reader}, 10M {kind} keys",
            partial(versions, count=2, keys=10**7, clusters=1000, text=kind == "text"),
            f"FROM {reader}('history')",
            {},
            ROWS,
            target,
            large=True,
        )
        for kind in ("integer", "text")
        for reader, target in (("cluster_diff", "3 s"), ("cluster_changes", ""))
    ),
    *(
        Case(
            f"history: version {count + 1} of 100,000 keys",
            partial(versions, count=count, keys=10**5, clusters=50),
            NEXT,
            {},
            ROWS,
        )
        for count in (1, 499)
    ),
    Case(
        "history: matching 100,000 clusters of 1M keys",
        partial(versions, count=1, keys=10**6, clusters=10**5),
        NEXT,
        {},
        ROWS,
    ),
    Case(
        "history: version 2 of 1M text keys",
        partial(versions, count=1, keys=10**6, clusters=50, text=True),
        NEXT,
        {},
        ROWS,
    ),
    Case(
        "history: cluster_lineage, 500 versions of 1,000 clusters",
        partial(versions, count=500, keys=2000, clusters=1000),
        "FROM cluster_lineage('history')",
        {},
        ROWS,
    ),
    *(
        Case(f"history: {reader}, 10,000 groups of 20 rows", groups, f"FROM {reader}('history')", {}, ROWS, large=True)
        for reader in ("cluster_changes", "cluster_drift")
    ),
]
