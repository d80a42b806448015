"""A tour on the Wine data (Forina et al.), as scikit-learn ships it."""

import time

import clusterql

_TOUR = [
    (
        "Today we have wines of two cultivars, with 13 measurements each. Cluster them, and store that as version 1.",
        """CREATE TABLE wines AS FROM all_wines WHERE label < 2;
CREATE TABLE styles AS FROM first_version($$FROM kmeans('wines', 2)$$);
SELECT cluster, count(*) AS wines, round(avg(alcohol), 1) AS alcohol, round(avg(proline)) AS proline
FROM styles GROUP BY cluster ORDER BY cluster;""",
    ),
    (
        "Three wines sell out, and a third cultivar arrives. Cluster again: what survives keeps its id.",
        """DELETE FROM wines WHERE id IN (3, 30, 100);
INSERT INTO wines FROM all_wines WHERE label = 2;
INSERT INTO styles FROM next_version('styles', $$FROM kmeans('wines', 3, previous := 'styles')$$);
SELECT version, items, clusters, round(ami, 2) AS ami FROM cluster_versions('styles');""",
    ),
    (
        "What became of the clusters?",
        "SELECT change, old_cluster, new_cluster, old_size, new_size FROM cluster_changes('styles');",
    ),
    (
        "Which wines moved or left?",
        "FROM cluster_diff('styles') WHERE change <> 'added';",
    ),
    (
        "The clustering never saw the cultivars. How well did it find them (1 is perfect, 0 is chance)?",
        "SELECT round(ami(label, cluster), 2) AS ami FROM cluster_labels('styles');",
    ),
]


def run() -> None:
    import pyarrow as pa
    from sklearn.datasets import load_wine

    started = time.monotonic()
    wine = load_wine()
    columns = {name.replace("/", "_"): values for name, values in zip(wine.feature_names, wine.data.T, strict=True)}
    with clusterql.connect() as con:
        con.register("all_wines", pa.table({"id": range(len(wine.target)), **columns, "label": wine.target}))
        print("The first run compiles the algorithms, which takes some seconds. Later runs load them from a cache.\n")
        for story, sql in _TOUR:
            print(f"-- {story}\n{sql}", flush=True)
            con.sql(sql).show()
    print(f"Done in {time.monotonic() - started:.1f} s. For all functions: clusterql sql 'FROM clusterql_functions()'")
