"""Documents as counted terms."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.labels import argsort, dense
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.named import NamedTopics
from clusterql.errors import InputError
from clusterql.sql.pipeline import ROW
from clusterql.sql.schema import names
from clusterql.udfs import arguments, frames
from clusterql.udfs.arguments import Argument, Domain, number, one_of, whole
from clusterql.udfs.frames import Frame, Lists, Texts
from clusterql.udfs.inputs.document_forms import Form
from clusterql.udfs.inputs.kind import Items, Kind, Reading, Scope
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding
    from clusterql.engine.text.tokens import Tokens

LANGUAGE = Argument(
    "language",
    one_of("auto", "english", "japanese", "none"),
    "'auto' tells Japanese from English in each document. 'none' splits words, with no stop words or lemmas.",
    "auto",
)
STOP_WORDS = Argument(
    "stop_words",
    Domain(
        "a list of words",
        lambda value: isinstance(value, list) and all(isinstance(word, str | None) for word in value),
        lambda value: [word for word in value if word],
    ),
    "Further words to leave out.",
)
_SCALES = "Left out, it suits the corpus; rows of terms are not pruned."
PRUNING = (
    Argument("min_documents", whole(1), f"Drop terms that are in fewer documents. {_SCALES}"),
    Argument(
        "max_share",
        number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
        f"Drop terms that are in a larger share of the documents. {_SCALES}",
    ),
    Argument("max_terms", whole(1), f"Keep at most this many terms, the commonest. {_SCALES}"),
)
_MANY = 5_000
_UNPRUNED: Options = {"min_documents": 1, "max_share": 1.0, "max_terms": 2**31 - 1}


@dataclass(frozen=True)
class Documents(Kind):
    by_row: bool = False  # whether a row of text or tokens is a document, whatever its key

    of_terms = True
    source = arguments.source("docs", "`id` and `text`; `id` and a list of tokens; or rows of `id`, `term`, `weight`.")
    arguments = (
        arguments.COLUMNS.but(help="The columns of text, the list of tokens, or the term and its weight."),
        arguments.KEY.but(help="The columns that identify a document, if not `id` or the first `*_id`."),
        LANGUAGE,
        STOP_WORDS,
        *PRUNING,
    )
    returns = "id (with no key, the input's columns)"
    has_noise = False

    def plan(self, scope: Scope) -> Reading:
        call, pipeline, schema = scope.call, scope.pipeline, scope.source.schema
        named = schema.require_all(call["key"] or (call["id"] and [call["id"]]), "key")
        form = Form.of(scope.free, schema, call["columns"], [column for column in named if column not in scope.cuts])
        values = form.values(pipeline)
        options = {"form": form.name, "read": names(form.columns), "bulky": ["rows", "model"]}
        if not form.key or (self.by_row and form.name != "sparse"):
            rows = pipeline.numbered(scope.source.relation)
            order = {"row": ROW, "order": f"CAST(hash({form.columns[0].sql}) >> 1 AS BIGINT)"}
            return Reading(rows, order | values, [], rows=(rows, schema), options=options)
        # Rows of terms with a whole number for a key are read once, and need not be held.
        once = form.name == "sparse" and not (scope.cuts or scope.tracked) and form.key[0].is_integer
        rows = scope.source.relation if once and len(form.key) == 1 else scope.source.held(pipeline)
        naming = "id := '...'" if "model" in call.arguments else "key := [...]"
        advice = f"Name what identifies a document with {naming}, or add a key: row_number() OVER () AS id"
        checks = [pipeline.refuse_nulls(rows, form.key, advice)]
        if form.name != "sparse":
            checks.append(pipeline.refuse_repeats(rows, scope.cuts + form.key, advice))
        return Reading(rows, values, form.key, {"key": form.key}, checks=checks, options=options)

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        from clusterql.engine.text.pruning import prune

        corpus, named = counted(frame, options)
        limits = {argument.name: options[argument.name] for argument in PRUNING if options[argument.name] is not None}
        try:
            if not len(corpus.terms):
                raise InputError(_why_no_words(frame, options))
            pruned = prune(corpus, **(_UNPRUNED | limits if options["form"] == "sparse" else limits))
        except InputError as error:
            return Items(None, named[:0], unplaced=named, fault=str(error))
        release(frame)
        return placed(pruned, named, keyed="key" in frame)

    def topics(self, items: Items, result: Any) -> NamedTopics:
        return NamedTopics(result.model, items.data.vocabulary)

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        from clusterql.engine.change.smoothing import Past, named
        from clusterql.engine.change.smoothing_documents import smooth_documents

        corpus = smooth_documents(items.data, items.keys, Past(past.data, past_labels, past.keys), weight)
        return items if corpus is None else replace(items, data=corpus, names=named(items.names, len(corpus)))


def release(frame: Frame) -> None:
    """Let go of documents or terms that have been counted, since the work ahead needs their memory."""
    import pyarrow as pa

    for name in ("text", "tokens", "term", "weight", "terms", "weights", "idf"):
        frame.pop(name, None)
    if frames.length(frame) > _MANY:
        pa.default_memory_pool().release_unused()


def placed(corpus: Corpus, named: Ints, *, keyed: bool) -> Items:
    """The documents that have a term."""
    filled = corpus.lengths > 0
    if not filled.all():
        corpus = replace(corpus, offsets=np.append(corpus.offsets[:-1][filled], corpus.offsets[-1]))
    return Items(corpus, named[filled], named[filled] if keyed else None, unplaced=named[~filled])


def counted(frame: Frame, options: Options) -> tuple[Corpus, Ints]:
    """The documents in a canonical order, unpruned, and the key token or row number of each."""
    from clusterql.engine.text.counting import count, count_texts
    from clusterql.engine.text.utf8 import Utf8

    named, order = (frame["key"], frame["key"]) if "key" in frame else (frame["row"], frame["order"])
    stop_words = options["stop_words"] or []
    if options["form"] == "text":
        corpus = count_texts(Utf8(*frame["text"].buffers()), language=options["language"], stop_words=stop_words)
    elif options["form"] == "tokens":
        corpus = count(as_tokens(frame["tokens"], stop_words)[0])
    else:
        starts = np.append(0, np.flatnonzero(named[1:] != named[:-1]) + 1)
        if len(dense(named[starts])[0]) < len(starts):  # some document's rows lie apart
            del named, order
            _sort_in_place(frame)
            return counted(frame, options)
        tokens, kept = as_tokens(Lists(frame["term"], np.append(starts, len(named))), stop_words)
        corpus = count(tokens, frame["weight"][kept] if "weight" in frame else None)
        named = order = named[starts]
    if (order[1:] >= order[:-1]).all():
        return corpus, named
    canonical = argsort(order)
    return corpus.take(canonical), named[canonical]


def _sort_in_place(frame: Frame) -> None:
    """By key, a column at a time, so that no second copy of the rows is held."""
    order = argsort(frame["key"])
    for name in frame:
        frame[name] = frame[name][order]


def weighted(terms: Lists, weights: Lists, idf: Lists | None = None) -> tuple[Corpus, Floats]:
    """A model's columns of those names, as a row for each cluster; and each term's idf, or 1."""
    from clusterql.engine.text.counting import count

    sound = (weights.values >= 0) & np.isfinite(weights.values)
    if not (np.array_equal(terms.offsets, weights.offsets) and sound.all()):
        raise InputError("each term of a model needs a weight, finite and 0 or more")
    tokens, kept = as_tokens(terms, [])
    factors = np.ones(len(tokens.vocabulary))
    if idf is not None and len(idf.values):
        factors[tokens.terms] = idf.values[kept]
    return count(tokens, weights.values[kept]), factors


def as_tokens(lists: Lists, left_out: list[str]) -> tuple["Tokens", Any]:
    """Lists of words over a sorted vocabulary, and an index of the words kept: those not NULL, empty or left out."""
    from clusterql.engine.text.tokens import Tokens

    texts: Texts = lists.values
    used, codes = dense(texts.codes)  # a group may use few of the words that all groups share
    words = [texts.words[code] if code >= 0 else "" for code in used.tolist()]
    unwanted = {"", *left_out}
    wanted = [place for place in sorted(range(len(words)), key=words.__getitem__) if words[place] not in unwanted]
    ranks = np.full(len(words), -1, np.int32)
    ranks[wanted] = np.arange(len(wanted))
    terms, offsets, vocabulary = ranks[codes], lists.offsets, [words[place] for place in wanted]
    if terms.min(initial=0) >= 0:
        return Tokens(offsets, terms, vocabulary), slice(None)
    kept = terms >= 0
    return Tokens(np.append(0, np.cumsum(kept))[offsets], terms[kept], vocabulary), kept


def _why_no_words(frame: Frame, options: Options) -> str:
    from clusterql.engine.text.tokens import why_no_terms
    from clusterql.engine.text.utf8 import Utf8

    stop_words = options["stop_words"] or []
    if options["form"] == "text":
        return why_no_terms(Utf8(*frame["text"].buffers()), language=options["language"], stop_words=stop_words)
    if stop_words and len(counted(frame, options | {"stop_words": None})[0].terms):
        return "stop_words removed every term. Take some words off that list"
    return "no document has a term: all are NULL or empty, or have a weight of 0"
