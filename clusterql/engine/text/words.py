"""Normalizes a span of text in any script and cuts it into words."""

import html
import re
import unicodedata
from itertools import pairwise

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|(c\+\+|c#|\w[^ '+#{_UNSPACED}]*(?:'[^ '+#{_UNSPACED}]+)*)")
_LETTER_WITH_MARKS = re.compile(r"\w\W*")


class _Folding(dict[int, str]):
    """For `str.translate`. Python's own idea of a word character leaves out marks, and so cuts Hindi to pieces."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        category, name = unicodedata.category(character), unicodedata.name(character, "")
        if character in "'\u2019\u02bc":
            folded = "'"
        elif (category == "Cf" and character != "\u200b") or name.startswith(("VARIATION", "COMBINING ENCLOSING")):
            folded = ""  # soft hyphens, joiners and the like are invisible
        else:
            folded = character if category[0] in "LMN" or character in "+#" else " "
        self[point] = folded
        return folded


_FOLDING = _Folding()
# NFKC would spell out the trade marks and make a space of the accent, and the Turkish capital has no plain lower case.
_SPECIAL = (("\u2122", " "), ("\u2120", " "), ("\u00b4", "'"), ("\u0130", "i"))


def normalize(text: str) -> str:
    text = html.unescape(text)
    for special, plain in _SPECIAL:
        text = text.replace(special, plain)
    return unicodedata.normalize("NFKC", text).lower()


def split_words(normalized: str) -> list[str]:
    """A script without spaces gives each pair of neighbouring letters, as search engines index it."""
    words: list[str] = []
    for unspaced, word in _WORD.findall(normalized.translate(_FOLDING)):
        if unspaced:
            letters = _LETTER_WITH_MARKS.findall(unspaced)
            words += map("".join, pairwise(letters)) if len(letters) > 1 else letters
        else:
            words.append(word)
    return words
