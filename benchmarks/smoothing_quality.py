"""How much `smooth :=` gains on noisy planted histories: `python -m benchmarks.smoothing_quality [first seed] [noise]`.

AMI is with the planted clusters, over all periods but the first. A false move is an item whose planted cluster stayed
and whose found cluster did not; where keys do not last, it is one that is found apart from most of its planted cluster.
"At change" is the AMI of the period in which the history changes suddenly.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import duckdb
import numpy as np
import pyarrow as pa

import clusterql
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.metrics.agreement import ami

PERIODS, CHANGE_AT, CLUSTERS = 10, 6, 4
MOVERS = 0.01  # the share of items that draw a new cluster in each period
STORIES = ("steady", "upheaval", "split")
WAYS = {"alone": "per := p"} | {way: f"period := p, smooth := {way}" for way in ("0", "0.5", "'auto'")}

Columns = dict[str, np.ndarray]
Random = np.random.Generator


def planted(random: Random, items: int, story: str) -> Iterator[Ints]:
    """Each period's clusters. An upheaval deals all items anew; before a split, the last two clusters are one."""
    truth = random.permutation(items) % CLUSTERS
    for period in range(PERIODS):
        redrawn = random.random(items) < (1 if story == "upheaval" and period == CHANGE_AT else MOVERS)
        truth = np.where(redrawn, random.integers(CLUSTERS, size=items), truth)
        yield np.minimum(truth, CLUSTERS - 2) if story == "split" and period < CHANGE_AT else truth


def points(random: Random, truth: Ints, noise: float, first: int = 0, width: int = 6) -> Columns:
    values = 3 * np.eye(width)[truth] + random.normal(0, noise, (len(truth), width))
    return {"id": first + np.arange(len(truth))} | {f"x{i}": values[:, i] * 10 ** (i % 3) for i in range(width)}


def edges(random: Random, truth: Ints, noise: float) -> Columns:
    source, target = np.triu_indices(len(truth), 1)
    chance = np.where(truth[source] == truth[target], 7 / np.bincount(truth)[truth[source]], 5 * noise**2 / len(truth))
    drawn = random.random(len(source)) < chance
    return {"source": source[drawn], "target": target[drawn]}


def shapes(random: Random, truth: Ints, noise: float, first: int = 0) -> Columns:
    """Bumps up and down, out of step and of unequal length."""
    lengths = random.integers(44, 53, len(truth))
    series = np.repeat(np.arange(len(truth)), lengths)
    time = np.concatenate([np.arange(length) for length in lengths])
    phase: Floats = time / lengths[series] + random.uniform(-0.1, 0.1, len(truth))[series]
    heights = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])[truth[series]]
    bumps = np.exp(-(((phase[:, None] - [0.3, 0.7]) / 0.08) ** 2))
    value = (heights * bumps).sum(axis=1) + random.normal(0, 0.6 * noise, len(series))
    return {"series_id": first + series, "t": time, "value": value}


