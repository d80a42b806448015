"""A plan as a chain of named SQL steps."""

from collections.abc import Sequence

from clusterql.sql.schema import Column, names
from clusterql.sql.text import PREFIX, listed, literal, shown

ROW = PREFIX + "row"


class Pipeline:
    """Collects the common table expressions of one call of `function`."""

    def __init__(self, function: str, serial: int, *, keeps_order: bool = True) -> None:
        self.function = function
        self._serial = serial  # calls nest, and an inner plan sees the outer one's steps
        self._keeps_order = keeps_order
        self._steps: list[str] = []

    def step(self, name: str, query: str, *, materialized: bool = False) -> str:
        """Add a step and return the name to read it by. Unless materialized, each reader runs it again."""
        relation = f"{PREFIX}{self._serial}_{len(self._steps)}_{name}"
        self._steps.append(f"{relation} AS {'' if materialized else 'NOT '}MATERIALIZED ({query})")
        return relation

    def query(self, final: str) -> str:
        return "WITH " + ",\n".join(self._steps) + "\n" + final if self._steps else final

    def numbered(self, relation: str) -> str:
        """The relation, read once and held, with each row's position from 0 in the column ROW."""
        return self.step("numbered", f"SELECT row_number() OVER () - 1 AS {ROW}, * FROM {relation}", materialized=True)

    def beside(self, numbered: str, answers: str) -> str:
        """Join a `numbered` relation to `answers`, which has a row for each of its rows, in order and with ROW."""
        if not self._keeps_order:
            return self.step("beside", f"FROM {numbered} JOIN {answers} USING ({ROW})")
        # Pairing by position keeps the input's order and needs no hash table; the filter proves each pair right.
        # Once a LIMIT has its rows, DuckDB stops the left side, and pairs the answers that remain with NULL.
        apart = self.error("rows came back out of order. Please report this fault")
        return self.step(
            "beside",
            f"SELECT a.*, b.* EXCLUDE ({ROW}) FROM {numbered} a POSITIONAL JOIN {answers} b "
            f"WHERE CASE WHEN a.{ROW} = b.{ROW} THEN true WHEN a.{ROW} IS NULL THEN false ELSE {apart} END",
        )

    def error(self, message: str, *values: str) -> str:
        """An expression that fails with `message`, in which each NUL character stands for the next SQL value."""
        pieces = [literal(piece) for piece in f"{self.function}: {message}".split("\0")]
        texts = [f"CAST({value} AS VARCHAR)" for value in values]
        parts = [part for pair in zip(pieces, [*texts, "''"], strict=True) for part in pair]
        return f"error(concat({listed(parts)}))"

    def checked(self, value: str, *checks: tuple[str, str]) -> str:
        """`value`, unless one of the (condition, error expression) pairs applies."""
        cases = " ".join(f"WHEN {condition} THEN {error}" for condition, error in checks)
        return f"CASE {cases} ELSE {value} END" if checks else value

    def exactly(self, value: str, given: Column, type: str, why: str, advice: str) -> str:
        """`value`, of the column `given`, as `type`. One that would not stay as it is fails."""
        if given.type in (type, '"NULL"'):
            return value if given.type == type else f"CAST({value} AS {type})"
        cast = f"TRY_CAST({value} AS {type})"
        error = self.error(f"the column {why} but {given.type} here, and \0 would not stay as it is. {advice}", value)
        return self.checked(cast, (f"TRY_CAST({cast} AS {given.type}) IS DISTINCT FROM {value}", error))

    def refuse(self, rows: str, message: str, *values: str) -> str:
        """A check: a scalar subquery that fails with `message` if `rows`, a FROM clause and onward, has any row."""
        details = listed([f"{value} AS v{index}" for index, value in enumerate(values)] or ["1"])
        error = self.error(message, *(f"v{index}" for index in range(len(values))))
        return f"(SELECT CAST({error} AS BOOLEAN) FROM (SELECT {details} {rows} LIMIT 1))"

    def refuse_repeats(self, relation: str, columns: Sequence[Column], advice: str) -> str:
        rows = f"FROM {relation} GROUP BY {listed(column.sql for column in columns)} HAVING count(*) > 1"
        return self.refuse(rows, f"more than one row has \0. {advice}", shown(names(columns)))

    def refuse_nulls(
        self, relation: str, columns: Sequence[Column], advice: str, context: Sequence[Column] = ()
    ) -> str:
        """`context` are further columns that help the user to find the row."""
        rows = f"FROM {relation} WHERE {' OR '.join(f'{column.sql} IS NULL' for column in columns)}"
        return self.refuse(rows, f"a row has \0. {advice}", shown(dict.fromkeys(names([*columns, *context]))))

    def after(self, checks: Sequence[str]) -> str:
        """A condition that is true once all of `checks` have passed."""
        return " AND ".join(f"{check} IS NULL" for check in checks) or "true"
