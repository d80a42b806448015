"""Times and durations of each SQL type as numbers, and back."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from clusterql.errors import InputError
from clusterql.sql.schema import Column
from clusterql.sql.text import literal
from clusterql.udfs.arguments import NOT_NEGATIVE, Domain, number

_DAY = 86_400e6
_SPAN = number("a number above 0", lambda value: 1e-100 < value < 1e100)  # times are divided by it
# As in DuckDB's own arithmetic on intervals, a month is 30 days.
_UNITS = {"microsecond": 1, "millisecond": 1e3, "second": 1e6, "minute": 60e6, "hour": 3_600e6, "day": _DAY}
_UNITS |= {"week": 7 * _DAY, "month": 30 * _DAY, "year": 365.25 * _DAY}
_PART = rf"\s*(?:(\d+\.?\d*) *({'|'.join(_UNITS)})s?|(\d+):(\d\d):(\d\d\.?\d*))\s*"


def _microseconds(text: str) -> float | None:
    if len(text) > 100 or not re.fullmatch(f"(?>{_PART})+", text.lower()):
        return None
    return sum(
        float(count) * _UNITS[unit] if unit else ((int(hours) * 60 + int(minutes)) * 60 + float(seconds)) * 1e6
        for count, unit, hours, minutes, seconds in re.findall(_PART, text.lower())
    )


def _duration(numbers: Domain) -> Domain:
    return Domain(
        f"{numbers.description}, or an interval such as INTERVAL 2 HOURS",
        lambda value: numbers.admits(_microseconds(value) if isinstance(value, str) else value),
    )


DURATION, DURATION_OR_ZERO = _duration(_SPAN), _duration(NOT_NEGATIVE)
MOMENT = Domain(
    "a number, a date or a timestamp",
    lambda value: type(value) in (int, float) or (isinstance(value, str) and "\0" not in value),
)


@dataclass(frozen=True)
class Clock:
    """Dates and timestamps count in microseconds."""

    type: str  # BIGINT, DOUBLE, DATE, TIMESTAMP or TIMESTAMPTZ

    @classmethod
    def of(cls, time: Column) -> "Clock | None":
        """None for a type that only has an order, or more digits than a clock."""
        if time.is_moment or time.type == "VARCHAR":
            return cls("DATE" if time.type == "DATE" else "TIMESTAMPTZ" if "ZONE" in time.type else "TIMESTAMP")
        if time.type in ("FLOAT", "DOUBLE") or (time.is_number and time.type.startswith("DECIMAL")):
            return cls("DOUBLE")
        return cls("BIGINT") if time.is_integer else None

    @property
    def is_calendar(self) -> bool:
        return self.type not in ("BIGINT", "DOUBLE")

    @property
    def carrier(self) -> str:
        """The type of its numbers."""
        return "BIGINT" if self.is_calendar else self.type

    def number(self, time: str) -> str:
        """An expression that is NULL where `time` cannot be read."""
        typed = f"TRY_CAST({time} AS {self.type})"
        return f"epoch_us({typed})" if self.is_calendar else typed

    def time(self, number: str) -> str:
        if self.type == "TIMESTAMPTZ":
            return f"make_timestamptz({number})"
        return f"CAST(make_timestamp({number}) AS {self.type})" if self.is_calendar else number

    def duration(self, argument: str, value: Any) -> float:
        """Where times are dates, a number counts days."""
        if isinstance(value, str) and not self.is_calendar:
            raise InputError(f"the times are numbers, so {argument} must be a number too, not {literal(value)}")
        if isinstance(value, str):
            return float(_microseconds(value) or 0)
        if self.type.startswith("TIMESTAMP") and value:
            raise InputError(f"the times are timestamps, so {argument} must be an interval, as in INTERVAL 2 HOURS")
        return float(value) * (_DAY if self.is_calendar else 1)

    def spell(self, number: float) -> str:
        if not self.is_calendar:
            return str(number).removesuffix(".0")
        try:
            time = datetime(1970, 1, 1) + timedelta(microseconds=int(number))
        except OverflowError:
            return "a time outside the years 1 to 9999"
        return str(time.date()) if self.type == "DATE" else f"{time}{' UTC' * (self.type == 'TIMESTAMPTZ')}"

    def spell_duration(self, number: float) -> str:
        if not self.is_calendar:
            return self.spell(number)
        unit = next((unit for unit in ("day", "hour", "minute") if number % _UNITS[unit] == 0), "second")
        return f"'{number / _UNITS[unit]:g} {unit}{'s' * (number != _UNITS[unit])}'"
