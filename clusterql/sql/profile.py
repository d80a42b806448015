"""What sets each cluster apart: its means against those of all rows."""

from collections.abc import Sequence

from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import listed, literal

COLUMNS = ("cluster", "column_name", "mean", "overall_mean", "effect")
MOST_SHARES = 10_000_000  # clusters x values of a text column, each of which is a row of the result


def profile(
    pipeline: Pipeline, rows: str, per: Sequence[Column], cluster: Column, columns: Sequence[Column], most_values: int
) -> str:
    """`columns` hold numbers, vectors or text. `rows` is read once for the numbers, and once for each other."""
    groups = [f"g{place}" for place in range(len(per))]
    cell = [*(f"{column.sql} AS {group}" for column, group in zip(per, groups, strict=True)), f"{cluster.sql} AS label"]
    numbers = {place: column for place, column in enumerate(columns) if column.is_number}
    # Each part has the groups, label, place, name, and the count (n), mean and variance within that cluster.
    parts = [_of_numbers(pipeline, rows, groups, cell, numbers)] if numbers else []
    parts += [
        _of_vector(pipeline, rows, groups, cell, place, column)
        if column.is_vector
        else _of_text(pipeline, rows, groups, cell, place, column, most_values)
        for place, column in enumerate(columns)
        if place not in numbers
    ]
    everyone = f"WINDOW w AS (PARTITION BY {listed([*groups, 'place', 'name'])})"
    overall = pipeline.step(
        "overall",
        f"SELECT *, sum(n * mean) OVER w / sum(n) OVER w AS overall FROM ({' UNION ALL '.join(parts)}) {everyone}",
    )
    deviation = "sqrt(sum(n * (variance + (mean - overall) ^ 2)) OVER w / sum(n) OVER w)"
    spread = pipeline.step("spread", f"SELECT *, {deviation} AS deviation FROM {overall} {everyone}")
    # Rounding must neither give a constant column an effect nor decide the order of equal effects.
    effect = "CASE WHEN deviation > 1e-14 * abs(overall) THEN (mean - overall) / deviation ELSE mean - mean END"
    effects = pipeline.step("effects", f"SELECT *, {effect} AS effect FROM {spread} WHERE label IS NOT NULL")
    values = [*groups, "label", "name", "mean", "overall", "effect"]
    aliases = [*(column.sql for column in per), *COLUMNS]
    order = [
        *(f"e.{key} ASC" for key in (*groups, "label")),
        "round(abs(e.effect), 9) DESC",
        "e.place ASC",
        "e.name ASC",
    ]
    return (
        f"SELECT {listed(f'e.{value} AS {alias}' for value, alias in zip(values, aliases, strict=True))} "
        f"FROM {effects} e ORDER BY {listed(f'{term} NULLS LAST' for term in order)}"
    )


def _of_numbers(pipeline: Pipeline, rows: str, groups: list[str], cell: list[str], columns: dict[int, Column]) -> str:
    keys = listed([*groups, "label"])
    numbers = (f"{_number(pipeline, column, f'r.{column.sql}')} AS v{place}" for place, column in columns.items())
    values = listed([*cell, *numbers])
    moments = listed(
        f"{{place: {place}, name: {literal(column.name)}, n: count(v{place}), mean: favg(v{place}), "
        f"variance: var_pop(v{place})}}"
        for place, column in columns.items()
    )
    return f"SELECT {keys}, unnest([{moments}], recursive := true) FROM (SELECT {values} FROM {rows} r) GROUP BY {keys}"


def _of_vector(pipeline: Pipeline, rows: str, groups: list[str], cell: list[str], place: int, column: Column) -> str:
    """Each dimension is a column, such as embedding[1]."""
    keys = listed([*groups, "label"])
    # Left an array, the vector takes eight times as long to unnest.
    lists = f"SELECT {listed(cell)}, CAST(r.{column.sql} AS DOUBLE[]) AS vector FROM {rows} r"
    cells = f"SELECT {keys}, unnest(vector) AS x, unnest(range(1, len(vector) + 1)) AS i FROM ({lists})"
    return (
        f"SELECT {keys}, {place} AS place, concat({literal(column.name)}, '[', i, ']') AS name, count(v) AS n, "
        f"favg(v) AS mean, var_pop(v) AS variance "
        f"FROM (SELECT *, {_number(pipeline, column, 'x')} AS v FROM ({cells})) GROUP BY {keys}, i"
    )


def _number(pipeline: Pipeline, column: Column, value: str) -> str:
    """`value`, which is of `column`. NaN counts as NULL."""
    value = f"CAST({value} AS DOUBLE)"
    if not column.type.startswith(("FLOAT", "DOUBLE")):
        return value
    error = pipeline.error(f"the column {column.sql} holds an infinite or huge value. Filter or cap it")
    return f"CASE WHEN abs({value}) < 1e140 THEN {value} WHEN NOT isnan({value}) THEN {error} END"


def _of_text(
    pipeline: Pipeline, rows: str, groups: list[str], cell: list[str], place: int, column: Column, most_values: int
) -> str:
    keys = [*groups, "label"]
    words = f"SELECT {listed(cell)}, CAST(r.{column.sql} AS VARCHAR) AS word FROM {rows} r"
    counts = pipeline.step("counts", f"SELECT *, count(*) AS hits FROM ({words}) GROUP BY ALL", materialized=True)
    many = pipeline.refuse(
        f"FROM {counts} HAVING count(DISTINCT word) > {most_values}",
        f"the column {column.sql} has over {most_values:,} distinct values. Group the rare ones, or leave it out",
    )
    large = pipeline.refuse(
        f"FROM {counts} GROUP BY ({listed(groups)}) "
        f"HAVING count(DISTINCT word) * count(DISTINCT label) > {MOST_SHARES}",
        f"clusters x values of the column {column.sql} is over {MOST_SHARES:,}. Group the rare values, or give "
        "fewer clusters",
    )
    sizes = f"SELECT {listed(keys)}, coalesce(sum(hits) FILTER (word IS NOT NULL), 0) AS n"
    sizes = f"{sizes} FROM {counts} GROUP BY ALL"
    known = f"SELECT DISTINCT {listed([*groups, 'word'])} FROM {counts} WHERE word IS NOT NULL"
    known += f" AND {pipeline.after([many, large])}"
    in_group = " AND ".join(f"s.{group} IS NOT DISTINCT FROM k.{group}" for group in groups) or "true"
    in_cell = " AND ".join(f"s.{key} IS NOT DISTINCT FROM c.{key}" for key in keys)
    return (
        f"SELECT {listed(f's.{key}' for key in keys)}, {place} AS place, "
        f"{literal(column.name + '=')} || k.word AS name, "
        f"n, coalesce(hits, 0) / nullif(n, 0) AS mean, mean * (1 - mean) AS variance "
        f"FROM ({sizes}) s JOIN ({known}) k ON {in_group} LEFT JOIN {counts} c ON {in_cell} AND c.word = k.word"
    )
