"""The dbt-duckdb plugin. A profile names this module, and every model, test and hook then has clusterql's functions."""

import duckdb

import clusterql

try:
    from dbt.adapters.duckdb.plugins import BasePlugin
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs dbt-duckdb. Install it with: pip install '.[dbt]'") from error


class Plugin(BasePlugin):
    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        """dbt's threads work on cursors of this connection, which inherit the functions."""
        clusterql.register(conn)
