"""A SQL function is declared once. Its macro, argument checks, help text and reference entry all come from there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clusterql.sql.text import identifier, listed, literal, struct
from clusterql.udfs.arguments import Argument

if TYPE_CHECKING:
    from clusterql.udfs.binding import Call


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    family: str
    description: str
    arguments: Sequence[Argument]
    returns: str
    example: str  # runs on the tables of examples/tables.sql

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", sorted(self.arguments, key=lambda argument: argument.since))

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def signature(self) -> str:
        return f"{self.name}({listed(argument.signature for argument in self.arguments)})"

    def body(self) -> str:
        raise NotImplementedError

    def macro(self) -> str:
        parameters = listed(identifier(a.name) + a.signature.removeprefix(a.name) for a in self.arguments)
        return f"CREATE OR REPLACE TEMP MACRO {self.name}({parameters}) AS {self.body()}"

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        return {argument.name: argument.check(given[argument.name]) for argument in self.arguments}


@dataclass(frozen=True, kw_only=True)
class TableFunction(Function):
    plan: Callable[["Call"], str]  # writes the last SELECT, having added its steps to the call's pipeline

    @property
    def kind(self) -> str:
        return "table"

    def body(self) -> str:
        given = struct({argument.name: identifier(argument.name) for argument in self.arguments} or {"none": "0"})
        settings = "current_setting('preserve_insertion_order')"
        return f"TABLE FROM query(_clusterql_open({literal(self.name)}, to_json({given}), {settings}))"


@dataclass(frozen=True, kw_only=True)
class ScalarFunction(Function):
    expression: str
    aggregate: bool = False

    @property
    def kind(self) -> str:
        return "aggregate" if self.aggregate else "scalar"

    def body(self) -> str:
        return self.expression


# A scalar and a table function may share a name.
FUNCTIONS: list[Function] = []
TABLE_FUNCTIONS: dict[str, TableFunction] = {}


def declare(function: Function) -> None:
    FUNCTIONS.append(function)
    if isinstance(function, TableFunction):
        TABLE_FUNCTIONS[function.name] = function
