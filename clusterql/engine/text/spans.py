"""Cuts texts at ASCII spaces and punctuation, and numbers the distinct spans between them.

In English a span is a word. One with other characters may hold several, and Python cuts it further, once for each
distinct span. Spans are told apart by a 64-bit FNV-1a hash.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.jit import lean_kernel, unsigned
from clusterql.engine.sorting import first_seen
from clusterql.engine.text.utf8 import Bytes, Utf8

_APOSTROPHE, _AMPERSAND, _SEMICOLON, _HASH, _PLUS, _SPACE = b"'&;#+ "
_LEAD = 0xC0  # this byte and those above it start a character
_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_LONGEST_ENTITY = 10
_LONGEST_SPAN = 4096  # bytes. Chinese may run for a whole book without an ASCII character
# What a byte becomes in a span, or 0 if it ends one.
_FOLDED = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))] + [*range(128, 256)], np.uint8)


@dataclass(frozen=True)
class Spans:
    offsets: Ints  # by text, into `codes`
    codes: Labels  # positions in `distinct`
    distinct: list[str]  # with ASCII in lower case


def find_spans(texts: Utf8) -> Spans:
    most = len(texts.data) // 2 + len(texts)
    hashes, starts, offsets = np.empty(most, np.int64), np.empty(most + 1, np.int64), np.zeros(len(texts) + 1, np.int64)
    spelled = np.empty(len(texts.data) + most, np.uint8)
    _cut(texts.data, texts.offsets, spelled, starts, hashes, offsets)
    codes = first_seen(hashes[: offsets[-1]])[1]
    length = _keep_first(spelled, starts, codes)
    return Spans(offsets, codes, str(spelled[:length].data, "utf-8", "surrogateescape").split(" ")[:-1])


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


@lean_kernel
def _cut(data: Bytes, offsets: Ints, spelled: Bytes, starts: Ints, hashes: Ints, span_offsets: Ints) -> None:
    """Spells out each span, with a space behind it."""
    spans = written = 0
    for text in range(len(offsets) - 1):
        at, stop = offsets[text], offsets[text + 1]
        while at < stop:
            start, joined, digest = at, at, _BASIS
            while at < stop:
                byte = _FOLDED[data[unsigned(at)]]
                if byte == 0:
                    byte = data[unsigned(at)]
                    if at >= joined and _HASH <= byte <= _PLUS:
                        joined = at + _joint(data, start, at, stop)
                    if at >= joined:
                        break
                elif byte >= _LEAD and at - start > _LONGEST_SPAN:
                    break
                spelled[unsigned(written + at - start)] = byte
                at, digest = at + 1, (digest ^ unsigned(byte)) * _PRIME
            if at == start:
                at += 1
            else:
                starts[spans], hashes[spans] = written, np.int64(digest)
                spans, written = spans + 1, written + at - start + 1
                spelled[written - 1] = _SPACE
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
