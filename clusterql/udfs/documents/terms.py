"""`tokenize` and `tfidf`: the terms that the methods for documents see."""

from collections.abc import Sequence

import numpy as np

from clusterql.errors import InputError
from clusterql.sql.text import PREFIX, listed
from clusterql.udfs import fitting, frames
from clusterql.udfs.arguments import Argument
from clusterql.udfs.binding import Call
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.documents import Documents
from clusterql.udfs.inputs.encoding import Encoding
from clusterql.udfs.inputs.kind import Scope
from clusterql.udfs.scalars import by_arguments, packed
from clusterql.udfs.steps import Options, python_scalar, python_step, step

_ITEM = PREFIX + "item"


def tokenize_expression(settings: Sequence[Argument]) -> str:
    tokens = python_scalar(
        "tokenize", split, {"text": 'encode(CAST("text" AS VARCHAR))'} | packed(settings), "VARCHAR[]"
    )
    return f'if("text" IS NULL, NULL, coalesce({tokens}, []))'


@step
def split(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.text.tokens import tokenize
    from clusterql.engine.text.utf8 import Utf8

    parts = []
    for settings, rows in by_arguments("tokenize", given["rows"]):
        texts = Utf8(*given["rows"]["text"][rows].buffers())
        tokens = tokenize(texts, language=settings["language"], stop_words=settings["stop_words"] or [])
        parts.append({"row": rows, "value": Lists(Texts(tokens.terms, tokens.vocabulary), tokens.offsets)})
    return frames.by_row(frames.concatenate(parts), "row") if len(parts) > 1 else parts[0]


def tfidf(call: Call) -> str:
    scope = Scope.of(call, "docs")
    reading = Documents().plan(scope)
    if not reading.key:
        raise InputError("each document needs an id. Name it with key := [...], or add one: row_number() OVER () AS id")
    scope.refuse_clash(["term", "weight"])
    encoding = Encoding.of(scope, reading)
    outputs = {GROUP: "BIGINT", _ITEM: "BIGINT", "term": "VARCHAR", "weight": "DOUBLE"}
    options = call.arguments | reading.options
    cells = python_step(call.pipeline, weigh, options, {"rows": encoding.rows}, outputs, encoding.checks)
    columns = listed([*(column.sql for column in (*scope.per, *reading.key)), "term", "weight"])
    in_order = not scope.per and len(reading.key) == 1 and reading.key[0].is_integer
    order = "" if in_order else f" ORDER BY {GROUP}, {_ITEM}, term"
    return f"SELECT {columns} FROM {encoding.decode(cells, {_ITEM: reading.key})}{order}"


@step
def weigh(options: Options, given: dict[str, Frame]) -> Frame:
    from clusterql.engine.topics import weighting

    parts = []
    for group, _, items in fitting.loaded(Documents(), options, given):
        named, terms, weights = items.names, frames.nothing("VARCHAR"), frames.nothing("DOUBLE")
        if corpus := items.data:
            named, terms = np.repeat(named, corpus.lengths), Texts(corpus.terms, corpus.vocabulary)
            weights = weighting.unit(corpus, weighting.idf(corpus))
        part = {
            "term": frames.padded(terms, len(items.unplaced)),
            "weight": frames.padded(weights, len(items.unplaced)),
        }
        parts.append(part | {_ITEM: np.append(named, items.unplaced), GROUP: np.full(frames.length(part), group)})
    return frames.concatenate(parts)
