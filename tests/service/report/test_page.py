"""Pages in a real browser."""

import pytest

import clusterql
from clusterql.sql.text import identifier, literal

HISTORY = ["flow", "changes", "sizes", "moves", "drift"]
ROWS = ["clusters", "scatter", "silhouettes", "profiles"]
MAP = "$$FROM som_model('customers', 4, 3)$$"
KINDS = {
    "FROM gmm('SELECT *, age * spend AS product FROM customers', 3)": ROWS,
    "FROM leiden('edges')": ["clusters", "graph", "ties"],
    "FROM hmm_segment($$SELECT DATE '2026-01-01' + t::INT AS day, value FROM series$$, 3)": [
        *("clusters", "states", "transitions", "profiles")
    ],
    "FROM dtw_cluster('heartbeats', 2, band := 5)": ["clusters", "centres"],
    "FROM lda('tickets', 3)": ["clusters", "terms"],
    "FROM lda_model('tickets', 3, period := 'week')": [
        "flow",
        "changes",
        "sizes",
        "clusters",
        "terms",
        "trace",
    ],
    "FROM top_terms($$FROM lda_model('tickets', 3)$$)": ["terms"],
    "FROM clustream_model('SELECT *, t // 200 AS part FROM readings', 4, period := 'part')": [*HISTORY, *ROWS],
    "FROM choose_k('customers', k_max := 5)": ["elbow", "separation", "bic"],
    "FROM dendrogram('customers')": ["dendrogram"],
    "FROM hmm_model('series', 3)": ["clusters", "profiles", "transitions", "trace"],
    "FROM dtw_model('heartbeats', 2)": ["clusters", "centres", "trace"],
    "FROM fit_trace($$FROM gmm_model('customers', 3)$$)": ["trace"],
    "FROM som('customers', 4, 3)": ["map", "features"],
    f"FROM som_changes({MAP}, 'customers', 'FROM customers WHERE age < 50')": ["map"],
    "segments": [*HISTORY, "clusters", "scatter"],
}
HOSTILE = [
    "</script><img src=x>",
    "a.b[0] 'c' \"d\" \\e\\",
    "<!--<script> 顧客 &amp;",
    "constructor",
]
HOVER = """for (const mark of document.querySelectorAll('.role-mark > :first-child, .role-mark > :last-child')) {
    mark.dispatchEvent(new MouseEvent('pointermove', {bubbles: true}));
    mark.dispatchEvent(new MouseEvent('mousemove', {bubbles: true}));
    if (!tip.hidden) (window.tips ??= []).push(tip.textContent);
}
return (window.tips ?? []).join('\\n')"""


def text_of(browser, selector):
    return "\n".join(
        browser.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)
    )


@pytest.mark.parametrize(("place", "table"), list(enumerate(KINDS)), ids=[table[:30] for table in KINDS])
def test_each_kind_draws_its_charts(shop, show, place, table):
    browser = show(clusterql.plot(shop, table), width=(1200, 380)[place % 2])
    assert sorted(browser.marks()) == sorted(KINDS[table])


