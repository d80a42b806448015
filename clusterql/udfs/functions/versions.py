"""Storing versions, and asking what changed between them."""

from collections.abc import Callable, Sequence

from clusterql.errors import InputError
from clusterql.sql import diff
from clusterql.sql.text import listed
from clusterql.udfs import arguments
from clusterql.udfs.arguments import Argument, source, whole
from clusterql.udfs.binding import Call
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.functions.scores import score
from clusterql.udfs.history import changes, writing
from clusterql.udfs.history.reading import history_of
from clusterql.udfs.history.recall import RULES
from clusterql.udfs.history.writing import AS_OF

HISTORY = source("history", "A versioned table, a folder of versions, or a result by `period`.")
QUERY = source("query", "The result to store, which has a column `cluster`.")
KEY = arguments.KEY.but(help="The columns that identify an item. Left out, the function or the table says which.")
PER = arguments.PER.but(help="The columns whose groups are matched apart. Left out, the function or table says which.")
PLACE = (
    arguments.COLUMNS.but(help="The features that give a cluster its place, if not those that the function used."),
    arguments.TRANSFORM.but(help="Applied to `columns`."),
)
VERSION = Argument("version", whole(-(2**31)), "A version's number. Left out, the latest.")
PAIR = (
    VERSION.but(name="a", help="The earlier version. Left out, the one before `b`."),
    VERSION.but(name="b", help="The later version. Left out, the latest."),
)
_STORED = "the key, version, the rest of the result, version_*"
_MOVES = "the key, old_cluster, new_cluster, change"


def _declare(
    name: str, plan: Callable[[Call], str], arguments: Sequence[Argument], description: str, returns: str, example: str
) -> None:
    declare(
        TableFunction(
            name=name,
            family="Versions and change",
            description=description,
            arguments=arguments,
            returns=returns,
            example=example,
            plan=plan,
        )
    )


def _labels(call: Call) -> str:
    if call["version"] is not None and call["as_of"] is not None:
        raise InputError("give either version or as_of, not both")
    return f"FROM {diff.one_version(call.pipeline, history_of(call), call['version'], call['as_of'])}"


def _diff(call: Call) -> str:
    history = history_of(call)
    pair = diff.chosen_pair(call.pipeline, history, call["a"], call["b"])
    return diff.moves(call.pipeline, history, pair, dated=False)


def _moves(call: Call) -> str:
    history = history_of(call)
    return diff.moves(call.pipeline, history, diff.calendar(call.pipeline, history), dated=True)


_declare(
    "first_version",
    writing.first_version,
    [QUERY, KEY, PER, AS_OF, *PLACE],
    "The rows that start a versioned table.",
    _STORED,
    "FROM first_version($$FROM leiden('edges')$$, as_of := '2026-01-01')",
)
_declare(
    "next_version",
    writing.next_version,
    [HISTORY, QUERY, KEY, PER, AS_OF, *PLACE, *RULES],
    "The rows to add to a versioned table, renumbered so that clusters keep their ids. "
    "A retry with the latest `as_of` and the same result gives no rows.",
    _STORED,
    "FROM next_version('communities', $$FROM leiden('edges', previous := 'communities')$$)",
)
_declare(
    "cluster_versions",
    lambda call: diff.summary(call.pipeline, history_of(call), score("ami", "old", "new")),
    [HISTORY, KEY, PER],
    "A row for each version. `ami` is against the one before, on the keys in both, and averaged over `per` groups.",
    "version, created_at, as_of, query, items, clusters, ami",
    "FROM cluster_versions('communities')",
)
_declare(
    "cluster_labels",
    _labels,
    [HISTORY, VERSION, AS_OF.but(help="Take the latest version stored as of this time or earlier."), KEY, PER],
    "The rows of one version.",
    "the table's columns",
    "FROM cluster_labels('communities', 1)",
)
_declare(
    "cluster_diff",
    _diff,
    [HISTORY, *PAIR, KEY, PER],
    "The items that were added, removed or moved between two versions.",
    _MOVES,
    "FROM cluster_diff('communities')",
)
_declare(
    "cluster_moves",
    _moves,
    [HISTORY, KEY, PER],
    "`cluster_diff` for each version against the one before.",
    f"{_MOVES}, version, as_of",
    "FROM cluster_moves('communities')",
)
_declare(
    "cluster_changes",
    changes.cluster_changes,
    [HISTORY, *PAIR, KEY, PER, *PLACE, *RULES],
    "Which clusters survived, split, merged, disappeared, emerged or returned: a row for each link from old to new.",
    listed(changes.COLUMNS),
    "FROM cluster_changes('communities')",
)
_declare(
    "cluster_lineage",
    changes.cluster_lineage,
    [HISTORY, KEY, PER, *PLACE, *RULES],
    "`cluster_changes` for each version against the one before.",
    listed([*changes.COLUMNS, "version", "as_of"]),
    "FROM cluster_lineage('communities')",
)
