"""The nouns of Japanese phrases, by the morphological analyser Sudachi (Takaoka et al. 2018)."""

import json
import re
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.text.phrases import PHRASE
from clusterql.engine.text.rows import offsets_of, row_blocks
from clusterql.engine.text.words import normalize
from clusterql.errors import InputError

# Nouns of every subject, as Sudachi spells them.
_FILLERS = """
    こと 事 もの 物 ところ 所 とき 時 ため 為 よう 様 訳 筈 積もり 方 とも 共 他 等 内 上 下 中 前 後 次 元 度 際 毎
    辺り 通り 人 自分 皆 皆さん 皆様 私 気 感じ 実 本当 以下 以上 場合 一つ 二つ
    世話 御世話 願い 御願い 件 御 有り 無し 共に 只 用
"""
STOP_WORDS = frozenset(_FILLERS.split())

_BATCH_CHARACTERS = 2000  # Sudachi takes 49,149 bytes at most
# The text is normalized already, and numbers are dropped, so of the usual plugins only this one is worth its time.
_CONFIGURATION = {
    "inputTextPlugin": [],
    "pathRewritePlugin": [
        {
            "class": "com.worksap.nlp.sudachi.JoinKatakanaOovPlugin",
            "oovPOS": ["名詞", "普通名詞", "一般", "*", "*", "*"],
            "minLength": 3,
        }
    ],
}
_NO_TEXT = re.compile("[\ud800-\udfff ]")
# One kana, or a number with its counter.
_NO_NOUN = re.compile(r" (?:[\u3040-\u30ff](?= )|0\S*)")


def nouns(phrases: list[str]) -> list[str]:
    """By phrase, with spaces between them, in Sudachi's normalized form, which joins the spellings of a word."""
    if not phrases:
        return []
    dictionary, is_wanted = _load()

    def analyse(batch: tuple[int, int]) -> list[str]:
        # A line break has one reading, so the best path on one side of it does not depend on the other side.
        text = normalize("\n".join(["", *phrases[batch[0] : batch[1]], ""]).replace(PHRASE, ""))
        morphemes = dictionary.tokenizer("C", {"pos", "normalized_form"}).tokenize(_NO_TEXT.sub("", text))
        lines = " ".join([morpheme.normalized_form() for morpheme in filter(is_wanted, morphemes)]).lower()
        return _NO_NOUN.sub("", lines).split("\n")[1:-1]

    batches = row_blocks(offsets_of(np.fromiter(map(len, phrases), np.int64)), _BATCH_CHARACTERS)
    return list(chain.from_iterable(runtime.parallel(analyse, batches)))


@cache
def _load() -> tuple[Any, Any]:
    try:
        from sudachipy import Dictionary

        dictionary = Dictionary(config=json.dumps(_CONFIGURATION))
    except ImportError:
        raise InputError(
            'Japanese text needs a morphological analyser: run pip install ".[japanese]" in your clone of clusterql. '
            "To do without, pass language := 'english', which cuts Japanese into pairs of characters"
        ) from None
    return dictionary, dictionary.pos_matcher(_is_wanted)


def _is_wanted(part_of_speech: tuple[str, ...]) -> bool:
    """Line breaks, and common and proper nouns, but not those that serve as adverbs (今日) or counters (円)."""
    major, minor, use = part_of_speech[:3]
    return major == "空白" or (minor in ("普通名詞", "固有名詞") and use not in ("副詞可能", "助数詞可能"))
