"""Raw text to terms. A document's terms depend on nothing but its own text and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.text import english
from clusterql.engine.text.japanese import Analyser
from clusterql.engine.text.markup import blank_markup
from clusterql.engine.text.rows import cells_of, drain, offsets_of, row_blocks
from clusterql.engine.text.scripts import are_japanese
from clusterql.engine.text.spans import JAPANESE, find_spans
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.text.words import normalize, split_words
from clusterql.errors import InputError

LANGUAGES = ("auto", "english", "japanese", "none")
_BLOCK_BYTES = 1 << 21
_LONGEST_WORD = 40


@dataclass(frozen=True)
class Tokens:
    offsets: Ints  # int64, (documents + 1,)
    terms: Labels  # positions in `vocabulary`, in the order of the text
    vocabulary: Sequence[str]  # sorted

    def __len__(self) -> int:
        return len(self.offsets) - 1


def tokenize(texts: Utf8, *, language: str = "auto", stop_words: Sequence[str] = ()) -> Tokens:
    if language not in LANGUAGES:
        raise InputError(f"language must be one of {', '.join(map(repr, LANGUAGES))}, not {language!r}")
    lemmas = english.dictionary()
    stopped = {english.lemma(normalize(word), lemmas) for word in stop_words}
    if language != "none":
        stopped |= english.STOP_WORDS
    numbers: dict[str, int] = {}
    known: dict[str, tuple[int, ...]] = {}
    tickets = count()

    def terms_of(words: list[str]) -> tuple[int, ...]:
        if language != "none":
            words = [
                english.lemma(word, lemmas)
                for word in words
                if word not in stopped and not word.isdigit() and (len(word) > 1 or word > "\u3400")
            ]
        return tuple(numbers.setdefault(w, next(tickets)) for w in words if w not in stopped and len(w) < _LONGEST_WORD)

    def read(block: tuple[int, int]) -> tuple[Ints, Labels]:
        part = texts.part(*block)
        blank_markup(part)
        spans = find_spans(
            part, are_japanese(part) if language == "auto" else np.full(len(part), language == "japanese")
        )
        analyser, found = None, []
        for span in spans.distinct:
            if span[-1] == JAPANESE:
                analyser = analyser or Analyser()
                found.append(terms_of(analyser.nouns(normalize(span[:-1]))))
            else:
                if span not in known:
                    known[span] = terms_of(
                        [span] if span.isascii() and span.isalnum() else split_words(normalize(span))
                    )
                found.append(known[span])
        cells, offsets = cells_of(offsets_of(np.fromiter(map(len, found), np.int64)), spans.codes)
        return np.diff(offsets[spans.offsets]), np.fromiter(chain.from_iterable(found), np.int32)[cells]

    lengths, parts = map(list, zip(*runtime.parallel(read, row_blocks(texts.offsets, _BLOCK_BYTES)), strict=True))
    vocabulary = sorted(numbers)
    positions = np.empty(next(tickets), np.int32)
    positions[[numbers[term] for term in vocabulary]] = np.arange(len(vocabulary))
    for part in parts:
        part[:] = positions[part]
    return Tokens(offsets_of(np.concatenate(lengths)), drain(parts, np.int32), vocabulary)


def why_no_terms(texts: Utf8, *, language: str = "auto", stop_words: Sequence[str] = ()) -> str:
    """For texts that give no term: which filter removed their words, and how to keep them."""
    if stop_words and tokenize(texts, language=language).vocabulary:
        return "stop_words removed every word that the other filters left; take some words off that list"
    words = tokenize(texts, language="none").vocabulary
    if not words:
        return (
            "the texts hold no word: they are empty, or only punctuation, symbols, HTML tags, URLs, addresses and "
            "encoded data. To cluster on those, pass your own lists of tokens"
        )
    return (
        "every word is a stop word, a number, a single letter or, in Japanese, no noun "
        f"({', '.join(map(repr, words[:3]))}); language := 'none' keeps them"
    )
