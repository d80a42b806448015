"""Finds the Japanese texts, and cuts them into short phrases.

The analyser is slow, and phrases repeat where sentences do not, so it has a quarter as much to read. The cuts are next
to particles and endings, where a noun hardly ever goes on.
"""

from typing import Any

import numpy as np

from clusterql.engine.arrays import Bools, Ints
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.text.utf8 import Bytes, Utf8

# Each phrase starts with a byte that UTF-8 never holds, and so its span starts with this.
PHRASE = "\udcff"
_MARK, _SPACE, _ZERO = 0xFF, ord(" "), ord("0")
_LONGEST_PHRASE = 1000
_ENOUGH_KANA = 20

_HIRAGANA, _KATAKANA, _KANJI, _SIGN, _FOREIGN, _DIGIT, _ENDS_PHRASE, _PARTICLE = (1 << bit for bit in range(8))
_KANA, _STEM = _HIRAGANA | _KATAKANA, _KATAKANA | _KANJI | _SIGN
_JAPANESE = _HIRAGANA | _STEM
_OBJECT_PARTICLE = ord("を")
_AFTER_NOUN = "して した しま する され させ だっ から など"
_ENDINGS = np.array([ord(pair[0]) << 16 | ord(pair[1]) for pair in _AFTER_NOUN.split()])


def _kinds() -> Bytes:
    """By code point."""
    kinds = np.zeros(0x10000, np.uint8)
    for kind, ranges in {
        _HIRAGANA: "\u3041\u3096\u3099\u309a\u309d\u309e",
        _KATAKANA: "\u30a1\u30fa\uff66\uff9d",
        _KANJI: "\u2e80\u2fd5\u3400\u4dbf\u4e00\u9fff\uf900\ufaff",
        _SIGN: "\u3005\u3007\u30fc\u30fc\uff9e\uff9f",  # repeats, lengthens or voices the character before it
        _FOREIGN: "AZaz\u00c0\u1fff\uac00\ud7a3",
        _DIGIT: "09\uff10\uff19",
    }.items():
        for first, last in zip(ranges[::2], ranges[1::2], strict=True):
            kinds[ord(first) : ord(last) + 1] = kind
    kinds[list(map(ord, "はがにとでものてたなるだらかやへばうくずす"))] |= _ENDS_PHRASE
    kinds[list(map(ord, "のはにとでもへ"))] |= _PARTICLE
    return kinds


_KINDS = _kinds()


def mark_phrases(texts: Utf8, *, all_japanese: bool) -> Utf8:
    """Sets each phrase of the Japanese texts apart by spaces, with the mark before it."""
    if texts.data.max(initial=0) < 0xE2:
        return texts
    japanese = np.ones(len(texts), np.bool_)
    if not all_japanese:
        _find_japanese(texts.data, texts.offsets, japanese)
    if not japanese.any():
        return texts
    data, offsets = np.empty(3 * len(texts.data), np.uint8), np.zeros_like(texts.offsets)
    _cut_phrases(texts.data, texts.offsets, japanese, data, offsets)
    return Utf8(data[: offsets[-1]], offsets)


@lean_step
def _decode(data: Bytes, at: int, stop: int) -> tuple[Any, int]:
    """A code point below 0x10000, and its width in bytes. A common kanji stands for each of those above."""
    lead = np.int64(data[unsigned(at)]) if at < stop else np.int64(0)
    if lead >> 4 == 0xE and at + 2 < stop:
        return (lead & 15) << 12 | (data[at + 1] & 63) << 6 | data[at + 2] & 63, 3
    if lead >> 5 == 6 and at + 1 < stop:
        return (lead & 31) << 6 | data[at + 1] & 63, 2
    if lead == 0xF0 and at + 3 < stop and data[at + 1] >= 0xA0:
        return 0x4E00, 4
    return lead if lead < 128 else 0, 1


@lean_kernel
def _find_japanese(data: Bytes, offsets: Ints, japanese: Bools) -> None:
    """Kana must stand in words, not alone as in an emoticon, and be more than a word quoted in another language."""
    for text in range(len(japanese)):
        at, stop = offsets[text], offsets[text + 1]
        foreign = kanji = kana = run = longest = 0
        while at < stop:
            point, width = _decode(data, at, stop)
            kind = _KINDS[point]
            run = run + 1 if kind & _JAPANESE else 0
            kana, kanji = kana + (kind & _KANA != 0), kanji + (kind == _KANJI)
            at, foreign, longest = at + width, foreign + (kind == _FOREIGN), max(longest, run)
        in_words = longest >= 3 or (longest == 2 and foreign == 0 and kana + kanji == 2)
        japanese[text] = in_words and kana * 20 > kanji and (kana >= _ENOUGH_KANA or (kana + kanji) * 8 >= foreign)


@lean_step
def _is_ending(first: int, second: int) -> bool:
    found = False
    for ending in range(len(_ENDINGS)):
        found |= _ENDINGS[ending] == first << 16 | second
    return found


@lean_kernel
def _cut_phrases(data: Bytes, offsets: Ints, japanese: Bools, marked: Bytes, marked_offsets: Ints) -> None:
    written = 0
    for text in range(len(japanese)):
        at, stop = offsets[text], offsets[text + 1]
        before = length = stem = tail = 0  # the phrase so far ends in `stem` kanji or katakana, then `tail` hiragana
        while at < stop:
            point, width = _decode(data, at, stop)
            kind = int(_KINDS[point]) if japanese[text] and point != _OBJECT_PARTICLE else 0
            if not (kind & _JAPANESE and before & _JAPANESE):
                cut = (kind | before) & _JAPANESE != 0
            elif kind & _STEM:  # but 女の子 and 見た目 are words
                cut = before & _ENDS_PHRASE != 0 and not kind & _SIGN and not stem == tail == 1
            else:
                cut = tail == 0 and stem > 1
                cut = cut and (kind & _PARTICLE != 0 or _is_ending(point, _decode(data, at + width, stop)[0]))
            if cut or length == _LONGEST_PHRASE:
                marked[written] = _SPACE
                written, length, stem, tail = written + 1, 0, 0, 0
            if kind & _JAPANESE:
                if length == 0:
                    marked[written], marked[written + 1] = _MARK, _ZERO  # a counter is known by the number before it
                    written += 1 + (before == _DIGIT and kind & _STEM != 0)
                length += 1
                stem, tail = (stem, tail + 1) if kind & _HIRAGANA else (1 if tail else stem + 1, 0)
            for byte in range(width):
                marked[unsigned(written + byte)] = data[unsigned(at + byte)]
            at, written, before = at + width, written + width, kind
        marked_offsets[text + 1] = written
