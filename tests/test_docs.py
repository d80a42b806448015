"""The README and the docs say what the product does."""

import re
from pathlib import Path

import pytest

import clusterql
from clusterql.udfs.reference import reference
from tests import data
from tests.conftest import EXAMPLE_TABLES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


# The contract suite runs the reference's examples.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.stem != "functions" and blocks(p, "sql|python")], ids=lambda p: p.name
)
def test_every_block_runs(page, tmp_path, monkeypatch):
    """In order, in one database. A file in data/ is a public data set, without which the rest is skipped."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with clusterql.connect("shop.duckdb") as con:
        con.execute(f"{EXAMPLE_TABLES}; COPY customers TO 'customers.parquet'")
        for language, code in blocks(page, "sql|python"):
            code = re.sub(r"'data/(\w+)\.parquet'", lambda match: f"'{data.path(match[1])}'", code)
            if language == "python":
                exec(code, {"clusterql": clusterql, "con": con})
                continue
            for statement in con.extract_statements(code):
                found = con.execute(statement).fetchall()
                assert found or statement.type.name != "SELECT" or "no rows" in code, statement.query


def test_the_reference_is_current():
    stored = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    assert stored == reference(), "run: python -m clusterql.udfs.reference > docs/functions.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
