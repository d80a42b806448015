"""`clusterql.plot`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

import duckdb

from clusterql.errors import InputError
from clusterql.service.report import kinds, page, saving, words
from clusterql.service.report.opening import open_subjects
from clusterql.service.report.story import Figure, Part, Spec
from clusterql.service.report.workspace import Workspace
from clusterql.sql.source import is_query
from clusterql.udfs.connection import register

Names = str | Sequence[str] | None


@dataclass(frozen=True, repr=False)
class Report:
    """Shows itself in a notebook. `report["flow"]` is that chart alone."""

    title: str
    parts: Sequence[Part]
    remark: str = ""
    bare: bool = False

    @property
    def figures(self) -> list[Figure]:
        return [figure for part in self.parts for story in part.stories for figure in story.figures]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(figure.name for figure in self.figures))

    @property
    def specs(self) -> list[Spec]:
        """Each panel as Vega-Lite, with its data."""
        return [panel.spec for figure in self.figures for panel in figure.panels]

    def __getitem__(self, name: str) -> "Report":
        if name not in self.names:
            raise InputError(f"there is no chart {name!r}. This report has: {', '.join(self.names) or 'none'}")
        parts = [
            Part(part.label, [replace(s, figures=[f for f in s.figures if f.name == name]) for s in part.stories])
            for part in self.parts
        ]
        return replace(self, parts=parts, bare=True)

    def html(self) -> str:
        return page.html(self.title, self.parts, self.remark, bare=self.bare)

    def save(self, path: str | os.PathLike[str]) -> None:
        saving.write(Path(path).expanduser(), self.html())

    def __repr__(self) -> str:
        return f"<Report: {self.parts[0].stories[0].headline}. Charts: {', '.join(self.names) or 'none'}>"

    def _repr_html_(self) -> str:
        """In a frame, so that its scripts and styles and the notebook's leave each other alone."""
        frame = f'title="{escape(self.title)}" style="width:100%;height:{520 if self.bare else 900}px;border:0"'
        return f'<iframe {frame} srcdoc="{escape(self.html())}"></iframe>'


def plot(
    con: duckdb.DuckDBPyConnection,
    table: object,
    chart: str | None = None,
    *,
    source: object = None,
    columns: Names = None,
    key: Names = None,
    per: Names = None,
    title: str | None = None,
) -> Report:
    """Charts of a clustering, a history or a model, to show in a notebook or to `save` as one HTML file.

    `table` is a table's name, a path, a query's text, a relation of `con` or a dataframe. `source`, in any of those
    forms, is what was clustered, for a result that does not hold it. `chart` picks one by its name. `columns`, `key`
    and `per` are as the clustering had them, where a stored result does not say.
    """
    page.libraries()  # before any work, since the extra may be missing
    given = {"columns": columns, "key": key, "per": per}
    named = {name: [value] if isinstance(value, str) else list(value) for name, value in given.items() if value}
    with Workspace(register(con)) as space:
        opened = open_subjects(space, table, source, named)
        try:
            parts = [Part(label, kinds.stories(subject)) for label, subject in opened.subjects]
        except (InputError, duckdb.InvalidInputException) as error:
            if " :=" not in str(error).partition("\n")[0]:
                raise
            raise type(error)(words.reason(error)) from None
    fewer = words.largest(len(parts), opened.groups, "group")
    remark = fewer and f"{fewer} For another, report on a query that picks it."
    report = Report(title or _title(table), parts, remark)
    return report if chart is None else report[chart]


def _title(table: object) -> str:
    """A query or a folder's whole path is not for the page's readers."""
    if not isinstance(table, str | os.PathLike) or is_query(os.fspath(table)):
        return "Clustering report"
    return f"Clustering report: {words.text(Path(table).name)}"
