"""Gives the groups, periods and keys of a reading their tokens, and turns an answer's tokens back."""

from collections.abc import Sequence
from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX
from clusterql.sql.tokens import Tokens
from clusterql.udfs.frames import Frame
from clusterql.udfs.history.recall import GROUP
from clusterql.udfs.inputs.kind import Reading, Scope
from clusterql.udfs.steps import Input

PERIOD_TOKEN = PREFIX + "period"


@dataclass(frozen=True)
class Encoding:
    scope: Scope
    rows: Input  # the reading's frame, with "group" and "period" where the scope has them
    groups: Tokens
    periods: Tokens  # they run from 1 without gaps, so they are the versions' numbers
    keys: Tokens
    checks: list[str]

    @classmethod
    def of(
        cls, scope: Scope, reading: Reading, labels: tuple[str, Sequence[Column], Sequence[Column] | None] | None = None
    ) -> "Encoding":
        """`labels` is another relation, with its `per` and key columns, that is to have the same tokens."""
        pipeline, relation = scope.pipeline, reading.relation
        groups = Tokens(pipeline, (relation, scope.per), *([labels[:2]] if labels else []), ranked=True)
        periods = Tokens(pipeline, (relation, scope.period), ranked=True)
        uses = [(relation, key) for key in reading.keys.values()] or [(relation, [])]
        keys = Tokens(pipeline, *uses, *([(labels[0], labels[2])] if labels and labels[2] and reading.keys else []))
        checks, columns = list(reading.checks), dict(reading.columns)
        if scope.per:
            relation, columns["group"] = groups.encode(relation, scope.per, GROUP), GROUP
        if scope.period:
            checks.append(pipeline.refuse_nulls(relation, scope.period, "Each row needs a period"))
            checks += _refuse_unordered(scope, reading.relation)
            relation, columns["period"] = periods.encode(relation, scope.period, PERIOD_TOKEN), PERIOD_TOKEN
        for name, key in reading.keys.items():
            columns[name] = f"{PREFIX}token_{name}"
            relation = keys.encode(relation, key, columns[name])
        return cls(scope, (relation, columns), groups, periods, keys, checks)

    def decode(self, answers: str, keys: dict[str, list[Column]]) -> str:
        """`answers` with the `per` and `period` columns, and for each token column of `keys` those columns."""
        answers = self.groups.decode(answers, GROUP, [column.sql for column in self.scope.per])
        answers = self.periods.decode(answers, PERIOD_TOKEN, [column.sql for column in self.scope.period])
        for token, columns in keys.items():
            answers = self.keys.decode(answers, token, [column.sql for column in columns])
        return answers


def _refuse_unordered(scope: Scope, relation: str) -> list[str]:
    """Text such as 'March' or '9/2024' does not sort in the order of time."""
    period = scope.period[0]
    if period.type != "VARCHAR":
        return []
    shape = f"regexp_replace({period.sql}, '\\d', '0', 'g')"
    year_last = (
        f"regexp_matches({period.sql}, '\\d\\D.*\\d{{4}}') AND NOT regexp_matches({period.sql}, '^\\D*\\d{{4}}')"
    )
    rows = f"FROM (SELECT DISTINCT {period.sql} FROM {relation}) "
    rows += f"HAVING count(DISTINCT {shape}) > 1 OR bool_or({year_last})"
    message = (
        f"the period {period.sql} is text that may not sort in the order of time, from '\0' to '\0'. "
        "Make it a date, a number or an ENUM"
    )
    return [scope.pipeline.refuse(rows, message, f"min({period.sql})", f"max({period.sql})")]


def refuse_unsteady(frame: Frame) -> None:
    """A table or view is read once for its dictionary of keys and once for its rows. A missed key arrives as NaN."""
    if any(frame[name].dtype.kind == "f" for name in ("group", "period", "source", "target") if name in frame):
        raise InputError("the source gave other rows when it was read again. Store it in a table first")
