"""Fifty warm updates in a chain, each after 1% of the input has changed, beside cold runs on the same input."""

import time

import clusterql
from benchmarks.cases import change, graphs, vectors

CHAINS = {
    "leiden, dblp": (graphs.dblp, change.swap_edges, "node", "leiden('edges'", graphs.MODULARITY),
    "kmeans, 200k x 16": (
        lambda con: vectors.points(con, 200_000, 16, 64),
        change.move_points,
        "id",
        "kmeans('points', 64, scale := false",
        vectors.sse,
    ),
}


def timed(con, query):
    started = time.perf_counter()
    con.execute(f"CREATE OR REPLACE TABLE result AS {query}")
    return time.perf_counter() - started


def main():
    print("| chain | update | warm | cold | most moved in one update |\n|---|--:|---|---|--:|")
    for name, (prepare, alter, key, call, quality) in CHAINS.items():
        con = clusterql.connect()
        prepare(con)
        fit = f"SELECT {key}, cluster FROM {call}"
        clusterql.save(con, "history", f"{fit})")
        most = 0
        for update in range(1, 51):
            alter(con, update)
            seconds = timed(con, f"{fit}, previous := 'history')")
            clusterql.save(con, "history", "result")
            moved = (
                "SELECT count(*) / (SELECT count(*) FROM result) FROM cluster_diff('history') WHERE change = 'moved'"
            )
            most = max(most, con.sql(moved).fetchall()[0][0])
            if update in (2, 50):
                warm = f"{seconds:.2f} s, {quality(con)}"
                print(f"| {name} | {update} | {warm} | {timed(con, f'{fit})'):.2f} s, {quality(con)} | {most:.1%} |")


if __name__ == "__main__":
    main()
