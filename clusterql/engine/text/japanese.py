"""The nouns of Japanese text, by the morphological analyser Sudachi (Takaoka et al. 2018)."""

import re
from functools import cache
from threading import Lock
from typing import Any

from clusterql.errors import InputError

# Sudachi takes 49,149 bytes at most.
_PIECE = re.compile(r".{1,4000}\Z|.{1,4000}[。、!?を]|.{1,4000}", re.DOTALL)
_FOREIGN = re.compile("[^\u3000-\u30ff\u3400-\u9fff\U00020000-\U000323af]+")
_loading = Lock()


@cache
def _dictionary() -> tuple[Any, Any]:
    try:
        from sudachipy import Dictionary

        dictionary = Dictionary()
    except ImportError:
        raise InputError(
            'Japanese text needs a morphological analyser: run pip install ".[japanese]" in your clone of clusterql. '
            "To do without, pass language := 'none', which cuts it into pairs of characters"
        ) from None
    return dictionary, dictionary.pos_matcher(_is_content)


def _is_content(part_of_speech: tuple[str, ...]) -> bool:
    major, minor, use = part_of_speech[:3]
    return major == "名詞" and minor in ("普通名詞", "固有名詞") and use not in ("副詞可能", "助数詞可能")


class Analyser:
    """For one thread."""

    def __init__(self) -> None:
        with _loading:
            dictionary, self._is_content = _dictionary()
        self._tokenize = dictionary.tokenizer("B", {"pos", "normalized_form"}).tokenize

    def nouns(self, text: str) -> list[str]:
        return [
            morpheme.surface() if morpheme.surface().isascii() else morpheme.normalized_form().lower()
            for piece in _PIECE.findall(text)
            for morpheme in filter(self._is_content, self._tokenize(piece))
        ]
