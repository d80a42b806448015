"""Blanks out what is no prose: HTML tags, URLs, mail addresses and encoded data."""

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.text.utf8 import Bytes, Utf8

_SPACE, _OPEN, _CLOSE, _SLASH, _EQUALS, _AT, _COLON, _DOT, _BANG, _M = b" <>/=@:.!M"
_STYLE, _SCRIPT, _WWW = map(int.from_bytes, (b"sty", b"scr", b"www"))
_SHORTEST_DATA = 20
_UUENCODED_LINE = 61

_LOWER, _UPPER, _DIGIT, _IN_ADDRESS, _IN_URL, _SIGNAL, _IN_NAME, _BLANK = (1 << bit for bit in range(8))
_LETTER = _LOWER | _UPPER
_ALPHANUMERIC = _LETTER | _DIGIT


def _kind(character: str) -> int:
    return (
        _LOWER * character.islower()
        | _UPPER * character.isupper()
        | _DIGIT * character.isdigit()
        | _IN_ADDRESS * (character.isalnum() or character in "._%+-")
        | _IN_URL * (" " < character <= "~" and character not in '<>"')
        | _SIGNAL * (character in "@:.")
        | _IN_NAME * (character.isalnum() or character in ":-")
        | _BLANK * (character.isspace() or character == "/")
    )


_KINDS = np.array([_kind(chr(byte)) for byte in range(128)] + [0] * 128, np.uint8)


def blank_markup(texts: Utf8) -> None:
    """Overwrites it with spaces."""
    _blank_texts(texts.data, texts.offsets)


@lean_step
def _blank(data: Bytes, start: int, stop: int) -> None:
    for at in range(start, stop):
        data[at] = _SPACE


@lean_step
def _end_of_run(data: Bytes, at: int, stop: int, kind: int) -> int:
    while at < stop and _KINDS[data[at]] & kind:
        at += 1
    return at


@lean_step
def _three_letters(data: Bytes, at: int) -> int:
    return (data[at] << 16 | data[at + 1] << 8 | data[at + 2]) | 0x202020


@lean_kernel
def _end_of_tag(data: Bytes, start: int, stop: int) -> int:
    """Or `start` if this is no tag, as in "a<b and c>d": after its name a tag ends or sets an attribute."""
    at = start + 1 + (data[start + 1] == _SLASH)
    if data[at] != _BANG:
        if not _KINDS[data[at]] & _LETTER:
            return start
        attribute = _end_of_run(data, _end_of_run(data, at, stop, _IN_NAME), stop, _BLANK)
        at = _end_of_run(data, attribute, stop, _IN_NAME)
        if at == stop or data[at] != (_EQUALS if at > attribute else _CLOSE):
            return start
    while at < stop and data[at] != _CLOSE and data[at] != _OPEN:
        at += 1
    return at + 1 if at < stop and data[at] == _CLOSE else start


@lean_kernel
def _end_of_code(data: Bytes, start: int, end: int, stop: int) -> int:
    """Of the style sheet or script that the tag from `start` to `end` opens, or else `end`."""
    name = _three_letters(data, start + 1) if end > start + 6 else 0
    if name == _STYLE or name == _SCRIPT:  # noqa: SIM109
        for at in range(end, stop - 4):
            if data[at] == _OPEN and data[at + 1] == _SLASH and _three_letters(data, at + 2) == name:
                return at
            if data[at] == _OPEN and _three_letters(data, at + 1) == name:
                break  # it opens again, so it was only mentioned
    return end


@lean_kernel
def _blank_addresses(data: Bytes, start: int, stop: int) -> None:
    """In a run of the characters that a URL may hold."""
    for at in range(start + 1, stop - 2):
        end, kind = at, _LETTER
        if data[at] == _AT:
            domain_end, kind = _end_of_run(data, at + 1, stop, _IN_ADDRESS), _IN_ADDRESS
            for dot in range(at + 2, domain_end - 1):
                if data[dot] == _DOT and _KINDS[data[dot + 1]] & _LETTER:
                    end = domain_end
        elif (data[at] == _COLON and data[at + 1] == data[at + 2] == _SLASH) or (
            data[at] == _DOT and at >= start + 3 and _three_letters(data, at - 3) == _WWW
        ):
            end = stop
        if end > at:
            first = at
            while first > start and _KINDS[data[first - 1]] & kind:
                first -= 1
            _blank(data, first, end)


@lean_kernel
def _is_data(data: Bytes, start: int, stop: int) -> bool:
    """Base64 and hexadecimal switch between capitals, small letters and digits far more often than names and paths."""
    switches, before, seen = 0, 0, 0
    for at in range(start, stop):
        kind = _KINDS[data[at]] & _ALPHANUMERIC
        switches += kind != before and kind != 0 and before != 0 and not (before == _UPPER and kind == _LOWER)
        before, seen = kind, seen | kind
    return switches * 4 > stop - start and seen & _DIGIT != 0


@lean_kernel
def _is_uuencoded(data: Bytes, start: int, stop: int) -> bool:
    """A full line is an M and 60 characters from the space to the backtick. Shouted prose has more spaces."""
    end, spaces = start, 0
    while end < min(stop, start + _UUENCODED_LINE + 1) and _SPACE <= data[end] <= ord("`"):
        end, spaces = end + 1, spaces + (data[end] == _SPACE)
    return end == start + _UUENCODED_LINE and spaces < 4 and (end == stop or data[end] < _SPACE)


@lean_kernel
def _blank_texts(data: Bytes, offsets: Ints) -> None:
    for text in range(len(offsets) - 1):
        at, stop = offsets[text], offsets[text + 1]
        while at < stop:
            start, seen = at, 0
            if data[at] == _M and (at == offsets[text] or data[at - 1] < _SPACE) and _is_uuencoded(data, at, stop):
                _blank(data, at, at + _UUENCODED_LINE)
            while at < stop and _KINDS[data[unsigned(at)]] & _IN_URL:
                seen |= _KINDS[data[unsigned(at)]]
                at += 1
            if seen & _SIGNAL:
                _blank_addresses(data, start, at)
            if at - start >= _SHORTEST_DATA and _is_data(data, start, at):
                _blank(data, start, at)
            if at + 2 < stop and data[at] == _OPEN:
                _blank(data, at, _end_of_code(data, at, _end_of_tag(data, at, stop), stop))
            at += 1
