"""Clustering inside DuckDB, with memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clusterql.storage.save import save
from clusterql.udfs.connection import connect, register

if TYPE_CHECKING:
    from clusterql.service.report.plotting import plot

__all__ = ["connect", "plot", "register", "save"]


def __getattr__(name: str) -> Any:
    """`plot` is imported on first use, so that `connect` does not wait for it."""
    if name == "plot":
        return import_module("clusterql.service.report.plotting").plot
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
