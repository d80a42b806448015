"""Communities: the graph drawn by community, and the ties between them."""

from collections import Counter
from typing import Any

import numpy as np

from clusterql.service.report import graph_layout, matrix, overview, words
from clusterql.service.report.story import Figure, Panel, Story, chart
from clusterql.service.report.subject import Subject
from clusterql.service.report.vectors import name_tags
from clusterql.service.report.workspace import Rows, call
from clusterql.sql.text import listed
from clusterql.udfs.inputs.graph import Edges

_MOST_NODES = 600
_MOST_EDGES = 4_000
_MOST_COMMUNITIES = 20


def tell(subject: Subject) -> Story:
    subject = subject.calling("node", "community")
    if subject.source is None:
        return overview.tell(subject, [subject.missing("graph", "The graph", "the edges")])
    numbers: list[tuple[str, str]] = []
    hubs: dict[Any, str] = {}

    def draw() -> list[Figure]:
        edges = _edges(subject)
        labels = subject.space.view(f"SELECT node, cluster FROM {subject.rows.name}")
        (quality,) = subject.space.row(f"SELECT modularity FROM {call('modularity', edges, labels)}")
        # count(*) would check a file's other columns too.
        numbers.append(words.tally(subject.space.row(f"SELECT count(source) FROM {edges.name}")[0], "edge"))
        numbers.extend([] if quality is None else [(f"{quality:.2f}", "modularity: over 0.3 is a clear pattern")])
        nodes = _ranked_nodes(subject, edges)
        best = f"SELECT cluster, list(CAST(node AS VARCHAR) ORDER BY rank) FROM {nodes.name} WHERE rank <= 3"
        for label, named in subject.space.fetch(f"{best} AND place < {overview.MOST_LISTED} GROUP BY 1"):
            hubs[label] = ", ".join(words.text(name, 40) for name in named)
        return [*_drawing(subject, nodes, edges), *_ties(subject, nodes, edges)]

    return overview.tell(subject, subject.attempt("graph", draw), ("Best connected", hubs), numbers=numbers)


def _edges(subject: Subject) -> Rows:
    assert subject.source
    weight = subject.source.schema.find(*subject.recipe.names("weight"))
    scope = subject.source.scope(columns=subject.recipe.names("columns"), weight=weight and weight.name)
    read, type = Edges().plan(scope), subject.schema.require("node", "the result").type
    ends = listed(f"CAST({read.keys[end][0].sql} AS {type}) AS {end}" for end in ("source", "target"))
    amount = f"CAST({read.columns.get('weight', 1)} AS DOUBLE) AS weight"
    return subject.space.view(scope.pipeline.query(f"SELECT {ends}, {amount} FROM {read.relation}"))


def _ranked_nodes(subject: Subject, edges: Rows) -> Rows:
    """Each node with the weight of its edges, its `rank` by that within its community, and the community's `place`."""
    ends = f"SELECT source AS node, weight FROM {edges.name} UNION ALL SELECT target, weight FROM {edges.name}"
    degrees = f"(SELECT node, sum(weight) AS degree FROM ({ends}) GROUP BY node)"
    return subject.space.table(
        "SELECT node, cluster, place, coalesce(degree, 0) AS strength, "
        "row_number() OVER (PARTITION BY cluster ORDER BY round(degree, 6) DESC, node) AS rank, "
        "count(*) OVER (PARTITION BY cluster) AS members "
        f"FROM (SELECT node, cluster FROM {subject.rows.name}) LEFT JOIN {degrees} USING (node) "
        f"LEFT JOIN {subject.ranked(len(subject.labels))} USING (cluster)"
    )


