"""Keys of any SQL type as integer tokens, which the engine can hold, and back."""

from collections.abc import Sequence

from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX, listed

_TOKEN = PREFIX + "token"


class Tokens:
    """Tokens are equal where keys are, and sort as they do.

    A lone integer is its own token. Other keys are numbered from 1 in a dictionary of all that `uses` hold: pairs of
    a relation and the columns in it that make a key. The first use sets the types. With `ranked`, integers go through
    the dictionary as well, so that NULL has a token too and there are no gaps.
    """

    def __init__(self, pipeline: Pipeline, *uses: tuple[str, Sequence[Column]], ranked: bool = False) -> None:
        self._pipeline = pipeline
        self._key = list(uses[0][1])
        self._types = [_common_type(columns) for columns in zip(*(key for _, key in uses), strict=True)]
        self._dictionary = None
        plain = not ranked and all(len(key) == 1 and key[0].is_integer for _, key in uses)
        if self._key and not plain:
            fields = listed(f"k{index}" for index in range(len(self._key)))
            keys = " UNION ALL ".join(f"SELECT {listed(self._cast(key))} FROM {relation} r" for relation, key in uses)
            # The filter drops nothing, but tells the planner that this is the small side of a join, to be held.
            self._dictionary = pipeline.step(
                "dictionary",
                f"SELECT *, CAST(row_number() OVER (ORDER BY {fields}) AS INTEGER) AS {_TOKEN} "
                f"FROM (SELECT DISTINCT * FROM ({keys}) AS keys({fields})) QUALIFY {_TOKEN} % 1 = 0",
                materialized=True,
            )

    def _cast(self, key: Sequence[Column]) -> list[str]:
        advice = "Keys must be of one type to be matched, so cast it"
        return [
            self._pipeline.exactly(f"r.{column.sql}", column, type, f"{column.sql} is {type} elsewhere", advice)
            for column, type in zip(key, self._types, strict=True)
        ]

    def encode(self, relation: str, key: Sequence[Column], token: str) -> str:
        """`relation` with the further column `token`. A key of no columns has the token 0."""
        if self._dictionary is None:
            value = f"CAST({key[0].sql} AS BIGINT)" if key else "0"
            return self._pipeline.step("encoded", f"SELECT *, {value} AS {token} FROM {relation}")
        same = " AND ".join(f"{value} IS NOT DISTINCT FROM d.k{index}" for index, value in enumerate(self._cast(key)))
        return self._pipeline.step(
            "encoded", f"SELECT r.*, d.{_TOKEN} AS {token} FROM {relation} r LEFT JOIN {self._dictionary} d ON {same}"
        )

    def decode(self, relation: str, token: str, aliases: Sequence[str]) -> str:
        """`relation` with the key that its column `token` stands for, as further columns named `aliases`."""
        if not self._key:
            return relation
        if self._dictionary is None:
            key = f"CAST({token} AS {self._key[0].type}) AS {aliases[0]}"
            return self._pipeline.step("decoded", f"SELECT *, {key} FROM {relation}")
        values = [
            f"d.k{index}" if column.type == type else f"TRY_CAST(d.k{index} AS {column.type})"
            for index, (column, type) in enumerate(zip(self._key, self._types, strict=True))
        ]
        key = listed(f"{value} AS {alias}" for value, alias in zip(values, aliases, strict=True))
        return self._pipeline.step(
            "decoded", f"SELECT r.*, {key} FROM {relation} r LEFT JOIN {self._dictionary} d ON r.{token} = d.{_TOKEN}"
        )


def _common_type(columns: Sequence[Column]) -> str:
    """The first one's, unless all are integers or all are text, of which one table may have more than another."""
    if len({column.type for column in columns}) > 1:
        if all(column.is_integer for column in columns):
            return "BIGINT"
        if all(column.is_text for column in columns):
            return "VARCHAR"
    return columns[0].type
