"""SQL as the words that DuckDB's own tokenizer sees, so that a string or a comment is never taken for code."""

from dataclasses import dataclass
from itertools import pairwise

import duckdb


@dataclass(frozen=True)
class Word:
    start: int
    text: str
    is_string: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """Equals a keyword or an operator only if the word is that: quotes stay on."""
        return self.text.lower()

    @property
    def value(self) -> str:
        """Without its quotes."""
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else self.text


def words(sql: str) -> list[Word]:
    """Comments are left out."""
    data = sql.encode()  # the tokenizer counts bytes
    tokens = [*duckdb.tokenize(sql), (len(data), None)]
    found, start = [], len(data[: tokens[0][0]].decode())
    for (begin, kind), (end, _) in pairwise(tokens):
        text = data[begin:end].decode()
        if kind != duckdb.token_type.comment:
            found.append(Word(start, text.rstrip(" \t\n\r\f\v") or text, kind == duckdb.token_type.string_const))
        start += len(text)
    return found


def statements(script: str) -> list[str]:
    """Cut at the semicolons, and without comments before or after. The parts need not be SQL that DuckDB knows."""
    parts: list[list[Word]] = [[]]
    for word in words(script):
        if word.text == ";":
            parts.append([])
        else:
            parts[-1].append(word)
    return [script[part[0].start : part[-1].end] for part in parts if part]


def spliced(sql: str, changes: list[tuple[int, int, str]]) -> str:
    """With each (start, end, text), given in order, put in place of that span."""
    pieces, done = [], 0
    for start, end, text in changes:
        pieces += [sql[done:start], text]
        done = end
    return "".join([*pieces, sql[done:]])
