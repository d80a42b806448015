"""`coherence` and `perplexity`: how good a model's topics are on some documents."""

from dataclasses import replace

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.text import listed
from clusterql.udfs import frames
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.job import Job
from clusterql.udfs.method import METHODS
from clusterql.udfs.models import terms
from clusterql.udfs.models.layout import Stored
from clusterql.udfs.steps import Options, Step, step

COHERENCE = {"cluster": "INTEGER", "u_mass": "DOUBLE", "npmi": "DOUBLE"}
PERPLEXITY = {"perplexity": "DOUBLE", "documents": "BIGINT"}


def plan(call: Call, run: Step, columns: dict[str, str]) -> str:
    model = Stored.of(call.pipeline, call.sources["model"]).require_documents()
    model.bind(call, "docs")
    job = Job.of(call, model.method, "docs", model)
    job.scope.refuse_clash(list(columns))
    rows = job.encoding.decode(job.run(run, {GROUP: "BIGINT"} | columns), {})
    order = listed([GROUP, *list(columns)[:1]])
    return f"SELECT {listed([*(column.sql for column in job.scope.per), *columns])} FROM {rows} ORDER BY {order}"


@step
def coherence(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.topics.choice import coherence_of

    parts = []
    for group, items, known in terms.applied(options, given):
        if known:
            # A document with no known term still counts among the documents.
            whole = replace(items.data, offsets=np.pad(items.data.offsets, (0, len(items.unplaced)), "edge"))
            u_mass, npmi = coherence_of(known.model, whole, options["n"])
            parts.append({GROUP: np.full(len(npmi), group), "cluster": known.ids, "u_mass": u_mass, "npmi": npmi})
    return frames.concatenate(parts)


@step
def perplexity(options: Options, given: dict[str, Frame]) -> Frame:
    method = METHODS[options["method"]]
    log_likelihood = method.model_function("log_likelihood", {})
    if log_likelihood is None:
        raise InputError(f"a model of {method.name} gives words no probability. Use coherence or cluster_score")
    found = []
    for group, items, known in terms.applied(options, given):
        if known:
            total, words = log_likelihood(known.model, items.data) if len(items.names) else (0, 0)
            found.append((group, np.exp(-total / words) if words else np.nan, len(items.names)))
    return dict(zip([GROUP, *PERPLEXITY], np.array(found, np.float64).reshape(-1, 3).T, strict=True))
