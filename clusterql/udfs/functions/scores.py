"""Aggregates that compare two labellings."""

from functools import partial

import numpy as np

from clusterql.engine.metrics import agreement
from clusterql.udfs.arguments import Argument, Domain
from clusterql.udfs.declaration import ScalarFunction, declare
from clusterql.udfs.frames import Frame
from clusterql.udfs.steps import Options, python_scalar, step

_ANY = Domain("labels of any type", lambda value: True)


@step
def agree(options: Options, given: dict[str, Frame]) -> Frame:
    first, second = given["rows"]["first"], given["rows"]["second"]
    score = getattr(agreement, options["score"])
    spans = map(slice, first.offsets[:-1], first.offsets[1:])
    values = [score(first.values[s], second.values[s]) if s.stop > s.start else np.nan for s in spans]
    return {"value": np.array(values)}


def score(name: str, first: str, second: str) -> str:
    """The aggregate `name` over two expressions. Like corr(), it passes over rows in which either is NULL."""

    def codes(label: str) -> str:
        # Labels go as 63-bit hashes of their text: DuckDB's own hash is weak for some types, such as HUGEINT.
        small = f"typeof({label}) IN ('TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT')"
        code = f"CASE WHEN {small} THEN TRY_CAST({label} AS BIGINT) ELSE hash(CAST({label} AS VARCHAR)) >> 1 END"
        return f"list(CAST({code} AS BIGINT)) FILTER ({first} IS NOT NULL AND {second} IS NOT NULL)"

    return python_scalar(name, agree, {"first": codes(first), "second": codes(second)}, "DOUBLE", {"score": name})


def _declare(name: str, description: str, first: str = "a", second: str = "b") -> None:
    labels = partial(Argument, domain=_ANY, help="Labels of any type. Rows with a NULL do not count.", required=True)
    declare(
        ScalarFunction(
            name=name,
            family="Scores",
            description=description,
            arguments=[labels(first), labels(second)],
            returns="DOUBLE",
            example=f"SELECT {name}(label, cluster) FROM kmeans('customers', 3)",
            expression=score(name, first, second),
            aggregate=True,
        )
    )


_declare("ami", "Adjusted mutual information: 1 for the same partition, and about 0 for unrelated ones.")
_declare("ari", "Adjusted Rand index: 1 for the same partition, and about 0 for unrelated ones.")
_declare("nmi", "Mutual information over the mean of the two entropies, from 0 to 1.")
_declare("purity", "The share of rows that belong to their cluster's commonest class.", "truth", "cluster")
