"""The versions of a history: what each is called, and its clusters' sizes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusterql.errors import InputError
from clusterql.service.report import words
from clusterql.service.report.clusters import is_cluster
from clusterql.service.report.subject import Subject
from clusterql.sql.history import AS_OF
from clusterql.sql.text import listed

# From the coarsest: a time is spelled by the first that loses nothing in any version.
_CALENDAR = (("year", "%Y"), ("month", "%b %Y"), ("day", "%-d %b %Y"), ("minute", "%-d %b %Y %H:%M"))
_DAY = r"\d+ [A-Z][a-z]{2} \d"


@dataclass(frozen=True)
class Timeline:
    versions: list[int]
    sizes: dict[int, dict[Any, int]]  # by version and label
    stamps: dict[int, str]  # of all versions, or of none
    unit: str = ""  # what a stamp that is a mere number counts

    @classmethod
    def of(cls, subject: Subject) -> "Timeline":
        rows = f"FROM {subject.rows.name} WHERE version IS NOT NULL"
        sizes: dict[int, dict[Any, int]] = {}
        for version, label, amount in subject.space.fetch(
            f"SELECT version, cluster, {subject.size} {rows} GROUP BY 1, 2 ORDER BY 1, 2"
        ):
            sizes.setdefault(version, {})[label] = amount or 0
        if not sizes:
            raise InputError('the column "version" is NULL in every row. Leave it out')
        stamps = _stamps(subject, rows)
        usable = None not in stamps.values() and len(set(stamps.values())) == len(sizes)
        stamp = subject.schema.find(AS_OF)
        years = all(len(text or "") == 4 and text[:2] in ("18", "19", "20") for text in stamps.values())
        unit = (subject.recipe.names("period") or ["period"])[0] if stamp and stamp.is_number and not years else ""
        return cls(list(sizes), sizes, stamps if usable else {}, words.text(unit))

    def tick(self, version: int) -> str:
        return words.text(self.stamps.get(version, version), 30)

    def said(self, version: int) -> str:
        """As in a sentence."""
        return f"{self.unit if self.stamps else 'version'} {self.tick(version)}".lstrip()

    def during(self, version: int) -> str:
        said = self.said(version)
        return f"{'on' if re.match(_DAY, said) else 'in'} {said}"

    def name(self, version: int) -> str:
        return self.said(version) if self.stamps and self.unit != "period" else words.capital(self.said(version))

    def axis(self, versions: Sequence[int]) -> dict[str, Any]:
        """The parameters of a chart that has these versions along the bottom."""
        ticks = [self.tick(version) for version in versions]
        title = self.unit if self.stamps else "Version"
        return {"ticks": ticks, "tickWidth": 7 * max(map(len, ticks)) + 18, "xTitle": title}

    def left_out(self, versions: Sequence[int]) -> str:
        fewer = len(versions) < len(self.versions)
        return f"Shows the last {len(versions):,} of {len(self.versions):,} versions." if fewer else ""

    def labels(self, versions: Sequence[int]) -> list[Any]:
        """The clusters of these versions, by the greatest size that each reached."""
        peaks: Counter[Any] = Counter()
        for version in versions:
            peaks |= Counter(self.sizes[version])
        return [label for label, _ in peaks.most_common() if is_cluster(label)]

    @staticmethod
    def in_order(labels: list[Any]) -> list[Any]:
        return sorted(labels) if all(isinstance(label, int) for label in labels) else labels


def _stamps(subject: Subject, rows: str) -> dict[int, Any]:
    stamp = subject.schema.find(AS_OF)
    if stamp is None:
        return {}
    stamps = subject.space.table(f"SELECT version, any_value({AS_OF}) AS stamp {rows} GROUP BY 1").name
    spelled = "CAST(stamp AS VARCHAR)"
    if stamp.is_moment:
        exact = listed(f"bool_and(date_trunc('{unit}', stamp) = stamp)" for unit, _ in _CALENDAR)
        whole = subject.space.row(f"SELECT {exact} FROM {stamps}")
        fitting = [f"strftime(stamp, '{form}')" for (_, form), fits in zip(_CALENDAR, whole, strict=True) if fits]
        spelled = [*fitting, "strftime(stamp, '%-d %b %Y %H:%M:%S')"][0]
    return dict(subject.space.fetch(f"SELECT version, {spelled} FROM {stamps}"))
