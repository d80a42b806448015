"""Declares a function that scores a labelling of a graph's nodes."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.labels import dense, positions, relabel
from clusterql.errors import InputError
from clusterql.sql import diff
from clusterql.sql.history import History
from clusterql.sql.text import PREFIX, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import frames
from clusterql.udfs.arguments import PER, Argument, source
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.fitting import engine_function
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP, KEY
from clusterql.udfs.inputs.encoding import Encoding, refuse_unsteady
from clusterql.udfs.inputs.graph import DIRECTED, Edges, node_column
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.steps import Options, python_step, step

_LABELS = source(
    "labels",
    "Nodes and their clusters, of any type; or a versioned table, for its latest version. "
    "A node that is noise (-1) or has no label counts as a cluster of its own; `unlabelled` counts the latter.",
)
_LABEL = PREFIX + "label"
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
    name = pipeline.function
    outputs = {GROUP: "BIGINT", _LABEL: "BIGINT", "size": "BIGINT", name: "DOUBLE", "unlabelled": "BIGINT"}
    checks = [*encoding.checks, pipeline.refuse_repeats(rows, [*per, node], "A node may have one label")]
    scores = python_step(pipeline, score, call.arguments | {"function": name, "each": each}, inputs, outputs, checks)
    columns = [*(column.sql for column in scope.per), *(["cluster", "size"] if each else []), name, "unlabelled"]
    scores = names.decode(encoding.decode(scores, {}), _LABEL, ["cluster"])
    return f"SELECT {listed(columns)} FROM {scores} ORDER BY {GROUP}, {_LABEL}"


@step
def score(options: Options, given: dict[str, Frame]) -> Frame:
    name = options["function"]
    engine, arguments = _ENGINES[name]
    labellings = dict(frames.split(given["labels"], "group"))
    parts = []
    for group, edges in frames.split(given["rows"], "group"):
        runtime.checkpoint()
        refuse_unsteady(edges)
        items = _EDGES.load(edges, options)
        labelling = labellings.get(group, dict.fromkeys(("key", "label"), np.empty(0, np.int64)))
        order = np.argsort(labelling["key"])
        found = positions(labelling["key"][order], items.names)
        tokens = relabel(found, labelling["label"][order])
        distinct, codes = dense(tokens[tokens != -1])
        labels = np.full(len(tokens), -1, np.int32)
        labels[tokens != -1] = codes
        values = np.atleast_1d(engine_function(engine)(items.data, labels, **{a: options[a] for a in arguments}))
        part = {_LABEL: distinct, "size": np.bincount(codes)} if options["each"] else {_LABEL: [0], "size": [0]}
        counts = {GROUP: np.full(len(values), group), "unlabelled": np.full(len(values), (found < 0).sum())}
        parts.append({name: values} | {column: np.asarray(value) for column, value in part.items()} | counts)
    return frames.concatenate(parts)
