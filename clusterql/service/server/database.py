"""Opens the served file, and locks DuckDB's settings."""

import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import duckdb

import clusterql
from clusterql.errors import InputError
from clusterql.service.server import catalog
from clusterql.service.server.guard import DATA_FILE, Guard
from clusterql.udfs import cache, connection
from clusterql.udfs.models import streaming

_CLOSED = (
    "autoinstall_known_extensions",
    "autoload_known_extensions",
    "allow_community_extensions",
    "python_enable_replacements",
    "enable_external_access",
)


@dataclass(frozen=True)
class Options:
    file: Path
    folders: Sequence[Path]
    write: bool  # whether clients may
    has_jobs: bool
    timeout: float  # seconds; 0 for none
    cache_bytes: int


class Database:
    """A process serves one, since the guard and the cache are the whole process's."""

    def __init__(self, options: Options) -> None:
        _refuse_exposure(options)
        self.options = options
        self.sessions = 0
        read_only = not (options.write or options.has_jobs)
        self._root = clusterql.connect(options.file, read_only=read_only)
        self._lock = _lock(options.file) if read_only else None
        self.guard = Guard(self._root)
        catalog.attach(self._root)
        self._root.execute("SET GLOBAL TimeZone = 'UTC'")
        self._root.execute("SET allowed_directories = ?", [[str(folder.resolve()) for folder in options.folders]])
        for setting in _CLOSED:
            self._root.execute(f"SET GLOBAL {setting} = false")
        self._root.execute("SET allowed_configs = ['TimeZone', 'search_path', 'schema']; SET lock_configuration = true")
        connection.vet_source = self.guard.check
        # Loading a model is done for its effect, which a kept answer would not have.
        cache.active = cache.Cache(options.cache_bytes, but_for=[streaming.load])

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._root.cursor()

    def failure(self) -> str | None:
        """After a fatal error, such as a checkpoint on a full disk, DuckDB refuses all until it is opened anew."""
        try:
            self._root.execute("SELECT 1").fetchall()
        except duckdb.Error as error:
            return str(error) if isinstance(error, duckdb.FatalException) else None
        return None

    def close(self) -> None:
        self._root.close()
        if self._lock:
            self._lock.close()


def _lock(file: Path) -> BinaryIO | None:
    """Keeps writers out. `FROM 'shop.duckdb'` opens and closes a read-only file, and that ends DuckDB's own lock."""
    if sys.platform != "linux":
        return None
    import fcntl

    held = file.open("rb")
    fcntl.fcntl(held, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 0, 0))
    return held


def _refuse_exposure(options: Options) -> None:
    if DATA_FILE.search(options.file.resolve().name):
        raise InputError(f"{options.file} is named like a data file. Serve a DuckDB file with a view that reads it")
    for folder in options.folders:
        if not folder.is_dir():
            raise InputError(f"--allow: there is no folder {folder}")
        if options.file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--allow {folder} holds the served file itself. Keep data files in a folder of their own")
