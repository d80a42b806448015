"""Declares a function that scores a labelling of a graph's nodes."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.labels import dense, positions
from clusterql.errors import InputError
from clusterql.sql import diff
from clusterql.sql.history import History
from clusterql.sql.schema import Schema
from clusterql.sql.text import PREFIX, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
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
    "Nodes and their clusters, of any type; or a versioned table, for its latest version. "
    "A node that is noise (-1) or has no label shares a cluster with no other; `unlabelled` counts the latter.",
)
_LABEL, _CLUSTER, _SIZE, _SCORE, _UNLABELLED = (PREFIX + n for n in ("label", "cluster", "size", "score", "unlabelled"))
_EDGES = Edges()
_ENGINES: dict[str, tuple[str, list[str]]] = {}


def graph_score(
    name: str, *, engine: str, description: str, example: str, arguments: Sequence[Argument] = (), each: bool = False
) -> None:
    """`engine` takes a graph and labels. It returns a number or, with `each`, one for each cluster."""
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
    if labels.schema.find("version") and labels.schema.find("cluster"):
        rows = diff.one_version(pipeline, History.of("labels", rows, labels.schema, None, None), None, None)
    per = labels.schema.require_all(call["per"], "per, which labels must have too,")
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
    labellings = dict(frames.split(given["labels"], "group"))
    no_labels = dict.fromkeys(("key", "label"), np.empty(0, np.int64))
    parts = []
    for group, edges in frames.split(given["rows"], "group"):
        runtime.checkpoint()
        refuse_unsteady(edges)
        part = _score_group(edges, labellings.get(group, no_labels), options)
        parts.append(part | {GROUP: np.full(frames.length(part), group)})
    return frames.concatenate(parts)


def _score_group(edges: Frame, labelling: Frame, options: Options) -> Frame:
    engine, arguments = _ENGINES[options["function"]]
    items = _EDGES.load(edges, options)
    nodes, clustered = positions(items.names, labelling["key"]), labelling["label"] != -1
    unlabelled = len(items.names) - np.count_nonzero(nodes >= 0)
    # Clusters and their sizes come from the labels, so a node without an edge counts as any isolated node does.
    clusters, codes = dense(labelling["label"][clustered])
    members = nodes[clustered]
    in_graph, labels = dense(codes[members >= 0])
    partition = np.full(len(items.names), -1, np.int32)
    partition[members[members >= 0]] = labels
    found = engine_function(engine)(items.data, partition, **{name: options[name] for name in arguments})
    part: Frame = {_SCORE: np.array([found])}
    if options["each"]:
        part = {_SCORE: np.full(len(clusters), np.nan), _LABEL: clusters, _SIZE: np.bincount(codes)}
        part[_SCORE][in_graph] = found
        if not len(clusters):  # without a row, labels that match no node would go unnoticed
            part = {_SCORE: np.array([np.nan]), _LABEL: np.ma.masked_all(1, np.int64), _SIZE: np.zeros(1, np.int64)}
    return part | {_UNLABELLED: np.full(frames.length(part), unlabelled)}
