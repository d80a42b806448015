"""Cuts texts at ASCII spaces and punctuation, and numbers the distinct spans between them.

In English a span is a word. One with other characters may hold several, and Python cuts it further, once for each
distinct span. Spans are told apart by a 64-bit FNV-1a hash.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.sorting import first_seen
from clusterql.engine.text.utf8 import Bytes, Utf8

_APOSTROPHE, _AMPERSAND, _SEMICOLON, _HASH, _PLUS, _SPACE = b"'&;#+ "
_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_LONGEST_ENTITY = 10
# What a byte becomes in a span, or 0 if it ends one.
_FOLDED = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))] + [*range(128, 256)], np.uint8)

# Ends a span of a Japanese text, unless the span is all ASCII.
JAPANESE = "\x01"
_MARK = ord(JAPANESE)


@dataclass(frozen=True)
class Spans:
    offsets: Ints  # by text, into `codes`
    codes: Labels  # positions in `distinct`
    distinct: list[str]  # with ASCII in lower case


def find_spans(texts: Utf8, japanese: Bools) -> Spans:
    most = len(texts.data) // 2 + len(texts)
    hashes, starts, offsets = np.empty(most, np.int64), np.empty(most + 1, np.int64), np.zeros(len(texts) + 1, np.int64)
    spelled = np.empty(2 * (len(texts.data) + len(texts)), np.uint8)
    _cut(texts.data, texts.offsets, japanese, spelled, starts, hashes, offsets)
    codes = first_seen(hashes[: offsets[-1]])[1]
    length = _keep_first(spelled, starts, codes)
    return Spans(offsets, codes, str(spelled[:length].data, "utf-8", "replace").split(" ")[:-1])


@lean_kernel
def _joint(data: Bytes, start: int, at: int, stop: int) -> int:
    """How many bytes from `at` belong to the span though the first is punctuation: don't, caf&eacute;, c++, c#."""
    if data[at] == _APOSTROPHE:
        return int(start < at < stop - 1 and _FOLDED[data[at + 1]] != 0)
    if data[at] == _AMPERSAND:
        end = at + 1 + (at + 1 < stop and data[at + 1] == _HASH)
        while end < min(stop, at + _LONGEST_ENTITY) and 0 < _FOLDED[data[end]] < 128:
            end += 1
        return end + 1 - at if at + 2 < end < stop and data[end] == _SEMICOLON else 0
    if at > start and _FOLDED[data[at - 1]] == ord("c") and (at == start + 1 or data[at - 2] >= 128):
        return 1 if data[at] == _HASH else 2 * (at + 1 < stop and data[at] == data[at + 1] == _PLUS)
    return 0


@lean_step
def _may_join(byte: int) -> bool:
    return _HASH <= byte <= _PLUS


@lean_kernel
def _cut(
    data: Bytes, offsets: Ints, japanese: Bools, spelled: Bytes, starts: Ints, hashes: Ints, span_offsets: Ints
) -> None:
    """Spells out each span, with a space behind it."""
    spans = written = 0
    for text in range(len(offsets) - 1):
        at, stop = offsets[text], offsets[text + 1]
        while at < stop:
            start, joined, digest, bits = at, at, _BASIS, 0
            while at < stop:
                byte = _FOLDED[data[unsigned(at)]]
                if byte == 0:
                    if at >= joined and _may_join(data[at]):
                        joined = at + _joint(data, start, at, stop)
                    if at >= joined:
                        break
                    byte = data[at]
                spelled[unsigned(written + at - start)] = byte
                at, digest, bits = at + 1, (digest ^ unsigned(byte)) * _PRIME, bits | byte
            if at > start:
                marked = bits >= 128 and japanese[text]
                starts[spans], hashes[spans] = written, np.int64(digest) + marked
                spans, written = spans + 1, written + at - start + marked + 1
                if marked:
                    spelled[written - 2] = _MARK
                spelled[written - 1] = _SPACE
            at += 1
        span_offsets[text + 1] = spans
    starts[spans] = written


@lean_kernel
def _keep_first(spelled: Bytes, starts: Ints, codes: Labels) -> int:
    """Moves the first spelling of each span to the front. Returns their length."""
    known = length = 0
    for span in range(len(codes)):
        if codes[span] == known:
            for at in range(starts[span], starts[span + 1]):
                spelled[length] = spelled[at]
                length += 1
            known += 1
    return length
