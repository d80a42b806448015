"""Arguments and their checks. One that several functions take has the same name and meaning in all of them."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from clusterql.errors import InputError
from clusterql.sql.text import literal


@dataclass(frozen=True)
class Domain:
    """The values that an argument takes, as they arrive from JSON."""

    description: str
    admits: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def whole(least: int, most: int = 2**31 - 1) -> Domain:
    return Domain(
        f"a whole number from {least:,} to {most:,}",
        lambda value: _is_number(value) and value == int(value) and least <= value <= most,
        int,
    )


def one_of(*choices: str) -> Domain:
    return Domain(
        " or ".join(map(literal, choices)), lambda value: isinstance(value, str) and value.lower() in choices, str.lower
    )


def number(description: str, admits: Callable[[float], bool]) -> Domain:
    return Domain(description, lambda value: _is_number(value) and admits(value), float)


POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
FRACTION = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
FLAG = Domain("true or false", lambda value: isinstance(value, bool))
NAME = Domain("a column's name", _is_text)
NAMES = Domain(
    "a column's name or a list of them",
    lambda value: _is_text(value) or (isinstance(value, list) and bool(value) and all(map(_is_text, value))),
    lambda value: [value] if isinstance(value, str) else value,
)
PATH = Domain("a path", _is_text)
SOURCE = Domain("a table's name, a path or the text of a query", _is_text)


@dataclass(frozen=True)
class Argument:
    name: str
    domain: Domain
    help: str
    default: Any = None
    required: bool = False
    since: int = 0  # the release that added it, from 0. Later ones go last, so that calls by position keep working

    @property
    def signature(self) -> str:
        if self.required:
            return self.name
        default = literal(self.default) if isinstance(self.default, str) else json.dumps(self.default)
        return f"{self.name} := {'NULL' if self.default is None else default}"

    def check(self, value: Any) -> Any:
        """The value to use. NULL means the default."""
        if value is None and not self.required:
            return self.default
        if value is None or not self.domain.admits(value):
            given = "NULL" if value is None else literal(value) if isinstance(value, str) else json.dumps(value)
            slip = ". An argument is named with :=, and = compares" if isinstance(value, bool) else ""
            raise InputError(f"{self.name} must be {self.domain.description}, not {given[:80]}{slip}")
        return self.domain.convert(value)

    def but(self, **changes: Any) -> "Argument":
        return replace(self, **changes)


def source(name: str, help: str) -> Argument:
    return Argument(name, SOURCE, help, required=True)


K = Argument("k", whole(1), "The number of clusters. Left out, it is the one that `choose_k` finds best.")
SEED = Argument("seed", whole(0, 2**32 - 1), "The same rows and seed give the same result.", 0)
RESTARTS = Argument("restarts", whole(1, 10_000), "Starts to try, of which the best is kept. Left out, it adapts.")
MOST_ROUNDS = 100_000  # with a tolerance of 0, rounding can keep a fit from ever settling
MAX_ITERATIONS = Argument(
    "max_iterations",
    replace(whole(1), convert=lambda value: min(int(value), MOST_ROUNDS)),
    f"A cap on the rounds of the fit, of which there are never over {MOST_ROUNDS:,}.",
)
TOLERANCE = Argument("tolerance", NOT_NEGATIVE, "The fit stops once a round gains less than this.")
ITERATIVE = (SEED, RESTARTS, MAX_ITERATIONS, TOLERANCE)

COLUMNS = Argument("columns", NAMES, "The columns to use as features, where the defaults do not fit.")
KEY = Argument("key", NAMES, "The columns that identify a row.")
SCALE = Argument("scale", FLAG, "Whether to standardize each feature.")
TRANSFORM = Argument(
    "transform",
    one_of("log"),
    "Applied before scaling. 'log' is ln(x), or sign(x) ln(1 + abs(x)) in a column with zeros or negative values.",
)
PER = Argument("per", NAMES, "One independent result for each value of these columns.")
PREVIOUS = Argument(
    "previous",
    SOURCE,
    "An earlier result to start from and to take cluster ids from: a versioned table, or any table of key and cluster.",
)
PERIOD = Argument("period", NAME, "One clustering for each value of this column, in order, with ids carried along.")
SMOOTH = Argument(
    "smooth",
    Domain(
        "'auto' or a number from 0 up to, but not including, 1",
        lambda value: value == "auto" or (_is_number(value) and 0 <= value < 1),
    ),
    "With `period`, the weight of the past in each period's data. 'auto' estimates it from the noise.",
    0,
)
