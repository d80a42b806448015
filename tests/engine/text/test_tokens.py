# ruff: noqa: RUF001
import base64
import binascii
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from clusterql.engine import runtime
from clusterql.engine.text import lexicon, tokens
from clusterql.engine.text.tokens import tokenize, why_no_terms
from clusterql.engine.text.utf8 import Utf8
from clusterql.errors import InputError
from tests import data
from tests.engine.text.support import lists_of, terms_of

NOISE = np.random.default_rng(0).bytes(180)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The printers were printing, and CRASHED", "printer print crash"),
        ("children bought mice; meetings, meeting", "child buy mouse meet meet"),
        ("AI LAN AWS DNS BIOS CORS Windows media Kubernetes", "ai lan aws dns bios cors windows media kubernetes"),
        ("John's cat can’t, won't; O'Brien's 'dog' users' we'll", "john cat o'brien dog user"),
        ("“smart”—quotes… co\u00adop Apple™ it´s", "smart quote coop apple"),
        ("X11 3D k8s 404 3.14 ٣٤ x user_name", "x11 3d k8s user name"),
        ("C++ (c#) abc++ c+d", "c++ c# abc"),
        ("ＷｉＦｉ ﬁle cafe\u0301 CAFÉ İstanbul", "wifi file café café istanbul"),
        ("caf&eacute;&nbsp;bar &amp; don&#39;t &#x41;pple rock&roll", "café bar apple rock roll"),
        ("cat https://a.com/b?c=dog (www.fish.org) <bob.x@mail.co.uk> react@18", "cat react"),
        ('<!DOCTYPE html><p class="big red">cat<br/>dog</p><o:p>fish</o:p>', "cat dog fish"),
        ("<style>p {color: red}</style>cat<SCRIPT>run('</span>'); hide()</SCRIPT>dog", "cat dog"),
        ("the <script> tag, cat<dog and fish>bird <3", "tag cat dog fish bird"),
        (f"cat {base64.encodebytes(NOISE[:171]).decode()} {NOISE.hex()} dog", "cat dog"),
        (f"cat\n{binascii.b2a_uu(NOISE[:45], backtick=True).decode()}dog", "cat dog"),
        ("MY PRINTER AND MY SCANNER AND MY SCREEN AND MY MOUSE ARE DEAD", "printer scanner screen mouse dead"),
        ("/usr/local/X11R5/lib/libXt NullPointerException", "usr local x11r5 lib libxt nullpointerexception"),
        ("Привет, МИР! ΟΔΟΣ 안녕 세계 हिन्दी भाषा", "привет мир οδος 안녕 세계 हिन्दी भाषा"),
        ("机器学习，很好 ภาษาดี", "机器 器学 学习 很好 ภา าษ ษา าดี"),
        ("cat👍🏽dog❤️fish\0bird 1️⃣", "cat dog fish bird"),
        ("cat " + "z" * 41, "cat"),
        ("", ""),
    ],
)
def test_terms(text, terms):
    assert terms_of([text]) == [terms.split()]


def test_none_only_splits_and_normalizes():
    assert terms_of(["The 2 Printers don’t, I <b>say</b>"], language="none") == [
        ["the", "2", "printers", "don't", "i", "say"]
    ]


def test_splitting_agrees_with_a_regular_expression_on_real_text():
    texts = [re.sub(r"[^a-zA-Z ,\n]", " ", text) for text in data.columns("newsgroups")["text"][::4]]
    texts = [text for text in texts if not re.search("^M.{60}$", text, re.MULTILINE)]
    expected = [[word for word in re.findall("[a-z]+", text.lower()) if len(word) <= 40] for text in texts]
    assert terms_of(texts, language="none") == expected


def test_stop_words_match_in_any_case_and_inflection():
    text = "Printers crash in New York, crashing the café's scanner"
    assert terms_of([text], stop_words=["PRINTER", "crashed", "New York", "CAFÉ", ""]) == [["scanner"]]
    assert terms_of(["The cat"], language="none", stop_words=["THE"]) == [["cat"]]


def test_terms_depend_on_no_other_document_nor_on_threads(monkeypatch):
    texts = list(data.columns("newsgroups")["text"][::60])
    alone = [terms_of([text])[0] for text in texts]
    monkeypatch.setattr(tokens, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr(lexicon, "_REMEMBERED_SPANS", 500)
    with runtime.using(runtime.Runtime(threads=4)), ThreadPoolExecutor(3) as pool:
        found = tokenize(Utf8.of(texts))
        assert list(pool.map(terms_of, [texts] * 3)) == [alone] * 3
    assert lists_of(found) == alone
    assert found.vocabulary == sorted({term for terms in alone for term in terms})


def test_a_slice_of_read_only_buffers():
    whole = Utf8.of(["cat", "dog", "", "fish", "bird"])
    assert not whole.data.flags.writeable
    assert lists_of(tokenize(Utf8(whole.data, whole.offsets[1:-1]))) == [["dog"], [], ["fish"]]
    assert terms_of([]) == []


@pytest.mark.parametrize("language", ["english", "none"])
def test_scraps_of_markup_never_reach_into_the_next_text(language):
    scraps = [*"<>/!=@:.&#;'+cM é\n", "www", "://", "<style>", "</sty", "cat", "&amp", "a.b", "語", "😀"]
    random = np.random.default_rng(1)
    texts = ["".join(random.choice(scraps, random.integers(12))) for _ in range(1500)]
    assert terms_of(texts, language=language) == [terms_of([text], language=language)[0] for text in texts]


def test_a_long_text_without_spaces():
    (terms,) = terms_of(["机器学习" * 50_000])
    assert set(terms) == {"机器", "器学", "学习", "习机"}
    assert len(terms) > 199_000


@pytest.mark.parametrize(
    ("texts", "stop_words", "reason"),
    [
        (["", "?! https://a.com"], [], "no word"),
        (["the and", "42"], ["cat"], "stop word.*language := 'none'"),
        (["the cats"], ["cat"], "stop_words removed"),
    ],
)
def test_why_no_terms(texts, stop_words, reason):
    assert not any(terms_of(texts, stop_words=stop_words))
    assert re.search(reason, why_no_terms(Utf8.of(texts), stop_words=stop_words))


def test_refusals(monkeypatch):
    with pytest.raises(InputError, match="language must be one of"):
        terms_of(["cat"], language="french")
    monkeypatch.setattr(tokens, "MAX_TEXT_BYTES", 5)
    with pytest.raises(InputError, match="cut it into"):
        terms_of(["cat", "cat dog"])