@dataclass(frozen=True)
class Subject:
    call: str  # with a gap for the way
    key: str
    items: int
    draw: Callable[[Random, Ints, float, int], Columns]  # from the clusters, the noise and the period
    lasting: bool = True  # whether an item has the same key in each period

    def truths(self, random: Random, story: str) -> list[Ints]:
        if self.key == "t":  # runs of states
            return [np.repeat(truth[: self.items // 8], 8) for truth in self._fresh(random, story)]
        return list(planted(random, self.items, story)) if self.lasting else self._fresh(random, story)

    def _fresh(self, random: Random, story: str) -> list[Ints]:
        return [random.permutation(truth) for truth in planted(random, self.items, story)]


def steps(random: Random, truth: Ints, noise: float, period: int) -> Columns:
    return {
        "t": period * len(truth) + np.arange(len(truth)),
        "value": truth + random.normal(0, 0.55 * noise, len(truth)),
    }


SUBJECTS = {
    "kmeans": Subject("kmeans('history', 4, {})", "id", 400, lambda r, t, n, p: points(r, t, 1.1 * n)),
    "kmeans, new keys": Subject(
        "kmeans('history', 4, {})", "id", 60, lambda r, t, n, p: points(r, t, 0.9 * n, p * len(t), 10), lasting=False
    ),
    "leiden": Subject("leiden('history', {})", "node", 300, lambda r, t, n, p: edges(r, t, n)),
    "louvain": Subject("louvain('history', {})", "node", 300, lambda r, t, n, p: edges(r, t, n)),
    "dtw_cluster": Subject("dtw_cluster('history', 4, {})", "series_id", 80, lambda r, t, n, p: shapes(r, t, n)),
    "dtw_cluster, new keys": Subject(
        "dtw_cluster('history', 4, {})", "series_id", 24, lambda r, t, n, p: shapes(r, t, n, p * len(t)), lasting=False
    ),
    "hmm_segment": Subject("hmm_segment('history', 4, {})", "t", 160, steps, lasting=False),
}


def create_history(con: duckdb.DuckDBPyConnection, subject: Subject, story: str, seed: int, noise: float) -> list[Ints]:
    """Make the table `history`, and return each period's planted clusters."""
    random = np.random.default_rng(seed)
    truths, tables = subject.truths(random, story), []
    for period, truth in enumerate(truths):
        columns = subject.draw(random, truth, noise, period)
        if story == "upheaval" and period >= CHANGE_AT and not subject.lasting:
            # Without lasting keys, only a change of the clusters themselves shows.
            columns = {name: v if v.dtype.kind == "i" else 1.5 * v.std() - 1.7 * v for name, v in columns.items()}
        table = pa.table(columns)
        tables.append(table.append_column("p", pa.array(np.full(len(table), period))))
    con.execute("DROP TABLE IF EXISTS history")
    con.from_arrow(pa.concat_tables(tables)).create("history")
    return truths


def _false_moves(truths: list[Ints], found: list[Ints], lasting: bool) -> float:
    """Ids are not compared, since periods that are clustered alone carry none."""
    moves = []
    for (truth, before), (later, after) in pairwise(zip(truths, found, strict=True)):
        if lasting:
            stayed = truth == later
            before, after = before[stayed], after[stayed]
        else:
            before, after = later, after
        table = np.zeros((before.max() + 2, after.max() + 2))
        np.add.at(table, (before, after), 1)
        moves.append(1 - table.max(axis=1).sum() / len(before))
    return float(np.mean(moves))


def score(con: duckdb.DuckDBPyConnection, subject: Subject, truths: list[Ints], way: str) -> Floats:
    """Mean AMI, the share of false moves, and the AMI at the change."""
    result = con.execute(f"SELECT p, {subject.key} AS key, cluster FROM {subject.call.format(WAYS[way])}").fetchnumpy()
    found = np.full((PERIODS, subject.items), -1)
    found[result["p"], result["key"] % subject.items] = result["cluster"]
    agreement = [ami(truth, labels + 1) for truth, labels in zip(truths, found, strict=True)]
    return np.array([np.mean(agreement[1:]), _false_moves(truths, list(found), subject.lasting), agreement[CHANGE_AT]])


def compare(con: duckdb.DuckDBPyConnection, name: str, story: str, seeds: range, noise: float = 1) -> dict[str, Floats]:
    """The mean `score` of each way."""
    scores = []
    for seed in seeds:
        truths = create_history(con, SUBJECTS[name], story, seed, noise)
        scores.append([score(con, SUBJECTS[name], truths, way) for way in WAYS])
    return dict(zip(WAYS, np.mean(scores, axis=0), strict=True))


def main(first_seed: str = "0", noise: str = "1") -> None:
    print(f"{'AMI, false moves, at change':32}" + "".join(f"{way:>21}" for way in WAYS))
    with clusterql.connect() as con:
        for name, story in product(SUBJECTS, STORIES):
            scores = compare(con, name, story, range(int(first_seed), int(first_seed) + 3), float(noise))
            cells = (f"{mean:9.2f}{moves:7.1%}{change:5.2f}" for mean, moves, change in scores.values())
            print(f"{name:22}{story:10}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
