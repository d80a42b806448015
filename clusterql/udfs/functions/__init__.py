"""The declarations. Every module here is imported, so a new one needs no mention elsewhere."""

import pkgutil
from importlib import import_module

from clusterql.udfs.declaration import FUNCTIONS

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["FUNCTIONS"]
