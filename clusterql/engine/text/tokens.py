"""Raw text to terms. A document's terms depend on nothing but its own text and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.jit import lean_kernel, unsigned
from clusterql.engine.text.lexicon import LONGEST_WORD, Lexicon
from clusterql.engine.text.markup import blank_markup
from clusterql.engine.text.phrases import mark_phrases
from clusterql.engine.text.rows import drain, offsets_of, row_blocks
from clusterql.engine.text.spans import find_spans
from clusterql.engine.text.utf8 import Utf8
from clusterql.errors import InputError

LANGUAGES = ("auto", "english", "japanese", "none")
MAX_TEXT_BYTES = 200_000_000
_BLOCK_BYTES = 1 << 21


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
    if np.diff(texts.offsets).max(initial=0) > MAX_TEXT_BYTES:
        raise InputError(f"a text is longer than {MAX_TEXT_BYTES // 10**6} MB; cut it into several documents")
    lexicon = Lexicon(language, stop_words)

    def read(block: tuple[int, int]) -> tuple[Ints, Labels]:
        part = texts.part(*block)
        blank_markup(part)
        runtime.checkpoint("reading texts")
        if language in ("auto", "japanese"):
            part = mark_phrases(part, all_japanese=language == "japanese")
        spans = find_spans(part)
        runtime.checkpoint("reading texts")
        offsets, numbers = lexicon.look_up(spans.distinct)
        terms = np.empty(np.bincount(spans.codes, minlength=len(spans.distinct)) @ np.diff(offsets), np.int32)
        lengths = np.zeros(len(part), np.int64)
        _spell_out(spans.offsets, spans.codes, offsets, numbers, terms, lengths)
        return lengths, terms

    lengths, parts = map(list, zip(*runtime.parallel(read, row_blocks(texts.offsets, _BLOCK_BYTES)), strict=True))
    vocabulary, positions = lexicon.sort()
    runtime.parallel(lambda block: positions.take(parts[block], out=parts[block]), range(len(parts)))
    return Tokens(offsets_of(np.concatenate(lengths)), drain(parts, np.int32), vocabulary)


def why_no_terms(texts: Utf8, *, language: str = "auto", stop_words: Sequence[str] = ()) -> str:
    """For texts that give no term: which filter removed their words, and how to keep them."""
    if stop_words and tokenize(texts, language=language).vocabulary:
        return "stop_words removed every word that the other filters left; take some words off that list"
    words = tokenize(texts, language="none").vocabulary
    if not words:
        return (
            "the texts hold no word: they are empty, or only punctuation, symbols, HTML tags, URLs, addresses, "
            f"encoded data and runs of over {LONGEST_WORD} letters. To cluster on those, pass your own lists of tokens"
        )
    return (
        "every word is a stop word, a number, a single letter or, in Japanese, no noun "
        f"({', '.join(map(repr, words[:3]))}); language := 'none' keeps them"
    )


@lean_kernel
def _spell_out(text_offsets: Ints, spans: Labels, offsets: Ints, numbers: Labels, terms: Labels, lengths: Ints) -> None:
    """Puts each span's terms in its place."""
    written = 0
    for text in range(len(lengths)):
        start = written
        for at in range(text_offsets[text], text_offsets[text + 1]):
            span = unsigned(spans[unsigned(at)])
            for cell in range(offsets[span], offsets[span + unsigned(1)]):
                terms[unsigned(written)] = numbers[unsigned(cell)]
                written += 1
        lengths[text] = written - start
