"""Writes a page whole or not at all, and over nothing but an earlier report."""

import os
import uuid
from pathlib import Path

from clusterql.errors import InputError
from clusterql.service.report.page import OPENING


def check(path: Path) -> None:
    """A database or a source may go by any name, and a query may read any file, so these are told by their content."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's file must end in .html, and {path} does not")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write the report in")
    if path.exists() and not (path.is_file() and _is_replaceable(path)):
        raise InputError(f"{path} exists and is not a report, so it is left alone. Choose another name, or delete it")


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(OPENING)) in (b"", OPENING.encode())


def write(path: Path, page: str) -> None:
    check(path)
    path = path.resolve()  # a link to a report stays a link
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode & 0o777)
            file.write(page.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
