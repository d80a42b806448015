"""What an adapter provides. All else that clustering functions share is in `udfs.clustering`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.udfs.arguments import Argument
from clusterql.udfs.binding import Call, Source
from clusterql.udfs.frames import Frame
from clusterql.udfs.steps import Options

if TYPE_CHECKING:
    from clusterql.engine.features import Coding, Features
    from clusterql.engine.topics.named import NamedTopics


@dataclass(frozen=True)
class Scope:
    """A call's source, and the columns that cut it into separate fits."""

    call: Call
    source: Source
    per: list[Column]
    period: list[Column]  # one column or none

    @classmethod
    def of(cls, call: Call, argument: str) -> "Scope":
        source = call.sources[argument]
        per = source.schema.require_all(call["per"], "per")
        period = source.schema.require_all(call["period"] and [call["period"]], "period")
        if period and period[0] in per:
            raise InputError(f'the column "{period[0].name}" cannot be both per and period')
        return cls(call, source, per, period)

    @property
    def pipeline(self) -> Pipeline:
        return self.call.pipeline

    @property
    def cuts(self) -> list[Column]:
        return [*self.per, *self.period]

    @property
    def free(self) -> Schema:
        """The columns that are left to the adapter."""
        return self.source.schema.without(self.cuts)

    def refuse_clash(self, own: Sequence[str]) -> None:
        """`own` are columns that the result makes."""
        Schema(tuple(self.cuts)).refuse_clash(own)

    @property
    def tracked(self) -> bool:
        """Whether items must be recognized in another clustering."""
        return bool(self.period or self.call["previous"] or self.call["labels"])


@dataclass(frozen=True)
class Reading:
    """How to read a source. `relation` still has the scope's `per` and `period` columns."""

    relation: str
    columns: dict[str, str]  # the frame that `load` gets, as expressions
    key: list[Column]  # identifies an item in the result
    keys: dict[str, list[Column]] = field(default_factory=dict)  # more of the frame: the tokens of such keys
    # Where the result is the input's own rows: a numbered relation and its columns. Else it has a row for each key.
    rows: tuple[str, Schema] | None = None
    features: list[Options] = field(default_factory=list)  # those that give a cluster a place
    checks: list[str] = field(default_factory=list)
    options: Options = field(default_factory=dict)  # for `load`, with the call's arguments


@dataclass(frozen=True)
class Items:
    """The input of one fit. Arrays are by item, in the engine's order."""

    data: Any  # the engine's first argument
    names: Ints  # row numbers or key tokens, as the result goes
    keys: Ints | None = None
    features: "Features | None" = None  # by step where the items are whole series
    unplaced: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # names of items that get a NULL cluster
    fault: str = ""  # why none could be placed, which is an error if it holds for every group and period


class Kind:
    source: Argument
    arguments: Sequence[Argument] = ()
    optional: Sequence[Argument] = ()  # arguments that it reads for the functions that declare them
    returns: str  # the result's columns before `cluster`, for the reference
    adds: Sequence[tuple[str, str]] = ()  # columns that `describe` gives, with their SQL types
    has_noise = True  # or else the engine's -1 is an item that it could not place
    batched_rows = 0  # the largest group that `load_batch` takes
    of_terms = False  # whether its clusters and models are made of terms, which carry over where keys do not

    def plan(self, scope: Scope) -> Reading:
        raise NotImplementedError

    def load(self, frame: Frame, options: Options, coding: "Coding | None" = None) -> Items:
        """Put the rows of one group and period in a canonical order, as the engine takes them.

        `coding` is a model's, to be used in place of the rows' own.
        """
        raise NotImplementedError

    def load_batch(self, frame: Frame, options: Options) -> tuple[Items, Ints]:
        """Many small groups as one input, for an engine that is declared `batched`; and each item's group."""
        raise NotImplementedError

    def smooth(self, items: Items, past: Items, past_labels: Labels, weight: float | None) -> Items:
        """`items` pulled toward `past`, the smoothed period before. A weight of None is estimated.

        Returning `items` itself says that the past is no guide, and the fit starts cold. Items borrowed from the past
        follow the period's own, and are dropped from the result.
        """
        raise NotImplementedError

    def topics(self, items: Items, result: Any) -> "NamedTopics | None":
        """The clusters' terms, where it is those and not keys or places that carry over to another clustering."""
        return None

    def describe(self, items: Items, labels: Labels) -> Frame:
        return {}
