"""CluStream and DenStream."""

from functools import partial

import numpy as np

from benchmarks.case import Case, measured, store

CENTRES = 5


def stream(con, rows, columns, distance):
    """Gaussian clusters of unit variance, each two about `distance` apart, in random order."""
    random = np.random.default_rng(1)
    means = random.normal(size=(CENTRES, columns)) * distance / (2 * columns) ** 0.5
    labels = random.integers(CENTRES, size=rows)
    values = means[labels] + random.normal(size=(rows, columns))
    features = {f"x{index}": column for index, column in enumerate(values.T)}
    store(con, "stream", {"t": np.arange(rows), "label": labels} | features)


def river(con, method, settings, labelled):
    """It learns every row, but labels only the last ones, since its DenStream clusters anew for each."""
    from river import cluster

    table = con.sql("FROM stream ORDER BY t").to_arrow_table()
    rows = table.drop(["t", "label"]).to_pylist()
    model = getattr(cluster, method)(**settings)
    for row in rows:
        model.learn_one(row)
    return {"t": table["t"][-labelled:], "cluster": [model.predict_one(row) for row in rows[-labelled:]]}


def case(method, rows, columns, distance, ours, settings, target):
    last = min(2_000, rows // 10)
    return Case(
        f"{method.lower()}, {rows // 1000:,}k x {columns}",
        partial(stream, rows=rows, columns=columns, distance=distance),
        f"SELECT t, cluster FROM {method.lower()}('stream', {ours})",
        {"river": partial(river, method=method, settings=settings, labelled=last)},
        measured("AMI", f"SELECT ami(label, cluster) FROM result JOIN stream USING (t) WHERE t >= {rows - last}"),
        target,
    )


CASES = [
    case("CluStream", 20_000, 8, 8, CENTRES, {"n_macro_clusters": CENTRES, "seed": 0}, "100x"),
    case("DenStream", 500_000, 8, 30, 4, {"epsilon": 4}, "10x"),
    case("DenStream", 10_000, 128, 120, 16, {"epsilon": 16}, "10x"),
]
