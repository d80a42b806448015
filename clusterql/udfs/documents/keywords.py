"""`top_terms` and `cluster_keywords`: the words that describe each cluster."""

import numpy as np

from clusterql.engine.labels import argsort, dense, positions
from clusterql.sql.text import PREFIX, listed
from clusterql.sql.tokens import Tokens
from clusterql.udfs import fitting, frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Texts
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs import labelled
from clusterql.udfs.inputs.documents import Documents
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.models.layout import Stored
from clusterql.udfs.steps import Options, python_step, step

COLUMNS = ("cluster", "rank", "term", "weight")
_LABEL = PREFIX + "label"


def top_terms(call: Call) -> str:
    model = Stored.of(call.pipeline, call.sources["model"]).require_documents()
    key = [*(column.sql for column in model.per), "cluster"]
    terms, weights = (f"{name}[:{call['n']}]" for name in ("terms", "weights"))
    ranked = f'CAST(generate_subscripts({terms}, 1) AS INTEGER) AS "rank", unnest({terms}) AS term'
    return f"SELECT {listed(key)}, {ranked}, unnest({weights}) AS weight FROM {model.relation} ORDER BY ALL"


def cluster_keywords(call: Call) -> str:
    scope = labelled.scope_of(call, call.sources["labelled_docs"], latest=True)
    scope.refuse_clash(COLUMNS)
    cluster = labelled.cluster_column(scope.source.schema)
    reading = Documents(by_row=True).plan(scope)
    encoding = Encoding.of(scope, reading)
    rows, columns = encoding.rows
    labels = Tokens(call.pipeline, (reading.relation, [cluster]), ranked=True)
    real = "cluster <> -1" if cluster.is_integer else "cluster IS NOT NULL"
    inputs = {"rows": (f"{labels.encode(rows, [cluster], _LABEL)} WHERE {real}", columns | {"label": _LABEL})}
    outputs = {GROUP: "BIGINT", _LABEL: "BIGINT", "rank": "INTEGER", "term": "VARCHAR", "weight": "DOUBLE"}
    found = python_step(call.pipeline, keywords, call.arguments | reading.options, inputs, outputs, encoding.checks)
    found = labels.decode(encoding.decode(found, {}), _LABEL, ["cluster"])
    return f'SELECT {listed([*(c.sql for c in scope.per), *COLUMNS])} FROM {found} ORDER BY {GROUP}, {_LABEL}, "rank"'


@step
def keywords(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.topics.keywords import cluster_keywords

    parts = []
    for group, rows, items in fitting.loaded(Documents(), options, given):
        if items.data:
            named = rows["key" if "key" in rows else "row"]
            order = argsort(named)
            tokens, labels = dense(rows["label"][order[positions(named[order], items.names)]])
            top = cluster_keywords(items.data, labels, options["n"])
            part = {"rank": top.rank, "term": Texts(top.term, items.data.vocabulary), "weight": top.weight}
            parts.append(part | {_LABEL: tokens[top.cluster], GROUP: np.full(len(top.rank), group)})
    return frames.concatenate(parts)
