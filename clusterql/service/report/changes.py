"""The rows of `cluster_lineage`, in words."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from clusterql.service.report import words
from clusterql.service.report.story import Cell, Figure, Table
from clusterql.service.report.subject import Subject
from clusterql.service.report.timeline import Timeline
from clusterql.service.report.workspace import call
from clusterql.sql.history import holds_terms
from clusterql.sql.schema import names
from clusterql.sql.text import listed

_MOST_LISTED = 300
_VERBS = ("split", "merged", "emerged", "returned", "disappeared")  # and after these, what befell survivors


@dataclass(frozen=True, slots=True)
class Link:
    version: int
    change: str
    old_cluster: Any
    new_cluster: Any
    shared_members: int | None
    old_size: int | None
    new_size: int | None
    size_change: str | None
    spread_change: str | None
    centre_change: str | None
    moved_most: str | None

    @property
    def trends(self) -> list[str]:
        return [t for t in (self.size_change, self.centre_change, self.spread_change) if t and t != "steady"]


@dataclass(frozen=True)
class Event:
    verb: str
    label: Any  # the cluster that it is about
    sentence: str
    before: int | None
    after: int | None


def links(subject: Subject) -> list[Link]:
    lineage = call("cluster_lineage", subject.rows, key=names(subject.named("key")))
    columns = listed(field.name for field in fields(Link))
    return [Link(*row) for row in subject.space.fetch(f"SELECT {columns} FROM {lineage} ORDER BY 1, 3, 4, 2")]


def _events(subject: Subject, version_links: list[Link]) -> list[Event]:
    """A split or a merge has several links. The weightiest events come first."""
    together: dict[tuple[str, Any], list[Link]] = {}
    absorbing = {link.new_cluster for link in version_links if link.change == "merged"}
    for link in version_links:
        verb = "merged" if link.change == "survived" and link.new_cluster in absorbing else link.change
        if verb != "survived" or link.trends:
            about = link.old_cluster if verb in ("split", "disappeared") else link.new_cluster
            together.setdefault((verb, about), []).append(link)
    events = [_event(subject, verb, label, parts) for (verb, label), parts in together.items()]
    rank = {verb: place for place, verb in enumerate(_VERBS)}
    return sorted(
        events, key=lambda event: (rank.get(event.verb, len(rank)), -max(event.before or 0, event.after or 0))
    )


def _event(subject: Subject, verb: str, label: Any, parts: list[Link]) -> Event:
    link, name = parts[0], subject.clusters.name(label)
    before, after = link.old_size, link.new_size
    ends = [part.new_cluster if verb == "split" else part.old_cluster for part in parts]
    others = words.joined([subject.clusters.name(end) for end in ends if end != label] or ["others"])
    if verb == "split":
        sentence = f"{others} split off from {name}" if label in ends else f"{name} split into {others}"
        after = sum(part.new_size or 0 for part in parts)
    elif verb == "merged":
        sentence = f"{name} {'absorbed' if label in ends else 'formed from'} {others}"
        before = sum(part.old_size or 0 for part in parts)
    elif verb == "survived":
        by = f" by {words.percent(abs(after / before - 1))}" if before and after else ""
        most = f" (most in {words.text(link.moved_most)})" if link.moved_most else ""
        details = {"grew": by, "shrank": by, "shifted": most}
        verb, sentence = link.trends[0], f"{name} {words.joined([t + details.get(t, '') for t in link.trends])}"
    else:
        sentence = f"{name} {verb}"
    return Event(verb, label, sentence, before, after)


def headline(subject: Subject, timeline: Timeline, every: list[Link]) -> str:
    """What happened in the latest version."""
    last, noun = timeline.versions[-1], subject.clusters.noun
    latest = [link for link in every if link.version == last]
    events = _events(subject, latest)
    events = [event for event in events if event.verb in _VERBS] or events
    if not latest:
        return f"There are no {words.plural(noun)} {timeline.during(last)}"
    if not events:
        few = {1: f"The one {noun}", 2: f"Both {words.plural(noun)}"}
        held = few.get(len(latest), f"All {words.count(len(latest), noun)}")
        return f"{held} held steady {timeline.during(last)}"
    if len(events) == len({event.verb for event in events}) <= 2 and sum(len(event.sentence) for event in events) < 70:
        return f"{', and '.join(event.sentence for event in events)} {timeline.during(last)}"
    counts = Counter(event.verb for event in events)
    if "merged" in counts:
        counts["merged"] = sum(link.change == "merged" for link in latest)
    (first, amount), *rest = counts.items()
    told = [f"{words.count(amount, noun)} {first}", *(f"{amount:,} {verb}" for verb, amount in rest)]
    return f"{words.joined(told)} {timeline.during(last)}"


def _top_words(subject: Subject) -> Callable[[int, Any], str]:
    """What a topic was about in a version, or when it was last seen before that."""
    if not holds_terms(subject.schema):
        return lambda version, label: ""
    listing = "SELECT cluster, list((version, terms[:4]) ORDER BY version DESC)"
    seen = dict(subject.space.fetch(f"{listing} FROM {subject.rows.name} GROUP BY cluster"))

    def about(version: int, label: Any) -> str:
        terms: list[str] = next((terms for then, terms in seen.get(label, []) if then <= version and terms), [])
        return f": {', '.join(words.text(term, 30) for term in terms)}" if terms else ""

    return about


def figure(subject: Subject, timeline: Timeline, every: list[Link]) -> Figure:
    by_version: dict[int, list[Link]] = {}
    for link in every:
        by_version.setdefault(link.version, []).append(link)
    most, noun = subject.budget(_MOST_LISTED), subject.clusters.noun
    events: list[tuple[int, Event]] = []
    for version in reversed(by_version):
        if len(events) <= most:
            events += [(version, event) for event in _events(subject, by_version[version])]
    if not events:
        return Figure("changes", "No changes", f"No {noun} has split, merged, come, gone or changed by much.")
    about = _top_words(subject)
    rows = [
        [
            Cell(timeline.name(version)),
            Cell(event.sentence + about(version, event.label), subject.clusters.colour(event.label)),
            *(Cell("" if size is None else f"{size:,}", numeric=True) for size in (event.before, event.after)),
        ]
        for version, event in events[:most]
    ]
    return Figure(
        "changes",
        "What changed",
        f"The latest first, with the number of {words.plural(subject.item)} before and after. "
        f"A {noun} that held steady is not listed.",
        table=Table([Cell("When"), Cell("Change"), Cell("Before", numeric=True), Cell("After", numeric=True)], rows),
        limits=[f"Shows the latest {most:,} changes. cluster_lineage gives them all." if len(events) > most else ""],
    )
