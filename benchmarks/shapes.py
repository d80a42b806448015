"""The inputs of the sweep: for each kind, a usual size, ten times that, and shapes that no kernel was tuned to."""

import numpy as np

from benchmarks.case import store
from benchmarks.cases.graphs import planted as planted_graph
from benchmarks.cases.vectors import embeddings, points
from benchmarks.corpora import planted as planted_corpus

GROUPS = 10_000
# The size of each shape, as a multiple of the usual one.
SHAPES = {"small": 0.01, "usual": 1, "10x": 10, "text ids": 1, "skewed": 1, "wide": 0.2, "large k": 1, "groups": 1}


def _as_text(name):
    return f"md5(CAST({name} AS VARCHAR)) AS {name}"


def vectors(con, shape):
    """100,000 rows of 8 columns. Skewed: heavy tails. Wide: 384 floats."""
    rows = int(100_000 * SHAPES[shape])
    embeddings(con, rows, 384, 8) if shape == "wide" else points(con, rows * (1 + (shape == "groups")), 8, 8)
    tails = ", ".join(f"exp(x{n} / 2) AS x{n}" for n in range(8))
    changed = {"text ids": f"REPLACE ({_as_text('id')})", "skewed": f"REPLACE ({tails})"}.get(shape, "")
    return f"SELECT * {changed}, id AS t, id % {GROUPS} AS g_id FROM points"


def edges(con, shape):
    """200,000 edges. Skewed: hubs. Wide: 200 edges a node."""
    count = int(200_000 * (1 if shape == "wide" else SHAPES[shape]))
    if shape == "groups":
        ends = "hash(range) % 4 + range % 2 * 4 AS source, hash(-range) % 5 + range % 2 * 3 AS target"
        return f"SELECT {ends}, range // 20 AS g_id FROM range({20 * GROUPS})"
    planted_graph(con, count // (100 if shape == "wide" else 10), count, skew=0.7 * (shape == "skewed"))
    return f"SELECT {_as_text('source')}, {_as_text('target')} FROM edges" if shape == "text ids" else "FROM edges"


def steps(con, shape):
    """20,000 steps of 3 columns. Skewed: in series of unequal length. Wide: 24 columns."""
    random = np.random.default_rng(1)
    count = 30 * GROUPS if shape == "groups" else int(20_000 * SHAPES[shape])
    states = random.integers(8, size=count // 10)[np.arange(count) // (10 if shape == "groups" else 50)]
    width = 24 if shape == "wide" else 3
    values = 3 * random.normal(size=(8, width))[states] + random.normal(size=(count, width))
    store(con, "drawn", {"t": np.arange(count)} | {f"x{n}": column for n, column in enumerate(values.T)})
    series = {"text ids": "md5(CAST(t // 200 AS VARCHAR))", "skewed": "CAST(pow(t, 0.4) AS INTEGER)"}.get(shape, "0")
    return f"SELECT {series} AS series_id, *, t // 30 AS g_id FROM drawn"


def series(con, shape):
    """1,000 series of 64 steps. Skewed: of 32 to 96 steps. Wide: 12 columns."""
    count, length = (6 * GROUPS, 12) if shape == "groups" else (int(1000 * SHAPES[shape]), 64)
    values = ", ".join(
        f"sin((t + hash(s, 1) % 5) * (1 + s % 8) / 10 + {n}) + hash(hash(s, t, {n})) % 100 / 200 AS x{n}"
        for n in range(12 if shape == "wide" else 1)
    )
    name = "md5(CAST(s AS VARCHAR))" if shape == "text ids" else "s"
    end = "32 + hash(s) % 65" if shape == "skewed" else length
    rows = f"FROM range({count}) a(s), range(96) b(t) WHERE t < {end}"
    return f"SELECT {name} AS series_id, t, {values}, s // 6 AS g_id {rows}"


def documents(con, shape):
    """5,000 texts of 90 words. Skewed: of 1 to 90 words. Wide: 2,000 words."""
    count = 6 * GROUPS if shape == "groups" else int(5_000 * SHAPES[shape])
    cells = planted_corpus(count, 8, words={"wide": 2000, "groups": 12}.get(shape, 90))
    store(con, "cells", {"id": cells.ids, "term": cells.terms, "weight": cells.weights})
    kept = "hash(id, term) % 90 <= hash(id) % 90" if shape == "skewed" else "true"
    text = "string_agg(repeat('w' || term || ' ', CAST(weight AS INTEGER)), '') AS text"
    name = _as_text("id") if shape == "text ids" else "id"
    return f"SELECT {name}, {text}, min(id) // 6 AS g_id FROM cells WHERE {kept} GROUP BY cells.id"
