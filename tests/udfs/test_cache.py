import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from clusterql.engine import runtime
from clusterql.errors import Cancelled
from clusterql.udfs import cache, frames
from clusterql.udfs.cache import Cache
from clusterql.udfs.models import streaming

REQUEST = {"options": {}, "outputs": [["value", "BIGINT"]]}


def count(options, given):
    return {"value": np.zeros(options.get("size", 1), np.int64)}


def given(**columns):
    return {"rows": {name: frames.from_arrow(pa.array(values)) for name, values in columns.items()}}


def misses(*inputs, request=REQUEST):
    kept = Cache(10**6)
    for rows in inputs:
        kept.answer(count, request, rows)
    return kept.status()["cache_misses"]


@pytest.fixture
def active(monkeypatch):
    monkeypatch.setattr(cache, "active", Cache(10**8, but_for=[streaming.load]))
    return cache.active


def test_the_order_of_rows_is_no_part_of_the_key():
    columns = {
        "a": [1, 2, 2, 1],
        "b": [0.5, None, 1.5, 0.5],
        "c": ["y", None, "x", ""],
        "d": [[1], [], [2, 3], [1]],
        "e": [["p"], ["q", "p"], [], ["r"]],
        "f": [b"u", b"", None, b"t"],
    }
    orders = [np.random.default_rng(seed).permutation(4) for seed in range(10)]
    assert misses(*(given(**{name: [c[row] for row in order] for name, c in columns.items()}) for order in orders)) == 1


def test_any_other_content_is_another_key():
    inputs = [
        given(a=[1, 2], b=[3, 4]),
        given(a=[2, 1], b=[3, 4]),
        given(a=[3, 4], b=[1, 2]),
        given(b=[1, 2], a=[3, 4]),
        given(a=[1, 2, 2, 2], b=[3, 4, 4, 4]),
        given(a=[1.0, 2.0], b=[3, 4]),
        given(a=[[1, 2], [3]]),
        given(a=[[2, 1], [3]]),
        given(a=[[1], [2, 3]]),
        *(given(a=texts, b=[1, 2]) for texts in (["ab", "c"], ["a", "bc"], ["c", "ab"], ["c", ""], ["c", None])),
        *(given(a=blobs, b=[3, 4]) for blobs in ([b"c", b""], [b"c", None], [b"", b"c"])),
    ]
    assert misses(*inputs, *inputs) == len(inputs)


def test_a_scalar_functions_rows_keep_their_order():
    assert misses(given(a=[1, 2]), given(a=[2, 1]), request=REQUEST | {"options": {"scalar": True}}) == 2


def test_it_stays_within_its_bytes_and_drops_the_least_used():
    kept = Cache(250_000)
    for key, size in [(1, 10_000), (2, 10_000), (3, 10_000), (1, 10_000), (4, 10_000), (5, 10**6), (1, 10_000)]:
        kept.answer(count, REQUEST | {"options": {"size": size}}, given(a=[key]))
        assert kept.status()["cache_bytes"] <= 250_000
    assert kept.status()["cache_hits"] == 2


@pytest.mark.parametrize("cancelled", [False, True])
def test_those_who_ask_at_once_share_a_fit_and_outlive_its_cancel(cancelled):
    kept, waiting, fits = Cache(1), threading.Barrier(4), []  # too small to keep the answer

    def fit(options, rows):
        fits.append(1)
        waiting.wait(30) if len(fits) == 1 else None
        if cancelled and len(fits) == 1:
            raise Cancelled
        return count(options, rows)

    def ask(_):
        met = []

        def watcher(step):
            if step == cache.WAITING and not met:
                met.append(waiting.wait(30))

        with runtime.using(runtime.Runtime(watcher=watcher)):
            try:
                return len(kept.answer(fit, REQUEST, given(a=[1]))["value"])
            except Cancelled:
                return 0

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(ask, range(4))) == [0 if cancelled else 1, 1, 1, 1]
    assert cancelled or len(fits) == 1


@pytest.mark.parametrize("call", ["kmeans('shuffled', 3)", "pca('shuffled')", "gmm('shuffled', 2)"])
def test_rows_that_are_numbered_anew_get_their_own_answers(examples, call, request):
    def answer(seed):
        examples.execute(f"CREATE OR REPLACE TABLE shuffled AS FROM customers c ORDER BY hash(c, {seed})")
        return examples.execute(f"FROM {call}").fetchall()

    plain = [answer(seed) for seed in range(3)]
    active = request.getfixturevalue("active")
    assert [answer(seed) for seed in range(3)] == plain
    assert active.status()["cache_misses"] == 1


def test_a_model_is_loaded_each_time(examples, active):
    examples.execute("CREATE TABLE model AS FROM kmeans_model('customers', 3)")
    first = examples.execute("FROM cluster_predict('model', 'customers')").fetchall()
    streaming._loaded.clear()
    assert examples.execute("FROM cluster_predict('model', 'customers')").fetchall() == first


def test_it_is_off_outside_the_server(examples):
    examples.execute("FROM kmeans('customers', 3)").fetchall()
    assert cache.active.status() == {"cache_hits": 0, "cache_misses": 0, "cache_bytes": 0}
