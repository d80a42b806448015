"""Writes stories as one HTML page that needs no other file."""

import json
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files

from clusterql.service.report.story import Cell, Figure, Panel, Part, Story, Table

# How a page begins, by which an earlier report is known.
OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="clusterql">'
# Vega compiles its expressions to functions. Nothing may be fetched.
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data:"
_CREDIT = "Vega and Vega-Lite: copyright University of Washington Interactive Data Lab, BSD 3-Clause licence"
_OPEN_ROWS = 10


@cache
def libraries() -> str:
    try:
        import vl_convert
    except ImportError:
        raise ImportError('Charts need the report extra. In a clone of clusterql: pip install ".[report]"') from None
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def html(title: str, parts: Sequence[Part], remark: str = "", *, bare: bool = False) -> str:
    """A `bare` page holds the figures alone."""
    tabs = "".join(f'<button type="button">{escape(part.label)}</button>' for part in parts if part.label)
    top = f'<p class="eyebrow">{escape(title)}</p>' + (f"<nav>{tabs}</nav>" if tabs else "") + _limits([remark])
    body = "".join(
        f"<article{' hidden' if place else ''}>"
        + "".join(_story(story, 2 if later else 1, bare) for later, story in enumerate(part.stories))
        + "</article>"
        for place, part in enumerate(parts)
    )
    style, script = ((files(__package__) / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    return (
        f'{OPENING}<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body><main>{'' if bare and not tabs else top}<noscript>The charts need JavaScript.</noscript>{body}</main>\n"
        f'<script type="module">/* {_CREDIT} */\n{libraries()}</script>\n'
        f'<script type="module">{script}</script></body></html>\n'
    )


def _story(story: Story, level: int, bare: bool) -> str:
    figures = f'<div class="figures">{"".join(map(_figure, story.figures))}</div>'
    if bare:
        return figures
    numbers = "".join(f"<li><b>{escape(value)}</b> {escape(meaning)}</li>" for value, meaning in story.numbers)
    return (
        ('<section><p class="eyebrow">The latest version</p>' if level > 1 else "<section>")
        + f"<h{level}>{escape(story.headline)}</h{level}>"
        + (f'<p class="summary">{escape(story.summary)}</p>' if story.summary else "")
        + (f'<ul class="numbers">{numbers}</ul>' if numbers else "")
        + f"{figures}</section>"
    )


def _figure(figure: Figure) -> str:
    legend = "".join(f"<li>{_content(cell)}</li>" for cell in figure.legend)
    return (
        f'<figure class="{figure.layout if figure.panels or figure.table else "note"}" data-name="{figure.name}">'
        f"<figcaption><h3>{escape(figure.title)}</h3><p>{escape(figure.caption)}</p></figcaption>"
        + (f'<ul class="legend">{legend}</ul>' if legend else "")
        + (f'<div class="panels">{"".join(map(_panel, figure.panels))}</div>' if figure.panels else "")
        + (_table(figure.table) if figure.table else "")
        + f"{_limits(figure.limits)}</figure>"
    )


def _limits(limits: Sequence[str]) -> str:
    return f'<p class="limits">{escape(" ".join(filter(None, limits)))}</p>' if any(limits) else ""


def _panel(panel: Panel) -> str:
    # Without a "<", no text can end the script element or open a comment in it.
    spec = json.dumps(panel.spec, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    title = f"<h4>{_content(Cell(panel.title, panel.colour))}</h4>" if panel.title else ""
    return f'<div>{title}<div class="chart"></div><script type="application/json">{spec}</script></div>'


def _table(table: Table) -> str:
    def row(cells: Sequence[Cell], tag: str, further: bool = False) -> str:
        numeric = ' class="numeric"'
        inner = "".join(f"<{tag}{numeric * cell.numeric}>{_content(cell)}</{tag}>" for cell in cells)
        return f"<tr{' hidden' * further}>{inner}</tr>"

    shown = _OPEN_ROWS if len(table.rows) > _OPEN_ROWS + 3 else len(table.rows)
    body = "".join(row(cells, "td", place >= shown) for place, cells in enumerate(table.rows))
    more = f'<button type="button" class="more">Show all {len(table.rows):,}</button>' * (shown < len(table.rows))
    return (
        f'<div class="table"><table><thead>{row(table.header, "th")}</thead><tbody>{body}</tbody></table></div>{more}'
    )


def _content(cell: Cell) -> str:
    if cell.bar is not None:
        bar = f'<i style="background:{cell.colour};width:{100 * cell.bar:.1f}%"></i>'
        return f'<span class="share"><span>{escape(cell.text)}</span><span class="bar">{bar}</span></span>'
    return (f'<i class="dot" style="background:{cell.colour}"></i>' if cell.colour else "") + escape(cell.text)
