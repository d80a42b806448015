"""Limits on the arguments that repeat a fit. The engine limits each single fit."""

from math import isqrt
from typing import Any

from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

MOST_RESTARTED = 2 * 10**10  # restarts x values: about an hour of k-means
MOST_SURVEYED = 10**12  # k_max squared x values, since each k up to it is fitted
_USUAL_RESTARTS, _USUAL_K_MAX = 100, 40  # so many are allowed on any input


def refuse_repeated(data: Any, restarts: int | None, k_max: int | None) -> None:
    """`k_max` is that of `choose_k`."""
    values = max(1, _values(data))
    for name, given, most in (
        ("restarts", restarts, max(_USUAL_RESTARTS, MOST_RESTARTED // values)),
        ("k_max", k_max, max(_USUAL_K_MAX, isqrt(MOST_SURVEYED // values))),
    ):
        if given and given > most:
            raise InputError(
                f"{name} := {given} on {values:,} values would take hours. Give at most {most:,}, or take a sample"
            )


def _values(data: Any) -> int:
    return int((data.terms if isinstance(data, Corpus) else data.values if isinstance(data, SeriesSet) else data).size)