def _drawing(subject: Subject, nodes: Rows, edges: Rows) -> list[Figure]:
    space, most = subject.space, max(150, subject.budget(_MOST_NODES))
    wanted = "true" if subject.total <= most else f"coalesce(place, 0) < {_MOST_COMMUNITIES}"
    # By the root of its size, a small community keeps enough nodes to be seen.
    order = "(rank - 1) / sqrt(members), place, node"
    chosen = space.table(
        f"SELECT *, row_number() OVER (ORDER BY {order}) - 1 AS number "
        f"FROM (FROM {nodes.name} WHERE {wanted} ORDER BY {order} LIMIT {most})"
    )
    found = space.fetch(f"SELECT cluster, CAST(node AS VARCHAR), strength FROM {chosen.name} ORDER BY number")
    pairs = space.fetch(
        f"SELECT least(a.number, b.number) AS one, greatest(a.number, b.number) AS other FROM {edges.name} e "
        f"JOIN {chosen.name} a ON a.node = e.source JOIN {chosen.name} b ON b.node = e.target "
        "WHERE a.number <> b.number GROUP BY one, other ORDER BY round(sum(e.weight), 6) DESC, hash(one, other)"
    )
    numbers = {label: number for number, label in enumerate(Counter(row[0] for row in found))}
    communities = np.array([numbers[row[0]] for row in found])
    links = pairs[: subject.budget(_MOST_EDGES)]
    places = graph_layout.place(communities, np.array(links, np.int64).reshape(-1, 2)).tolist()
    peak, name, colour = max(row[2] for row in found) or 1, subject.clusters.name, subject.clusters.colour
    full = min(320, 80_000 / len(found))
    dots = [
        {
            "x": x,
            "y": y,
            "area": full * (0.2 + 0.8 * (strength / peak) ** 0.7),
            "colour": colour(label),
            "tip": f"{words.text(node)}\n{name(label)}\nWeight of its edges: {words.number(strength)}",
        }
        for (x, y), (label, node, strength) in zip(places, found, strict=True)
    ]
    lines = [
        {"ends": places[a] + places[b], "colour": colour(found[a][0] if found[a][0] == found[b][0] else -1)}
        for a, b in links
    ]
    tags = name_tags(subject, [(row[0], *place) for row, place in zip(found, places, strict=True)], above=True)
    fewer = f"Shows a sample: the {len(found):,} best connected of {subject.total:,} nodes, in the largest communities."
    return [
        Figure(
            "graph",
            "The graph, by community",
            "Each dot is a node, larger if it has more ties. Grey lines cross from one community to another.",
            [
                Panel(
                    chart(
                        "graph",
                        {"nodes": dots, "edges": lines, "names": tags},
                        faint=min(0.5, 14 / (len(lines) + 1) ** 0.5),
                    )
                )
            ],
            legend=subject.legend(),
            limits=[
                fewer if len(found) < subject.total else "",
                f"Draws the {len(links):,} heaviest of their {len(pairs):,} ties." if len(links) < len(pairs) else "",
            ],
        )
    ]


def _ties(subject: Subject, nodes: Rows, edges: Rows) -> list[Figure]:
    labels = subject.largest(matrix.MOST_CLUSTERS)
    if len(labels) < 2:
        return []
    ends = f"(SELECT node, if(place < {len(labels)}, place, NULL) AS place FROM {nodes.name})"
    weights: Counter[tuple[Any, Any]] = Counter()
    for *places, weight in subject.space.fetch(
        f"SELECT a.place, b.place, sum(e.weight) FROM {edges.name} e "
        f"JOIN {ends} a ON a.node = e.source JOIN {ends} b ON b.node = e.target GROUP BY ALL"
    ):
        a, b = (None if place is None else subject.labels[place] for place in places)
        weights[a, b] += weight
        weights[b, a] += weight
    return [
        Figure(
            "ties",
            "Where each community's ties lead",
            "Each row shares out one community's ties. The diagonal stays within it, and a deep blue cell is a "
            "close neighbour.",
            [matrix.shares(subject, labels, dict(weights), "to")],
            limits=[subject.left_out(labels)],
        )
    ]
