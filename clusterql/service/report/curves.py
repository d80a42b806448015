"""A line through a few points, one of which may be marked."""

from collections.abc import Sequence

from clusterql.service.report.story import Panel, chart


def curve(points: Sequence[tuple[int, float]], across: str, up: str, best: int | None = None) -> Panel:
    records = [{"x": x, "y": y, "best": x == best, "tip": f"{across}: {x:,}\n{up}: {y:,.6g}"} for x, y in points]
    dots = len(points) <= 60
    return Panel(chart("curve", {"points": records}, xTitle=across, yTitle=up, area=45 if dots else 4))
