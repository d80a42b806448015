"""Histories with planted drift, and a way to run them through SQL."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

KINDS = ("none", "sudden", "gradual", "incremental", "recurring")
SETTINGS = ("keyed", "windows", "members")


@dataclass
class Planted:
    table: pa.Table
    history: str  # a query on the table `planted`
    expected: list
    about: dict
    settings: str = ""

    def found(self, con):
        con.register("planted", self.table)
        return con.execute(f"FROM cluster_drift($h${self.history}$h${self.settings})").fetchall()


def stack(versions):
    return pa.table({name: np.concatenate([version[name] for version in versions]) for name in versions[0]})


def of_points(versions, keyed, k, expected, about):
    """`versions` are (keys, points, labels). With a k, k-means labels the rows instead."""
    names = [f"x{axis}" for axis in range(versions[0][1].shape[1])]
    table = stack(
        [
            {"id": keys, "version": np.full(len(keys), at + 1), "cluster": labels}
            | dict(zip(names, points.T, strict=True))
            for at, (keys, points, labels) in enumerate(versions)
        ]
    )
    if not k:
        return Planted(table, "FROM planted", expected, about, f", columns := {names}")
    rows = f"SELECT {'id, ' * keyed}version AS w, {', '.join(names)} FROM planted"
    key = ", key := 'id'" * keyed
    return Planted(table, f"FROM kmeans('{rows}', {k}, period := 'w', columns := {names}{key})", expected, about)


def of_members(versions, rng, degree, mixing, expected, about):
    """`versions` are (keys, labels). With a degree, Leiden labels a random graph on those communities instead."""
    if not degree:
        parts = [
            {"id": keys, "version": np.full(len(keys), at + 1), "cluster": labels}
            for at, (keys, labels) in enumerate(versions)
        ]
        return Planted(stack(parts), "FROM planted", expected, about)
    parts = []
    for at, (keys, labels) in enumerate(versions):
        order, sizes = np.argsort(labels), np.bincount(labels)
        source = np.repeat(np.arange(len(keys)), degree // 2)
        own = labels[source]
        target = order[(np.cumsum(sizes) - sizes)[own] + rng.integers(sizes[own])]
        target = np.where(rng.random(len(source)) < mixing, rng.integers(len(keys), size=len(source)), target)
        parts.append({"source": keys[source], "target": keys[target], "w": np.full(len(source), at + 1)})
    return Planted(stack(parts), "FROM leiden('planted', period := 'w')", expected, about)


def _schedule(rng, kind, count):
    """For each version the structure it leaves, the one it nears and how far it has come; and the kinds to report."""
    time = np.arange(count)
    if kind == "recurring":
        states = np.array([[0, 1, 0], [0, 1, 0, 1], [0, 1, 2, 0]][rng.integers(3 if count >= 8 else 1)])
        lengths = 2 + rng.multinomial(count - 2 * len(states), rng.dirichlet(np.ones(len(states))))
        expected = ["recurring" if state in states[: at + 1] else "sudden" for at, state in enumerate(states[1:])]
        return [(state, state, 0) for state in np.repeat(states, lengths)], expected
    if kind == "none":
        return [(0, 0, 0)] * count, []
    length = 1 if kind == "sudden" else count - 1 if rng.random() < 0.3 else rng.integers(4, count)
    start = rng.integers(count - length)
    return [(0, 1, share) for share in np.clip((time - start) / length, 0, 1)], [kind]


def _far_from(rng, taken, origin, low, high, gap):
    while True:
        step = rng.normal(size=len(origin))
        place = origin + step / np.linalg.norm(step) * rng.uniform(low, high)
        if all(np.linalg.norm(place - other) >= gap for other in taken):
            return place
        high *= 1.02


def blobs(seed, kind, setting):
    """Round Gaussian clusters or planted partitions, which change at an even pace."""
    rng = np.random.default_rng([seed, KINDS.index(kind), SETTINGS.index(setting)])
    count, rows, k = int(rng.integers(6, 41)), int(100 * 50 ** rng.random()), int(rng.integers(2, 9))
    schedule, expected = _schedule(rng, kind, count)
    weights = rng.dirichlet(np.full(k, 12))
    affected = np.arange(k) < (k if rng.random() < 0.5 else 1 + (setting == "members"))
    churn, real = rng.choice([0, 0.02, 0.05]), rng.random() < 0.6
    about = {"versions": count, "rows": rows, "k": k, "affected": int(affected.sum()), "real": real, "churn": churn}
    dimensions = int(21 ** rng.random())
    centres = [np.zeros(dimensions)]
    for _ in range(k - 1):
        centres.append(_far_from(rng, centres, centres[-1], 3, 10, rng.choice([3, 6])))
    structures = [np.array(centres)]
    for _ in range(2):
        moved = structures[0].copy()
        for cluster in np.flatnonzero(affected):
            moved[cluster] = _far_from(rng, centres, moved[cluster], 5, 12, 4)
            centres.append(moved[cluster])
        structures.append(moved)
    units, memory, slips = 10 ** rng.uniform(-2, 3, dimensions), rng.choice([0, 0.7, 0.95]), rng.choice([0, 0.01, 0.03])
    keys, home, turn = np.arange(rows), np.zeros((3, rows), int), np.zeros(rows)
    offsets, versions = np.zeros((rows, dimensions)), []
    for at, (old, new, share) in enumerate(schedule):
        fresh = rng.random(rows) < (1 if at == 0 or setting == "windows" else churn)
        keys = np.where(fresh, at * rows + np.arange(rows), keys)
        home[:, fresh], turn[fresh] = rng.choice(k, fresh.sum(), p=weights), rng.random(fresh.sum())
        if setting == "members":
            mixed = fresh & affected[home[0]]
            home[1:, mixed] = rng.integers(affected.sum(), size=(2, mixed.sum()))
            crossed = turn < share
            labels = np.where(crossed, home[new] + k * (affected[home[0]] & (kind == "gradual")), home[old])
            versions.append((keys, np.where(rng.random(rows) < slips, rng.choice(labels, rows), labels)))
            continue
        kept = np.where(fresh, 0, memory)[:, None]
        offsets = kept * offsets + np.sqrt(1 - kept**2) * rng.normal(size=offsets.shape)
        way = (turn < share) * 1.0 if kind == "gradual" else np.full(rows, share)
        points = structures[old][home[0]] * (1 - way[:, None]) + structures[new][home[0]] * way[:, None] + offsets
        labels = home[0] + k * ((way == 1) & affected[home[0]] & (kind == "gradual"))
        labels = np.where(rng.random(rows) < slips, rng.choice(labels, rows), labels)
        versions.append((keys, points * units, rng.permutation(2 * k)[labels]))
    if setting == "members":
        return of_members(versions, rng, 16 * real, rng.uniform(0.05, 0.25), expected, about | {"slips": slips})
    asked = max(2, k + int(rng.choice([-1, 0, 0, 2]))) * real
    return of_points(versions, setting == "keyed", asked, expected, about | {"dimensions": dimensions})


def _script(rng, kind, count):
    """As `_schedule`, with cuts anywhere and an uneven pace."""
    if kind == "none":
        return np.zeros(count, int), np.zeros(count), []
    if kind in ("gradual", "incremental"):
        start, stop = 0, 0
        while stop - start < 4:
            start, stop = np.sort(rng.integers(count, size=2))
        even = np.clip((np.arange(count) - start) / (stop - start), 0, 1)
        return np.ones(count, int), [even**2 * (3 - 2 * even), even**1.5, even**0.8][rng.integers(3)], [kind]
    story = "AB" if kind == "sudden" else rng.choice(["ABA", "ABAB", "ABCA"])
    cuts = np.sort(rng.choice(np.arange(1, count), len(story) - 1, replace=False))
    states = np.array(["ABC".index(letter) for letter in story])[np.searchsorted(cuts, np.arange(count), "right")]
    told = {"AB": "s", "ABA": "sr", "ABAB": "srr", "ABCA": "ssr"}[story]
    return states, np.ones(count), [{"s": "sudden", "r": "recurring"}[letter] for letter in told]


def _circles(rng, kind, states, paces, people, k, about, expected):
    """People sit round a ring that is cut into communities, and only some of them turn up in a version."""
    seats, turns = rng.random((3, people)), rng.random(people)
    cuts = np.cumsum(rng.dirichlet(np.full(k, 6)))
    region = 1.0 if about["all"] else cuts[1]
    inside = seats[0] < region
    seats[1:] = np.where(inside, seats[1:] * region, seats[0])
    turnout, newcomers = rng.choice([1, 0.95, 0.85]), rng.random() < 0.5
    versions = []
    for state, pace in zip(states, paces, strict=True):
        keys, crossed = np.arange(people), inside & (turns < pace) & (kind == "gradual")
        if kind == "incremental":  # the borders slide
            seat = np.where(inside, (seats[0] + pace * region / (k if about["all"] else 2) / 2) % region, seats[0])
        else:
            seat = np.where(crossed, seats[1], seats[0]) if kind == "gradual" else seats[state]
        labels = np.minimum(np.searchsorted(cuts, seat), k - 1) + k * crossed
        labels = np.where(rng.random(people) < 0.015, rng.permutation(labels), labels)
        here = rng.random(people) < turnout
        versions.append(((keys + people * (crossed & newcomers))[here], labels[here]))
    about |= {"turnout": turnout, "newcomers": newcomers}
    return of_members(versions, rng, int(rng.integers(10, 30)) * about["real"], rng.uniform(0, 0.3), expected, about)


def streams(seed, kind, setting):
    """Slanted, heavy-tailed clusters of unlike sizes among outliers, which jitter, shift together or take curves."""
    rng = np.random.default_rng([2, seed, KINDS.index(kind), SETTINGS.index(setting)])
    count, k, dimensions = int(rng.integers(6, 41)), int(rng.integers(2, 9)), int(rng.choice([1, 2, 3, 5, 10, 20]))
    rows = int(rng.choice([100, 200, 500, 1000, 2000, 5000], p=[0.15, 0.2, 0.25, 0.2, 0.15, 0.05]))
    states, paces, expected = _script(rng, kind, count)
    about = {"versions": count, "rows": rows, "k": k, "all": rng.random() < 0.5, "real": rng.random() < 0.7}
    if setting == "members":
        return _circles(rng, kind, states, paces, rows, k, about, expected)
    side = 7 * k ** (1 / dimensions) + 3
    centres, weights = rng.uniform(0, side, (k, dimensions)), rng.dirichlet(np.full(k, 4))
    shapes = np.linalg.qr(rng.normal(size=(k, dimensions, dimensions)))[0] * rng.uniform(0.4, 1.4, (k, 1, dimensions))
    together, freedom, outliers = rng.random() < 0.5, rng.choice([4, 8, 100]), rng.choice([0, 0.02])
    moves = rng.normal(size=(4, 1 if together else k, dimensions))
    moves *= rng.uniform(4, 9, (*moves.shape[:2], 1)) / np.linalg.norm(moves, axis=2, keepdims=True)
    moves[2] *= -np.sign((moves[1] * moves[2]).sum(axis=1, keepdims=True))
    moves = moves * (about["all"] | (np.arange(k) == rng.choice(k, p=weights)))[:, None]
    moves[0], bend = 0, moves[3] * rng.choice([0, 0.4]) * (dimensions > 1)
    jitter, versions = rng.choice([0, 0.05]), []
    homes, turns = rng.choice(k, 2 * rows, p=weights), rng.random(2 * rows)
    habits = rng.standard_t(freedom, (2 * rows, dimensions))
    for at, (state, pace) in enumerate(zip(states, paces, strict=True)):
        if setting == "keyed":  # the oldest keys leave as new ones join
            keys = np.arange(rows) + at * rows // 50
            home, turn = homes[keys], turns[keys]
            noise = 0.85 * habits[keys] + 0.5 * rng.normal(size=(rows, dimensions))
        else:
            keys = np.arange(int(rows * rng.uniform(0.7, 1.3))) + at * 2 * rows
            home, turn = rng.choice(k, len(keys), p=weights), rng.random(len(keys))
            noise = rng.standard_t(freedom, (len(keys), dimensions))
        points = (centres + jitter * rng.normal(size=centres.shape))[home] + np.einsum(
            "rij,rj->ri", shapes[home], noise
        )
        if kind == "gradual":
            points += moves[state][home] * (turn < pace)[:, None]
        else:
            points += (moves[state] * pace + bend * np.sin(np.pi * pace))[home]
        stray = rng.random(len(keys)) < outliers
        points[stray] = rng.uniform(-side, 2 * side, (stray.sum(), dimensions))
        versions.append((keys, 1000 + points, np.where(stray, -1, home)))
    asked = int(rng.integers(max(2, k - 2), k + 4)) * about["real"]
    about |= {"dimensions": dimensions, "together": together, "asked": asked}
    return of_points(versions, setting == "keyed", asked, expected, about)


GENERATORS = {"blobs": blobs, "streams": streams}
