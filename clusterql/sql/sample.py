"""A random sample that depends on the rows and the seed alone, and not on their order."""

from collections.abc import Sequence

from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column
from clusterql.sql.text import PREFIX, listed

_HASH, _COPIES = PREFIX + "hash", PREFIX + "copies"


def draw(
    pipeline: Pipeline,
    relation: str,
    by: Sequence[Column],
    per: Sequence[Column],
    size: int,
    seed: int,
    *,
    unique: bool,
) -> str:
    """At most `size` rows of each group: those whose columns `by` hash lowest. `unique` says that no two are equal."""
    # DuckDB's hash of several values mixes them too little to order by, so it is hashed again.
    identity = f"hash({listed(column.sql for column in [*per, *by])})"
    groups = [column.sql for column in per]

    def lowest(priority: str) -> str:
        order = f"ORDER BY hash(xor({priority}, hash({seed} + 1::BIGINT)))"
        if per:
            return f"QUALIFY row_number() OVER (PARTITION BY {listed(groups)} {order}) <= {size}"
        return f"{order} LIMIT {size}"

    if unique:
        return pipeline.step("sample", f"FROM {relation} {lowest(identity)}")
    # Equal rows hash alike, and would be taken all or none. So they are counted, and each copy draws for itself.
    counted = (
        f"SELECT {listed([*groups, f'{identity} AS {_HASH}'])}, count(*) AS {_COPIES} FROM {relation} GROUP BY ALL"
    )
    copies = f"SELECT * REPLACE (unnest(range({_COPIES})) AS {_COPIES}) FROM ({counted})"
    drawn = f"FROM ({copies}) {lowest(f'xor(hash({_HASH}), {_COPIES}::UBIGINT)')}"
    drawn = pipeline.step(
        "drawn", f"SELECT {_HASH}, count(*) AS {_COPIES} FROM ({drawn}) GROUP BY 1", materialized=True
    )
    once = f"SELECT DISTINCT ON ({_HASH}) * FROM {relation} JOIN {drawn} ON {identity} = {_HASH}"
    repeated = f"SELECT * REPLACE (unnest(range({_COPIES})) AS {_COPIES}) FROM ({once})"
    return pipeline.step("sample", f"SELECT * EXCLUDE ({_HASH}, {_COPIES}) FROM ({repeated})")
