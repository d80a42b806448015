"""The flow diagram: a bar for each cluster in each version, and bands from a cluster to what became of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusterql.service.report import words
from clusterql.service.report.changes import Link
from clusterql.service.report.clusters import NOISE, PALE
from clusterql.service.report.story import Cell, Figure, Panel, Record, chart
from clusterql.service.report.subject import Subject
from clusterql.service.report.timeline import Timeline

_MOST_VERSIONS = 24
_MOST_BARS = 16  # in one version
_GAPS = 0.18  # of the height
_OTHERS = object()  # the label of the clusters that are too small to draw


@dataclass(frozen=True)
class _Bar:
    top: float
    height: float
    size: int


def figure(subject: Subject, timeline: Timeline, links: list[Link]) -> Figure:
    versions = timeline.versions[-(_MOST_VERSIONS if subject.parts < 5 else _MOST_VERSIONS // 2) :]
    title, noun = f"How the {words.plural(subject.clusters.noun)} split and merged", subject.clusters.noun
    links = [
        link for link in links if link.version in versions[1:] and None not in (link.old_cluster, link.new_cluster)
    ]
    # One ranking for all versions, or clusters of like size would seem to come and go.
    ranking = timeline.labels(versions)
    columns = [_largest(timeline.sizes[version], ranking) for version in versions]
    if not any(columns):
        return Figure("flow", title, f"No version has a {noun}.")
    drawn = [label for label in ranking if any(label in column for column in columns)]
    bars = _stack(columns, [*_families(drawn, links), _OTHERS, NOISE])

    def chip(label: Any) -> Cell:
        return Cell(f"Smaller {words.plural(noun)}", PALE) if label is _OTHERS else subject.chip(label)

    records = [
        {
            "x": place,
            "y": bar.top,
            "y2": bar.top + bar.height,
            "colour": chip(label).colour,
            "text": "" if label is _OTHERS or label == NOISE else words.text(label, 12),
            "tip": f"{chip(label).text}\n{timeline.name(versions[place])}: {words.count(bar.size, subject.item)}",
        }
        for place, column in enumerate(bars)
        for label, bar in column.items()
    ]
    bands: list[Record] = []
    for place, version in enumerate(versions[1:]):
        for old, new, change, band in _bands(bars[place], bars[place + 1], [k for k in links if k.version == version]):
            tip = f"{chip(old).text} → {chip(new).text}\n{timeline.name(version)}: {change}"
            bands.append(band | {"x": place, "band": len(bands), "colour": chip(old).colour, "tip": tip})
    extra = [label for label in (_OTHERS, NOISE) if any(label in column for column in columns)]
    height = max(280, min(440, 30 * max(map(len, columns))))
    return Figure(
        "flow",
        title,
        f"Time runs to the right. Each bar is a {noun}, as tall as it is large, and a band leads to what became of "
        "it: a fork is a split, and bands that join are a merge.",
        [Panel(chart("flow", {"bars": records, "bands": bands}, height, **timeline.axis(versions)))],
        legend=[*subject.legend(timeline.in_order(drawn[:30])), *map(chip, extra)],
        limits=[
            timeline.left_out(versions),
            f"Each version shows {_MOST_BARS} of the largest. The rest share a bar, which may be cut short."
            if _OTHERS in extra
            else "",
        ],
    )


def _largest(sizes: dict[Any, int], ranking: list[Any]) -> dict[Any, int]:
    labels = [label for label in ranking if label in sizes]
    kept = {label: sizes[label] for label in (*labels[:_MOST_BARS], NOISE) if label in sizes}
    return kept | ({_OTHERS: sum(sizes[label] for label in labels[_MOST_BARS:])} if labels[_MOST_BARS:] else {})


def _families(labels: list[Any], links: list[Link]) -> list[Any]:
    """One order for all versions, in which a cluster stands beside those that it split from or merged with."""
    family = {label: [label] for label in labels}
    for link in sorted(links, key=lambda link: -(link.shared_members or 0)):
        first, second = family.get(link.old_cluster), family.get(link.new_cluster)
        if first and second and first is not second:
            # Each is turned so that the two linked clusters end up near the seam.
            first = first if 2 * first.index(link.old_cluster) >= len(first) - 1 else first[::-1]
            second = second if 2 * second.index(link.new_cluster) <= len(second) - 1 else second[::-1]
            family |= dict.fromkeys(first + second, first + second)
    return list(dict.fromkeys(member for label in labels for member in family[label]))


def _stack(columns: list[dict[Any, int]], order: Sequence[Any]) -> list[dict[Any, _Bar]]:
    """In a height of 1, with each version centred."""
    gap = min(0.04, _GAPS / max(map(len, columns)))
    capped = [_capped(column) for column in columns]
    unit = min((1 - gap * (len(column) - 1)) / (sum(column.values()) or 1) for column in capped if column)
    stacks = []
    for column, sizes in zip(capped, columns, strict=True):
        top, stack = (1 - unit * sum(column.values()) - gap * (len(column) - 1)) / 2, {}
        for label in (label for label in order if label in column):
            stack[label] = _Bar(top, unit * column[label], sizes[label])
            top += stack[label].height + gap
        stacks.append(stack)
    return stacks


def _capped(column: dict[Any, int]) -> dict[Any, float]:
    """A thousand small clusters would leave no room for the large ones."""
    most = sum(size for label, size in column.items() if label is not _OTHERS) / 4
    return {label: min(size, most) if label is _OTHERS else size for label, size in column.items()}


def _bands(before: dict[Any, _Bar], after: dict[Any, _Bar], links: list[Link]) -> list[tuple[Any, Any, str, Record]]:
    """At each end, the bands share out their bar by the members that they carry."""
    weights: dict[tuple[Any, Any], float] = defaultdict(float)
    told = {}
    for link in links:
        pair = tuple(c if c in bars else _OTHERS for c, bars in ((link.old_cluster, before), (link.new_cluster, after)))
        # A cluster that returned has no bar in the version before.
        if link.change != "returned" and pair[0] in before and pair[1] in after:
            weights[pair[0], pair[1]] += link.shared_members or min(link.old_size or 1, link.new_size or 1)
            told[pair] = "various changes" if pair == (_OTHERS, _OTHERS) else link.change
    bands: dict[tuple[Any, Any], Record] = {pair: {} for pair in weights}
    for end, (bars, others, name) in enumerate(((before, after, "start"), (after, before, "end"))):
        for label, bar in bars.items():
            pairs = sorted((pair for pair in weights if pair[end] == label), key=lambda pair: others[pair[1 - end]].top)
            top, total = bar.top, sum(weights[pair] for pair in pairs)
            for pair in pairs:
                bands[pair][name] = [top, top := top + bar.height * weights[pair] / total]
    return [(*pair, told[pair], band) for pair, band in bands.items()]
