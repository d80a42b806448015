"""Worker processes on this machine, which are given even the smallest work."""

import os
import signal
import time
from itertools import count

import pytest

import clusterql


@pytest.fixture(scope="session")
def new_cluster():
    distributed = pytest.importorskip("distributed")

    def make(workers):
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=0,
        )

    return make


@pytest.fixture(scope="session")
def client(new_cluster):
    from distributed import Client

    with new_cluster(2) as cluster, Client(cluster, set_as_default=False) as made:
        yield made


@pytest.fixture
def eager(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("clusterql.udfs.distributed.workers.WORTH_SECONDS", 0)
    monkeypatch.setattr("clusterql.udfs.distributed.parquet_plan.LEAST_ROWS", 0)
    monkeypatch.setattr("clusterql.udfs.distributed.parquet_fit.ROWS_PER_READ", 30_000)
    monkeypatch.setattr("clusterql.engine.features_parts.PART_CELLS", 1)


@pytest.fixture
def remote(client, eager):
    with clusterql.connect(scheduler=client) as connection:
        yield connection


@pytest.fixture
def tasks_run(client):
    """Gives the number of tasks that each worker has run since the last call."""
    seen = {}

    def since():
        now = client.run(lambda dask_worker: dask_worker.state.executed_count)
        found = [total - seen.get(worker, 0) for worker, total in now.items()]
        seen.update(now)
        return found

    since()
    return since


@pytest.fixture
def kill_worker(client, monkeypatch):
    """`kill_worker(n)` has the worker that holds the most killed when a result is waited for the nth time."""
    from clusterql.udfs.distributed.workers import DaskWorkers

    killed, calls, fetch = [], count(1), DaskWorkers.fetch

    def arm(at):
        def fetch_or_kill(self, held):
            if next(calls) == at:
                killed.append(
                    max(
                        client.run(
                            lambda dask_worker: (len(dask_worker.state.tasks), os.getpid(), dask_worker.address)
                        ).values()
                    )
                )
                os.kill(killed[0][1], signal.SIGKILL)
            return fetch(self, held)

        monkeypatch.setattr(DaskWorkers, "fetch", fetch_or_kill)

    yield arm
    assert killed[0][0] > 0
    # Not `wait_for_workers`, which races with the cluster's own record of the loss.
    deadline = time.monotonic() + 120
    while len(client.nthreads().keys() - {killed[0][2]}) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)
