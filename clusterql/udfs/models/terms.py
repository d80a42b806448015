"""A model of documents to the rows that store it, and back. Each row lists its cluster's terms, heaviest first."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clusterql.engine.arrays import Floats
from clusterql.engine.topics.named import NamedTopics
from clusterql.errors import InputError
from clusterql.sql.history import MODEL_STATE
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX, literal, struct
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.inputs import documents
from clusterql.udfs.inputs.kind import Items
from clusterql.udfs.method import Method
from clusterql.udfs.models.state import DAMAGED, Fitted, by_group
from clusterql.udfs.steps import Options

# The fields of model_state. `idf` runs beside `terms`, and is NULL where counts are not weighted.
_STATE = {"settings": "VARCHAR", "idf": "DOUBLE[]", "floor": "DOUBLE", "prior": "DOUBLE", "trace": "DOUBLE[]"}
SHOWN = {"terms": "VARCHAR[]", "weights": "DOUBLE[]"}
OUTPUTS = SHOWN | {PREFIX + name: type for name, type in _STATE.items()}
STATE_VALUE = struct({name: PREFIX + name for name in _STATE})
STORED = {"terms": "terms", "weights": "weights"} | {name: f"{MODEL_STATE}.{name}" for name in list(_STATE)[:-1]}


def rows(method: Method, options: Options, topics: NamedTopics, trace: Floats) -> Frame:
    """The `OUTPUTS`."""
    from clusterql.engine.topics.keywords import top_terms

    model = topics.model
    ranked = top_terms(model, len(topics.vocabulary))
    offsets = ranked.offsets
    settings = method.settings(options) | {name: options[name] for name in ("language", "stop_words")}
    whole = options["form"] == "sparse" and all(options[argument.name] is None for argument in documents.PRUNING)
    # Such a model left no term out, so a term that it does not know still counts toward a document's length.
    settings["open"] = whole and options.get("idf") is False
    weighted = (model.idf != 1).any()
    state = {
        "settings": Texts(np.zeros(len(model), np.int64), [json.dumps(settings)]),
        "idf": Lists(model.idf[ranked.term], offsets) if weighted else Lists(np.empty(0), offsets * 0),
        "floor": model.floor,
        "prior": model.prior,
        "trace": Lists.of_rows(np.tile(trace, (len(model), 1))),
    }
    shown = {"terms": Lists(Texts(ranked.term, topics.vocabulary), offsets)}
    return shown | {"weights": Lists(ranked.weight, offsets)} | {PREFIX + name: v for name, v in state.items()}


def of_centroids(pipeline: Pipeline, relation: str, ids: Column) -> str:
    """Rows of a cluster, a term and its weight, as the rows of a model."""
    number = f"TRY_CAST({ids.sql} AS INTEGER)"
    odd = f"CAST({number} AS VARCHAR) IS DISTINCT FROM CAST({ids.sql} AS VARCHAR) OR {number} < 0"
    error = pipeline.error("centroids need whole numbers for their ids, 0 or more, not '\0'", ids.sql)
    cells = f"SELECT {pipeline.checked(number, (odd, error))} AS cluster, CAST(term AS VARCHAR) AS term, "
    cells += f"sum(CAST(weight AS DOUBLE)) AS weight FROM {relation} WHERE term IS NOT NULL GROUP BY ALL"
    settings = literal(json.dumps({"idf": False, "open": True, "language": "auto", "stop_words": None}))
    state = struct({"settings": settings, "idf": "CAST([] AS DOUBLE[])", "floor": "0.0", "prior": "0.0"})
    length = "coalesce(nullif(sqrt(sum(weight * weight ORDER BY term)), 0), 1)"
    order = "ORDER BY weight DESC, term"
    lists = f"list(term {order}) AS terms, list(weight {order}) AS given, {length} AS length"
    return pipeline.step(
        "centroids",
        f"SELECT cluster, terms, list_transform(given, lambda w: w / length) AS weights, {state} AS {MODEL_STATE} "
        f"FROM (SELECT cluster, {lists} FROM ({cells}) GROUP BY cluster)",
        materialized=True,
    )


def load(stored: Frame) -> dict[int, Fitted]:
    """The model of each group, as NamedTopics."""
    return {group: _load(part) for group, part in by_group(stored)}


def _load(part: Frame) -> Fitted:
    terms, idf = part["terms"], part["idf"]
    settings = np.unique(part["settings"].codes)
    sound = len(settings) == 1 and settings[0] >= 0 and (not len(idf.values) or (idf.lengths == terms.lengths).all())
    numbers = (idf.values, part["floor"], part["prior"])
    if not (sound and all(np.isfinite(values).all() and (values >= 0).all() for values in numbers)):
        raise InputError(DAMAGED)
    rows, factors = documents.weighted(terms, part["weights"], idf)
    topics = NamedTopics.of(rows, part["floor"], part["prior"], factors)
    return Fitted(part["cluster"], topics, json.loads(part["settings"].words[settings[0]]))


def applied(options: Options, given: dict[str, Frame]) -> Iterator[tuple[int, Items, Fitted | None]]:
    """Each group's documents over the vocabulary of its model. A group that the model lacks has none placed."""
    from clusterql.engine.text.pruning import onto

    states = load(given["model"])
    documents.release(given["model"])
    for group, part in frames.split(given["rows"], "group"):
        known = states.get(group)
        corpus, named = documents.counted(part, options | (known or next(iter(states.values()))).settings)
        documents.release(part)
        if known is None:
            yield group, Items(None, named[:0], unplaced=named), None
            continue
        topics = known.model
        if known.settings["open"]:
            topics = topics.over(sorted({*topics.vocabulary, *corpus.vocabulary}))
        corpus = onto(corpus, topics.vocabulary)
        yield group, documents.placed(corpus, named, keyed=False), replace(known, model=topics.model)
