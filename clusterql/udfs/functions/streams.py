"""Clustering of streams by micro-clusters, their state as a table, and their evolution."""

from collections.abc import Sequence
from functools import partial

from clusterql.udfs.arguments import PER, PERIOD, POSITIVE, PREVIOUS, SEED, Argument, K, one_of, source, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.inputs.stream import Streams
from clusterql.udfs.streams import evolution, feeding, labelling
from clusterql.udfs.streams.clocks import DURATION, DURATION_OR_ZERO, MOMENT

_FAMILY = "Streams"
_UNITS = "It is a number where times are numbers, and an interval where they are dates or timestamps."
MICRO_CLUSTERS = Argument("micro_clusters", whole(2, 5_000), "How many to keep. Left out, 10 k and at least 100.")
LATE = Argument(
    "late",
    one_of("error", "absorb", "skip"),
    "For rows before the watermark that are not a replay. 'absorb' counts them as arriving at the watermark, and "
    "'skip' leaves them out. Both add to `stream_late_rows`.",
    "error",
)


def _stream_method(name: str, kind: Streams, description: str, arguments: Sequence[Argument], settings: str) -> None:
    """Declare `name` and `name`_model."""
    clustering(
        name,
        kind=kind,
        engine=f"streams.{name}:{name}",
        family=_FAMILY,
        description=f"{description} `previous` may also be a state from `{name}_model`, which the stream goes on from.",
        arguments=arguments,
        example=f"FROM {name}('readings', {settings})",
        around=partial(labelling.or_from_state, method=name, kind=kind),
    )
    declare(
        TableFunction(
            name=f"{name}_model",
            family=_FAMILY,
            description=f"The micro-clusters of `{name}` after a batch: a state, to be stored as a version and given "
            "to the next batch as `previous`. It does not depend on where the batches are cut. A batch that was fed "
            "before changes nothing, and settings that are left out are the state's.",
            arguments=[
                kind.source.but(name="batch"),
                *arguments,
                *kind.arguments,
                PER,
                PREVIOUS.but(help="The state before: plain, or versioned. Any table without rows starts a new one."),
                PERIOD.but(
                    help="Feed the rows of each value of this column in turn, and return each state as a version."
                ),
                LATE,
            ],
            returns=feeding.RETURNS,
            example=f"FROM {name}_model('readings', {settings})",
            plan=partial(feeding.plan, method=name, kind=kind),
        )
    )


_stream_method(
    "clustream",
    Streams(),
    "CluStream: `k` round clusters, in one pass and bounded memory. With `horizon`, each row is labelled by the "
    "clusters of its own time, and their ids are carried along.",
    [
        K.but(help="The number of clusters. Left out, it is the one whose micro-clusters have the best silhouette."),
        Argument(
            "horizon", DURATION, f"A micro-cluster with no row for this long is forgotten. Left out, none is. {_UNITS}"
        ),
        MICRO_CLUSTERS,
        SEED.but(default=None, help=f"{SEED.help} Left out, it is 0."),
    ],
    "4",
)

_stream_method(
    "denstream",
    Streams(standardize=False),
    "DenStream: clusters of any shape and number, with noise as -1, in one pass and bounded memory. Old rows fade, so "
    "each row is labelled by the clusters of its own time, and their ids are carried along.",
    [
        Argument(
            "eps",
            POSITIVE,
            "How far from a micro-cluster's centre a row may join it, in the columns' units. Dense micro-clusters "
            "that touch are linked. Only a state makes it optional.",
        ),
        Argument(
            "half_life", DURATION, f"How long a row takes to lose half its weight. Left out, 4,000 rows. {_UNITS}"
        ),
        Argument("min_points", whole(1), "The weight that makes a micro-cluster dense. Left out, it is 5."),
        MICRO_CLUSTERS.but(domain=whole(8, 50_000), help="The most to keep. Left out, 4,000."),
    ],
    "1",
)

declare(
    TableFunction(
        name="cluster_evolution",
        family=_FAMILY,
        description="The clusters that were added, deleted and retained from the horizon that ends at `t1` to the one "
        "that ends at `t2`. `weight` is a number of rows. `novelty` is 1 where the other horizon has no rows at the "
        "cluster's place, and near 0 where micro-clusters only took turns. The last four columns are the times of the "
        "snapshots that were used, with NULL for the stream's start.",
        arguments=[
            source("micro", "The versions of a state from `clustream_model`."),
            Argument("t1", MOMENT, "The end of the earlier horizon.", required=True),
            Argument("t2", MOMENT, "The end of the later horizon.", required=True),
            Argument("horizon", DURATION, f"The length of each. {_UNITS}", required=True),
            K.but(help="The most clusters of each kind of change. Left out, the state's `k`, or else 10."),
            Argument("slack", DURATION_OR_ZERO, "How far a snapshot may lie from its time. Left out, horizon / 4."),
        ],
        returns=evolution.RETURNS,
        example="FROM cluster_evolution($$FROM clustream_model('SELECT *, t // 100 AS part FROM readings', 4, "
        "period := 'part')$$, 299, 599, 200)",
        plan=evolution.plan,
    )
)
