"""Turns spans into terms, and numbers the terms as they come."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from struct import Struct

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.text import english, japanese
from clusterql.engine.text.phrases import PHRASE, mark_phrases
from clusterql.engine.text.rows import offsets_of
from clusterql.engine.text.spans import find_spans
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.text.words import normalize, split_words

LONGEST_WORD = 40
_REMEMBERED_SPANS = 1_000_000
_NUMBER = Struct("i")


class Lexicon:
    """Threads share it without a lock. At worst two of them read the same span, and a number goes unused."""

    def __init__(self, language: str, stop_words: Sequence[str]) -> None:
        self._plain = language == "none"
        self._stop_words = stop_words
        self._stopped = {word for entry in stop_words for word in split_words(normalize(entry))}
        if not self._plain:
            self._stopped |= {*map(english.lemma, self._stopped), *english.STOP_WORDS}
        self._tickets = count()
        # A number is held as its four bytes, so that the terms of many spans join into an array at once.
        self._numbers: dict[str, bytes] = {}
        self._spans: dict[str, bytes] = {}

    def look_up(self, spans: list[str]) -> tuple[Ints, Labels]:
        """The numbers of each span's terms, with their offsets."""
        if len(self._spans) > _REMEMBERED_SPANS:
            self._spans = {}
        known = self._spans
        phrases = []
        for span in [span for span in spans if span not in known]:
            if span.isascii() and span.isalnum():
                known[span] = self._word(span)
            elif span[0] == PHRASE:
                phrases.append(span)
            else:
                runtime.checkpoint()
                known[span] = b"".join(map(self._word, split_words(normalize(span))))
        for phrase, nouns in zip(phrases, japanese.nouns(phrases), strict=True):
            if nouns not in known:  # many phrases differ only in their endings. Unlike a span, `nouns` has a space
                known[nouns] = b"".join([self._number(n) for n in nouns.split() if n not in self._stopped_nouns])
            known[phrase] = known[nouns]
        found = list(map(known.__getitem__, spans))
        offsets = offsets_of(np.fromiter(map(len, found), np.int64, len(found))) // _NUMBER.size
        return offsets, np.frombuffer(b"".join(found), np.int32)

    def sort(self) -> tuple[list[str], Labels]:
        """The vocabulary, and the position in it of each number."""
        vocabulary = sorted(self._numbers)
        positions = np.empty(next(self._tickets), np.int32)
        numbers = np.frombuffer(b"".join(map(self._numbers.__getitem__, vocabulary)), np.int32)
        positions[numbers] = np.arange(len(vocabulary))
        return vocabulary, positions

    def _word(self, word: str) -> bytes:
        if not self._plain and word not in self._stopped:
            word = english.lemma(word)
            if len(word) == 1 or word.isdigit():
                return b""
        return b"" if word in self._stopped else self._number(word)

    def _number(self, term: str) -> bytes:
        if len(term) > LONGEST_WORD:
            return b""
        return self._numbers.get(term) or self._numbers.setdefault(term, _NUMBER.pack(next(self._tickets)))

    @cached_property
    def _stopped_nouns(self) -> set[str]:
        """Not before a text needs the analyser, so that a Japanese stop word alone does not ask for it."""
        spans = find_spans(mark_phrases(Utf8.of(self._stop_words), all_japanese=True)).distinct
        analysed = japanese.nouns([span for span in spans if span[0] == PHRASE])
        return set(japanese.STOP_WORDS).union(map(normalize, self._stop_words), *map(str.split, analysed))
