import pytest

import clusterql
from tests.conftest import EXAMPLE_TABLES

# Three groups in January. Then one splits, two merge, and a new one arrives.
HISTORY = """
    CREATE TABLE planted AS
    SELECT id AS member_id, DATE '2026-01-01' + to_months(month) AS month,
           CASE WHEN id >= 120 THEN 9 WHEN id < 20 AND month >= 1 THEN 5 WHEN id >= 80 AND month >= 2 THEN 1
                ELSE id // 40 END AS cluster
    FROM range(150) a(id), range(3) b(month) WHERE id < 120 OR month = 2;
"""


@pytest.fixture(scope="session")
def shop():
    """The example tables and `segments`, a planted history. Tests share it, so they change no table that is there."""
    pytest.importorskip("vl_convert")
    with clusterql.connect() as con:
        con.execute(EXAMPLE_TABLES + HISTORY)
        for month in ("2026-01-01", "2026-02-01", "2026-03-01"):
            clusterql.save(
                con, "segments", f"SELECT member_id, cluster FROM planted WHERE month = '{month}'", as_of=month
            )
        yield con


@pytest.fixture(scope="session")
def browser():
    pytest.importorskip("selenium")
    from tests.service.report.browser import Browser, programs

    if not all(programs()):
        pytest.skip("needs chromium and chromedriver")
    opened = Browser()
    yield opened
    opened.driver.quit()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, checks that each of its charts drew marks without a complaint, and gives the browser."""

    def opened(report, width=1200):
        assert [figure.caption for figure in report.figures if figure.failed] == []
        report.save(tmp_path / "page.html")
        browser.open(tmp_path / "page.html", width)
        assert browser.complaints() == []
        assert [name for name, panels in browser.marks().items() if 0 in panels] == []
        assert browser.run("return document.documentElement.scrollWidth") <= width
        return browser

    return opened