def test_every_row_is_a_dot_in_its_clusters_colour(shop, show):
    browser = show(clusterql.plot(shop, "FROM kmeans('FROM customers WHERE id < 60 OR age > 55', 3)"))
    fills = browser.run("return [...document.querySelectorAll('.mark-symbol > *')].map(e => e.getAttribute('fill'))")
    assert [fills.count(colour) for colour in ("#3b6fc4", "#ec8b32", "#2a9d8f")] == [40, 20, 20]


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        ("SELECT 1 AS id, 2.5 AS x, 3 AS y, 4 AS z, 0 AS cluster", "1 row falls into 1 cluster"),
        ("FROM kmeans('FROM customers WHERE false', 3)", "There are no rows"),
        ("SELECT *, -1 AS cluster FROM customers", "No clusters were found in 120 rows"),
        ("SELECT id, NULL::DOUBLE AS x, NULL::INT AS cluster FROM customers", "No clusters were found in 120 rows"),
        ("SELECT id, age, label AS cluster FROM customers", "120 rows fall into 3 clusters"),
        ("FROM leiden('SELECT 1 AS source, 1 AS target')", "1 node falls into 1 community"),
        ("FROM hmm_segment('FROM series LIMIT 1', 2)", "1 step falls into 1 state"),
        ("SELECT id, range AS version, -1 AS cluster FROM customers, range(3)", "There are no clusters in version 2"),
        (
            "SELECT a.range AS id, b.range AS version, id % 1000 AS cluster FROM range(3000) a, range(3) b",
            "All 1,000 clusters held steady in version 2",
        ),
        (
            "SELECT a.range AS id, b.range AS version, id % 2 AS cluster FROM range(20) a, range(500) b",
            "Both clusters held steady in version 499",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_extremes_give_a_readable_page(shop, show, rows, headline):
    browser = show(clusterql.plot(shop, rows))
    assert text_of(browser, "h1") == headline
    assert not {"NaN", "undefined", "None", "nan"} & set(text_of(browser, "svg text, td, p, li").split())


@pytest.mark.parametrize("turn", [0, 2])
def test_users_text_stays_text(shop, show, turn):
    key, group, x, y = HOSTILE[turn:] + HOSTILE[:turn]
    columns = {key: f"{literal(x)} || id", group: literal(y), x: "age", y: "spend", "cluster": "id % 3"}
    rows = f"SELECT {', '.join(f'{value} AS {identifier(name)}' for name, value in columns.items())} FROM customers"
    browser = show(clusterql.plot(shop, rows, key=key, per=group, title=key))
    assert browser.driver.title == key
    assert text_of(browser, "nav button") == f"{group} = {y}"
    assert {x, y} <= set(text_of(browser, ".role-axis-title text").split("\n"))
    assert {x, y} <= set(text_of(browser, "[data-name=profiles] .role-axis-label text").split("\n"))
    assert f"high {x}" in text_of(browser, "td")
    assert f"\n{key}: {x}" in browser.run(HOVER)
    assert browser.run("return document.images.length") == 0


def test_terms_and_labels_stay_text(shop, show):
    terms = ", ".join(
        f"({literal(HOSTILE[0])}, {rank}, {literal(term[:14])}, 1.0)" for rank, term in enumerate(HOSTILE)
    )
    browser = show(clusterql.plot(shop, f"FROM (VALUES {terms}) t(cluster, rank, term, weight)"))
    assert text_of(browser, "h4") == HOSTILE[0]
    assert text_of(browser, ".role-axis-label text").split("\n") == [term[:14].strip() for term in reversed(HOSTILE)]


def test_text_in_graphs_and_series_stays_text(shop, show):
    name = HOSTILE[1]
    edges = f"SELECT {literal(name)} || source AS source, {literal(name)} || target AS target FROM edges"
    assert f"{name}0\nCommunity" in show(clusterql.plot(shop, f"FROM leiden({literal(edges)})", "graph")).run(HOVER)
    steps = f"SELECT {literal(HOSTILE[0])} AS series_id, t, value AS {identifier(name)} FROM series"
    browser = show(clusterql.plot(shop, f"FROM hmm_segment({literal(steps)}, 3)", "states"))
    assert text_of(browser, "h4") == f"Series {HOSTILE[0]}: {name}"


def test_groups_tables_and_resizing_respond(shop, show):
    browser = show(clusterql.plot(shop, "FROM kmeans('FROM customers WHERE id < 99', 20, per := 'region')"))
    assert browser.marks()["scatter"] == [50]
    browser.run("document.querySelectorAll('nav button')[1].click(); document.querySelectorAll('.more')[1].click()")
    browser.resize(700)
    browser.wait()
    assert browser.marks()["scatter"] == [49]
    assert browser.run("return [...document.querySelectorAll('tbody tr')].filter(row => row.offsetHeight).length") == 20
    assert browser.complaints() == []


def test_several_charts_show_in_one_notebook(shop, browser, tmp_path):
    report = clusterql.plot(shop, "segments")
    outputs = [report["flow"], clusterql.plot(shop, "segments", "sizes"), report]
    page = tmp_path / "notebook.html"
    page.write_text("<!doctype html><meta charset=utf-8>" + "".join(o._repr_html_() for o in outputs), encoding="utf-8")
    browser.open(page)
    for place, output in enumerate(outputs):
        browser.driver.switch_to.frame(place)
        browser.wait()
        marks = browser.marks()
        browser.until("return Math.abs(innerHeight - document.body.offsetHeight) < 4")
        browser.driver.switch_to.default_content()
        assert sorted(marks) == sorted(output.names)
        assert all(marks[name][0] > 5 for name in marks.keys() & {"flow", "sizes"})
    assert browser.complaints() == []


def test_a_change_of_topics_names_their_words(examples, tmp_path):
    docs = "$$FROM tickets WHERE id >= 60 OR id % 3 < 2$$"
    for week, k in ((2, 2), (16, 3)):
        clusterql.save(examples, "topics", f"FROM lda_model($q$FROM query({docs}) WHERE day(week) = {week}$q$, {k})")
    word = examples.sql("SELECT terms[1] FROM topics WHERE cluster = 2").fetchall()[0][0]
    clusterql.plot(examples, "topics").save(tmp_path / "topics.html")
    assert f"Topic 2 emerged: {word}, " in (tmp_path / "topics.html").read_text("utf-8")
