"""Numbers, names and lists as a reader would say them."""

import math
import re
from collections.abc import Sequence
from typing import Any


def plural(noun: str) -> str:
    if noun == "series":
        return noun
    return re.sub("(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def tally(amount: int, noun: str) -> tuple[str, str]:
    return f"{amount:,}", noun if amount == 1 else plural(noun)


def count(amount: int, noun: str) -> str:
    return " ".join(tally(amount, noun))


def number(value: float | None) -> str:
    """To three digits or so."""
    if value is None or not math.isfinite(value):
        return "none"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:,.0%}"


def text(value: Any, most: int = 60) -> str:
    """Users' text is cut, so that it cannot swell the page."""
    spelled = "NULL" if value is None else str(value)
    return spelled if len(spelled) <= most else spelled[: most - 1] + "…"


def joined(parts: Sequence[str], most: int = 5) -> str:
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def largest(shown: int, total: int, noun: str) -> str:
    """Says so where a chart leaves the smaller ones out."""
    return f"Shows the {shown:,} largest of {count(total, noun)}." if shown < total else ""


def sample(shown: int, total: int, noun: str) -> str:
    return f"Shows a sample: {shown:,} of {count(total, noun)}." if shown < total else ""


def reason(error: Exception) -> str:
    """The error of a function that the report called, with the report's own options in place of its arguments."""
    first = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
    first = first.replace("time := '...'", "key :=, after any id").replace(" id := ", " key := ")
    return re.sub(r"\b(columns|key|per) :=( \[.*?\]| '.*?')?", r"--\1 (\1= in Python)", first)
