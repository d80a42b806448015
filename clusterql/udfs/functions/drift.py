"""Drift over a whole history."""

from clusterql.sql.text import listed
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.functions.versions import HISTORY, KEY, PER, PLACE
from clusterql.udfs.history import drift

declare(
    TableFunction(
        name="cluster_drift",
        family="Versions and change",
        description="A row for each episode of sudden, gradual, incremental or recurring drift, and none where nothing "
        "drifted. `magnitude`, from 0 to 1, is the distance between the old structure and the new.",
        arguments=[HISTORY, KEY, PER, *PLACE],
        returns=listed(drift.COLUMNS),
        example="FROM cluster_drift($$FROM kmeans('SELECT t // 25 AS w, value FROM series', 1, period := 'w')$$)",
        plan=drift.cluster_drift,
    )
)
