"""Declares a function that scores a labelling of a graph's nodes."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine.labels import dense, positions
from clusterql.errors import InputError
from clusterql.sql.history import History
from clusterql.sql.schema import Schema
from clusterql.sql.text import PREFIX, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import batches, frames
from clusterql.udfs.arguments import PER, Argument, source
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP, KEY
from clusterql.udfs.inputs.encoding import Encoding, refuse_unsteady
from clusterql.udfs.inputs.graph import DIRECTED, Edges, node_column
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.method import engine_function
from clusterql.udfs.steps import Options, python_step, step

_LABELS = source(
    "labels",
    "Nodes and their clusters, of any type; or a versioned table, for its latest version, or for every period that "
    "`per` names. "
    "A node that is noise (-1) or has no label shares a cluster with no other; `unlabelled` counts the latter.",
)
_LABEL, _CLUSTER, _SIZE, _SCORE, _UNLABELLED = (PREFIX + n for n in ("label", "cluster", "size", "score", "unlabelled"))
_EDGES = Edges()
_ENGINES: dict[str, tuple[str, list[str]]] = {}


def graph_score(
    name: str, *, engine: str, description: str, example: str, arguments: Sequence[Argument] = (), each: bool = False
) -> None:
    """`engine` takes a graph and labels. It returns a number for each section or, with `each`, for each cluster."""
    _ENGINES[name] = engine, [argument.name for argument in arguments if argument is not DIRECTED]
    declare(
        TableFunction(
            name=name,
            family="Graphs",
            description=description,
            arguments=[_EDGES.source, _LABELS, *arguments, *_EDGES.arguments, PER],
            returns=f"{'cluster, size, ' if each else ''}{name}, unlabelled",
            example=example,
            plan=lambda call: _plan(call, each),
        )
    )


def _plan(call: Call, each: bool) -> str:
    pipeline, scope, labels = call.pipeline, Scope.of(call, "edges"), call.sources["labels"]
    name = pipeline.function
    results = ({"cluster": _CLUSTER, "size": _SIZE} if each else {}) | {name: _SCORE, "unlabelled": _UNLABELLED}
    if clash := Schema(tuple(scope.per)).find(*results):
        raise InputError(f"the result has a column {clash.sql} of its own, so rename that column to cut by it")
    reading = _EDGES.plan(scope)
    rows = labels.held(pipeline)
    per = labels.schema.require_all(call["per"], "per, which labels must have too,")
    if labels.schema.find("version") and labels.schema.find("cluster"):
        history = History.of("labels", rows, labels.schema, None, None)
        rows = history.whole(pipeline, history.current(pipeline, per))
    free = labels.schema.without(per)
    node = node_column(free.without([free.find("cluster")]), "labels")
    rest = free.without([node])
    cluster = rest.find("cluster", "label", "community") or (rest.columns[0] if len(rest.columns) == 1 else None)
    if cluster is None:
        raise InputError(f'labels needs a column of nodes and the column "cluster", but has: {labels.schema}')
    rows = pipeline.step("labelled", f"FROM {rows} WHERE {node.sql} IS NOT NULL AND {cluster.sql} IS NOT NULL")
    encoding = Encoding.of(scope, reading, (rows, per, [node]))
    names = Tokens(pipeline, (rows, [cluster]))
    coded = encoding.keys.encode(encoding.groups.encode(rows, per, GROUP), [node], KEY)
    labelled = {"group": GROUP, "key": KEY, "label": _LABEL}
    inputs = {"rows": encoding.rows, "labels": (names.encode(coded, [cluster], _LABEL), labelled)}
    outputs = {GROUP: "BIGINT", _SCORE: "DOUBLE", _UNLABELLED: "BIGINT"}
    outputs |= {_LABEL: "BIGINT", _SIZE: "BIGINT"} if each else {}
    checks = [*encoding.checks, pipeline.refuse_repeats(rows, [*per, node], "A node may have one label")]
    scores = python_step(pipeline, score, call.arguments | {"function": name, "each": each}, inputs, outputs, checks)
    scores, order = encoding.decode(scores, {}), [GROUP]
    if each:
        scores, order = names.decode(scores, _LABEL, [_CLUSTER]), [GROUP, _LABEL]
    columns = [*(column.sql for column in scope.per), *(f"{value} AS {alias}" for alias, value in results.items())]
    return f"SELECT {listed(columns)} FROM {scores} ORDER BY {listed(order)}"


@step
def score(options: Options, given: dict[str, Frame]) -> Frame:
    """Of all groups at once, each a section of one graph."""
    if not frames.length(given["rows"]):
        return {}
    refuse_unsteady(given["rows"])
    engine, arguments = _ENGINES[options["function"]]
    items, owners = _EDGES.load_batch(given["rows"], options)
    graph, count = items.data, len(items.names)
    groups = owners[graph.sections[:-1]]
    labelling = given["labels"] | {"section": positions(groups, given["labels"]["group"])}
    section, key, label = (labelling[name][labelling["section"] >= 0] for name in ("section", "key", "label"))
    codes = batches.paired(np.concatenate([graph.section_of, section]), np.concatenate([items.names, key]))[2]
    nodes = positions(codes[:count], codes[count:])
    unlabelled = np.diff(graph.sections) - np.bincount(section[nodes >= 0], minlength=len(groups))
    # Clusters and their sizes come from the labels, so a node without an edge counts as any isolated node does.
    homes, clusters, codes = batches.paired(section[label != -1], label[label != -1])
    members = nodes[label != -1]
    in_graph, labels = dense(codes[members >= 0])
    partition = np.full(count, -1, np.int32)
    partition[members[members >= 0]] = labels
    found = engine_function(engine)(graph, partition, **{name: options[name] for name in arguments})
    if not options["each"]:
        return {GROUP: groups, _SCORE: found, _UNLABELLED: unlabelled}
    # Without a row for its group, labels that match no node would go unnoticed.
    bare = np.flatnonzero(np.bincount(homes, minlength=len(groups)) == 0)
    homes = np.concatenate([homes, bare])
    scores = np.full(len(homes), np.nan)
    scores[in_graph] = found
    described = {_LABEL: frames.padded(clusters, len(bare)), _SIZE: np.bincount(codes, minlength=len(homes))}
    return {GROUP: groups[homes], _SCORE: scores, _UNLABELLED: unlabelled[homes]} | described
