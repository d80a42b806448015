"""`clusterql_functions`."""

from clusterql.sql.text import listed, literal
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import FUNCTIONS, TableFunction, declare

_COLUMNS = ("name", "kind", "family", "signature", "description", "returns", "example")


def _plan(_: Call) -> str:
    rows = listed(f"({listed(literal(getattr(function, name)) for name in _COLUMNS)})" for function in FUNCTIONS)
    return f"FROM (VALUES {rows}) AS functions({listed(_COLUMNS)}) ORDER BY name, kind"


declare(
    TableFunction(
        name="clusterql_functions",
        family="Help",
        description="Every function, with its signature and an example.",
        arguments=[],
        returns=listed(_COLUMNS),
        example="SELECT name, description FROM clusterql_functions()",
        plan=_plan,
    )
)
