"""The columns of a source, as known while a query is being bound."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.sql.text import identifier, struct

INTEGER = "U?(TINYINT|SMALLINT|INTEGER)|BIGINT"
_NUMBER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|BIGNUM|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|BOOLEAN")
_ID_NAME = re.compile(r"([_ ][Ii]|[a-z]I)[Dd]$")
_LIST = re.compile(r"(.*)\[\d*\]", re.DOTALL)
_LISTED_NAME = re.compile(r'(?:"((?:[^"]|"")*)"|([^\s"(]+)) BOOLEAN[,)]')


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as DuckDB's typeof spells it

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def is_named_as_id(self) -> bool:
        """As `customer_id`, `Customer ID` and `customerId` are."""
        return _ID_NAME.search(self.name) is not None

    @property
    def is_integer(self) -> bool:
        """Whether every value fits a BIGINT."""
        return re.fullmatch(INTEGER, self.type) is not None

    @property
    def is_number(self) -> bool:
        return _NUMBER.fullmatch(self.type) is not None

    @property
    def is_text(self) -> bool:
        return self.type == "VARCHAR" or (self.type.startswith("ENUM(") and self.element is None)

    @property
    def is_moment(self) -> bool:
        return (self.type == "DATE" or self.type.startswith("TIMESTAMP")) and self.element is None

    @property
    def element(self) -> "Column | None":
        """What a list or array column holds."""
        match = _LIST.fullmatch(self.type)
        return Column(self.name, match[1]) if match else None

    @property
    def is_vector(self) -> bool:
        return self.element is not None and self.element.is_number

    @property
    def listed_names(self) -> list[str]:
        """Of a column made by `name_list`."""
        return [bare or quoted.replace('""', '"') for quoted, bare in _LISTED_NAME.findall(self.type)]


def name_list(columns: Iterable[Column]) -> str:
    """A value whose type holds these names, for a stored table to tell a plan what it needs before it reads a row."""
    return struct(dict.fromkeys(names(columns), "true"))


def names(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


@dataclass(frozen=True)
class Schema:
    """Names match without regard to case, as in SQL."""

    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __str__(self) -> str:
        return ", ".join(names(self.columns[:30])) + (", ..." if len(self.columns) > 30 else "")

    @property
    def with_types(self) -> str:
        return ", ".join(f"{column.name} {column.type[:30]}" for column in self.columns[:30])

    def find(self, *candidates: str) -> Column | None:
        """The column of the first of these names that is there."""
        for name in candidates:
            for column in self.columns:
                if column.name == name or (column.name.isascii() and column.name.lower() == name.lower()):
                    return column
        return None

    def find_all(self, wanted: Sequence[str]) -> list[Column]:
        """Those columns, or none if any is missing."""
        found = [column for name in wanted if (column := self.find(name))]
        return found if len(found) == len(wanted) else []

    def position(self, name: str) -> int:
        return self.columns.index(self.require(name, name))

    def require(self, name: str, argument: str) -> Column:
        column = self.find(name)
        if column is None:
            raise InputError(f'{argument} names the column "{name}", which is not there. The columns are: {self}')
        return column

    def require_all(self, wanted: Iterable[str] | None, argument: str) -> list[Column]:
        return list(dict.fromkeys(self.require(name, argument) for name in wanted or ()))

    def refuse_clash(self, own: Iterable[str]) -> None:
        """For columns that a result repeats beside its `own`."""
        if clash := [column for name in own if (column := self.find(name))]:
            raise InputError(f"the result has a column {clash[0].sql} of its own, so rename that one")

    def without(self, columns: Iterable[Column | None]) -> "Schema":
        dropped = {column.name for column in columns if column}
        return Schema(tuple(column for column in self.columns if column.name not in dropped))
