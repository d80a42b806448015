"""What `dendrogram` returned: the top of the tree."""

from itertools import pairwise

from clusterql.service.report import words
from clusterql.service.report.clusters import colour
from clusterql.service.report.story import Figure, Panel, Record, Story, chart
from clusterql.service.report.subject import Subject

_MOST_MERGES = 39
_MOST_CUT = 12  # branches
_TRUNK = "#566070"


def tell(subject: Subject) -> Story:
    space, rows = subject.space, subject.rows.name
    keys = [f"CAST({name} AS VARCHAR)" if subject.schema.find(name) else "NULL" for name in ("left_key", "right_key")]
    columns = f"node, left_node, right_node, distance, size, {', '.join(keys)}"
    top = space.fetch(f"SELECT {columns} FROM {rows} WHERE isfinite(distance) ORDER BY step DESC LIMIT {_MOST_MERGES}")
    if not top:
        return Story("There are no merges", "No row has a distance, so there is nothing to draw.")
    merges = {row[0]: row for row in top}
    sides = ", ".join(str(int(side)) for row in top for side in row[1:3])
    sizes = dict(space.fetch(f"SELECT node, size FROM {rows} WHERE node IN ({sides})"))
    heights = [row[3] for row in top[:_MOST_CUT]]
    gaps = [higher - lower for higher, lower in pairwise(heights)]
    branches = gaps.index(max(gaps)) + 2 if any(gaps) else 1
    trunk = [row[0] for row in top[: branches - 1]]
    below = [side for node in trunk for side in merges[node][1:3] if side not in trunk]
    # Numbered by size, a branch has the colour that `agglomerative` with this k gives its cluster.
    colours = {node: colour(rank) for rank, node in enumerate(sorted(below, key=lambda node: -sizes.get(node, 1)))}
    leaves: list[str] = []
    lines: list[Record] = []

    def draw(node: int, key: str | None, shade: str) -> tuple[float, float]:
        """Returns where the node's line ends."""
        if node not in merges:
            leaves.append(words.count(sizes[node], "row") if node in sizes else words.text(key or "1 row"))
            return 0.0, len(leaves) - 1
        _, left, right, distance, size, *named = merges.pop(node)
        ends = []
        for side, name in zip((left, right), named, strict=True):
            x, y = draw(side, name, colours.get(side, shade))
            ends.append((x, y, colours.get(side, shade)))
        middle = (ends[0][1] + ends[1][1]) / 2
        tip = f"{words.count(size, 'row')}, joined at a distance of {words.number(distance)}"
        lines.extend(
            {"line": len(lines), "x": [x, distance, distance], "y": [y, y, middle], "colour": own, "tip": tip}
            for x, y, own in ends
        )
        return distance, middle

    draw(top[0][0], None, _TRUNK)
    total = top[0][4]
    cut = [{"x": (heights[branches - 2] + heights[branches - 1]) / 2}] if branches > 1 else []
    figure = Figure(
        "dendrogram",
        "The family tree of the rows",
        "From left to right, the nearest groups join first. A long branch is a group that stays apart from the rest."
        + (" The dashed line cuts through the widest gap." if cut else ""),
        [Panel(chart("dendrogram", {"lines": lines, "cut": cut}, max(120, 15 * len(leaves)), rows=leaves))],
        limits=[f"Shows the last {len(top)} of {total - 1:,} merges." if len(top) < total - 1 else ""],
    )
    items = words.count(total, "row")
    headline = f"{items} part most clearly into {branches} groups" if cut else f"{items} form one group"
    numbers = [(f"{total:,}", "rows"), *((words.number(line["x"]), "the distance of that cut") for line in cut)]
    return Story(headline, numbers=numbers, figures=[figure])
