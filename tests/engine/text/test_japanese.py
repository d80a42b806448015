# ruff: noqa: RUF001
import re
import sys
from collections import Counter

import numpy as np
import pytest

from clusterql.engine.text import japanese
from clusterql.errors import InputError
from tests import data
from tests.engine.text.support import terms_of


@pytest.fixture
def sudachi():
    return pytest.importorskip("sudachipy")


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sudachipy", None)
    japanese._load.cache_clear()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("昨日、請求書の再発行を3件お願いしました。", "請求書 再発行"),
        ("ｻｰﾊﾞｰとサーバとサーバー", "サーバー サーバー サーバー"),
        ("女の子の見た目と問い合わせ", "女の子 見た目 問い合わせ"),
        ("ＰＣのprintersが故障した。https://example.jp/helpを参照", "pc printer 故障 参照"),
        ("犬と猫", "犬 猫"),
        ("バグ", "バグ"),
    ],
)
def test_nouns(sudachi, text, terms):
    assert terms_of([text]) == [terms.split()]


def test_auto_decides_for_each_document(sudachi):
    texts = ["請求書再発行", "請求書再発行の依頼", "broken printers"]
    assert terms_of(texts) == [
        ["請求", "求書", "書再", "再発", "発行"],
        ["請求書", "再発行", "依頼"],
        ["break", "printer"],
    ]
    assert terms_of(texts[:1], language="japanese") == [["請求書", "再発行"]]


def test_stop_words_match_any_spelling(sudachi):
    assert terms_of(["サーバーとＰＣとプリンターの故障"], stop_words=["ｻｰﾊﾞ", "PCs", "プリンタ"]) == [["故障"]]


def test_texts_beyond_the_analysers_limit(sudachi):
    sentences, unbroken = terms_of(["電源が故障した" * 20_000, "故障" * 20_000], language="japanese")
    assert sentences == ["電源", "故障"] * 20_000
    assert unbroken == ["故障"] * 20_000


def test_phrases_give_the_nouns_of_the_whole_text(sudachi):
    texts = [text[:10_000] for text in data.columns("livedoor_news")["text"][::100]]
    analyser, is_word = sudachi.Dictionary().tokenizer(), re.compile("[ぁ-ヺー々一-鿿]{2,}").fullmatch
    shared = ours = theirs = 0
    for text, terms in zip(texts, terms_of(texts), strict=True):
        nouns = [
            morpheme.normalized_form()
            for morpheme in analyser.tokenize(text)
            if re.match("名詞,(普通|固有)名詞,(?!副詞可能|助数詞可能)", ",".join(morpheme.part_of_speech()))
            and not morpheme.surface().isascii()
        ]
        expected = Counter(noun for noun in nouns if is_word(noun) and noun not in japanese.STOP_WORDS)
        found = Counter(filter(is_word, terms))
        shared, ours, theirs = shared + (found & expected).total(), ours + found.total(), theirs + expected.total()
    assert shared > 0.98 * theirs
    assert shared > 0.97 * ours


def test_terms_depend_on_no_other_document(sudachi):
    random = np.random.default_rng(0)
    scraps = [*"のをはしてー々ｶﾞ1３a &、𠮷\u3099", "東京", "カメラ", "女", "子"]
    texts = ["".join(random.choice(scraps, random.integers(14))) for _ in range(500)]
    texts += list(data.columns("livedoor_news")["text"][::150])
    assert terms_of(texts) == [terms_of([text])[0] for text in texts]


def test_without_the_extra_japanese_names_the_command(no_extra):
    with pytest.raises(InputError, match=re.escape('pip install ".[japanese]"')):
        terms_of(["cat", "電源が入りません"])
    assert terms_of(["電源が"], language="english") == [["電源", "源が"]]


@pytest.mark.parametrize(
    "text",
    [
        r"printer ¯\_(ツ)_/¯",
        "printer (ノಠ益ಠ)ノ彡┻━┻ (づ｡◕‿‿◕｡)づ",
        "My printer shows a page of strange characters after the update, and the last line reads ありがとう",
        "printer 我们的打印机坏了",
    ],
)
def test_without_the_extra_other_texts_work(no_extra, text):
    assert "printer" in terms_of([text], stop_words=["サーバー"])[0]
