"""Clustering inside DuckDB, with memory."""

from clusterql.storage.save import save
from clusterql.udfs.connection import connect, register

__all__ = ["connect", "register", "save"]
