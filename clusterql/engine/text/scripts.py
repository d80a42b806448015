"""Tells Japanese texts from others by their characters."""

import numpy as np

from clusterql.engine.arrays import Bools, Ints
from clusterql.engine.jit import lean_kernel
from clusterql.engine.text.utf8 import Bytes, Utf8

_ENOUGH_KANA = 20


def are_japanese(texts: Utf8) -> Bools:
    """Kana must stand in words, not alone as in an emoticon, and be more than a word quoted in another language."""
    japanese = np.zeros(len(texts), np.bool_)
    if texts.data.max(initial=0) >= 0xE3:
        _weigh_scripts(texts.data, texts.offsets, japanese)
    return japanese


@lean_kernel
def _weigh_scripts(data: Bytes, offsets: Ints, japanese: Bools) -> None:
    for text in range(len(japanese)):
        latin = kanji = kana = run = longest = 0
        for at in range(offsets[text], offsets[text + 1]):
            if data[at] & 0xC0 == 0x80:
                continue
            point = 0
            if data[at] >> 4 == 0xE and at + 2 < offsets[text + 1]:
                point = (data[at] & 15) << 12 | (data[at + 1] & 63) << 6 | data[at + 2] & 63
            is_kana = 0x3041 <= point <= 0x309A or 0x30A1 <= point <= 0x30FA or 0xFF66 <= point <= 0xFF9D
            is_kanji = 0x4E00 <= point <= 0x9FFF
            run = run + 1 if is_kana or is_kanji or point == 0x30FC else 0
            latin += ord("a") <= data[at] | 32 <= ord("z")
            kana, kanji, longest = kana + is_kana, kanji + is_kanji, max(longest, run)
        in_words = longest >= 3 or (longest == 2 and latin == 0 and kana + kanji == 2)
        japanese[text] = in_words and kana * 20 > kanji and (kana >= _ENOUGH_KANA or (kana + kanji) * 8 >= latin)
