"""The search for TICC's states: starts, splits and merges.

It runs on draft states, whose covariances are shrunk toward their diagonal in place of a lasso that costs dozens of
eigendecompositions. The mean tells nothing of states that differ in correlation alone, so a state is split by cutting
it into pieces and comparing their lagged covariances too.
"""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.cuts import principal_cut
from clusterql.engine.gaussians import LEAST_VARIANCE, PRIOR_SCATTER, Densities
from clusterql.engine.series.hmm_passes import Steps
from clusterql.engine.series.hmm_starts import moving_average
from clusterql.engine.series.hmm_training import in_order_of_appearance
from clusterql.engine.series.ticc_lasso import whole
from clusterql.engine.series.ticc_moments import LaggedMoments
from clusterql.engine.series.ticc_path import Path, Predictors, best_path
from clusterql.engine.vectors.kmeans import kmeans

ROUNDS = 8
LEAST_GAIN = 2e-3  # per step, for which another round or a move is made
LEAST_SHRINKAGE = 0.02
SAMPLE_STEPS, SAMPLE_STEPS_PER_STATE, STRETCH = 8000, 1000, 100
PIECES = (30, 12, 80)  # lengths in steps, one for each start in turn
MOST_PIECES, MOST_FEATURES = 300, 2**23  # from which a split is judged; the features of all pieces
BRIEF_UP_TO = 1000  # steps; such series come by the thousand


@dataclass(frozen=True)
class Drafter:
    """Fits draft states to one set of steps."""

    steps: Steps
    window: int
    spread: Floats  # (channels,), 0 where constant
    blur: Floats  # (channels,), the variance that is added to every state when steps are labelled
    switch_penalty: float

    def moments(self, labels: Labels) -> LaggedMoments:
        """With the floor under each variance that `gaussians.Ridge` gives."""
        moments = LaggedMoments.of(self.steps, labels, self.window)
        floor = self.spread**2 * (PRIOR_SCATTER / moments.counts[:, None] + LEAST_VARIANCE) + (self.spread == 0)
        np.einsum("sii->si", moments.covariances[:, 0])[:] += floor
        return moments

    def covariances(self, moments: LaggedMoments) -> Floats:
        covariances = whole(moments.covariances)
        size, diagonal = covariances.shape[1], np.einsum("sii->si", covariances)
        variances = diagonal + np.tile(self.blur, self.window)
        covariances *= np.minimum(moments.counts / (moments.counts + size), 1 - LEAST_SHRINKAGE)[:, None, None]
        diagonal[:] = variances
        return covariances

    def fitness(self, moments: LaggedMoments) -> Floats:
        """The log-likelihood of each state's own steps, up to a constant for each step."""
        return -0.5 * moments.counts * np.linalg.slogdet(self.covariances(moments))[1] / self.window

    def label(self, moments: LaggedMoments, steps: Steps) -> Path:
        path = best_path(Predictors(moments.means, self.covariances(moments)), steps, self.switch_penalty)
        return Path(in_order_of_appearance(path.labels)[0], path.score)

    def refine(self, labels: Labels, rounds: int = ROUNDS) -> Path:
        path = Path(in_order_of_appearance(labels)[0], -np.inf)
        for _ in range(rounds):
            earlier, path = path, self.label(self.moments(path.labels), self.steps)
            if path.score < earlier.score + self.least_gain or np.array_equal(path.labels, earlier.labels):
                break
        return path

    @property
    def least_gain(self) -> float:
        return LEAST_GAIN * len(self.steps)


def search(drafter: Drafter, k: int, seed: int, restarts: int | None) -> Labels:
    """The best of several starts on a sample, improved by moves, and carried over to all steps."""
    random = np.random.default_rng(seed % 2**64)
    sample = _sampled(drafter, k, random)[0]
    brief = len(sample.steps) <= BRIEF_UP_TO
    paths = [sample.refine(_start(sample, k, number, random)) for number in range(restarts or (2 if brief else 6))]
    path = max(paths, key=lambda path: path.score)
    for _ in range(0 if brief else 2 * k):
        if (moved := _move(sample, path, k, tries=4)) is None:
            break
        path = moved
    if sample is drafter:
        return path.labels
    return drafter.refine(drafter.label(sample.moments(path.labels), drafter.steps).labels).labels


def better_labels(drafter: Drafter, labels: Labels, k: int) -> Labels | None:
    """Labels that the most promising move improves, if it does. Nothing here is random."""
    sample, chosen = _sampled(drafter, k, np.random.default_rng(0))
    moved = _move(sample, sample.refine(labels[chosen], 2), k, tries=1)
    return drafter.label(sample.moments(moved.labels), drafter.steps).labels if moved else None


def merged(drafter: Drafter, labels: Labels) -> Labels:
    """With those two states as one whose merging costs least."""
    moments = drafter.moments(labels)
    apart = drafter.fitness(moments)
    firsts, seconds = np.triu_indices(len(apart), 1)
    switches = np.zeros((len(apart) + 1, len(apart) + 1))
    at = np.flatnonzero((labels[1:] != labels[:-1]) & ~drafter.steps.opens[1:])
    np.add.at(switches, (labels[at], labels[at + 1]), 1)
    gains = drafter.switch_penalty * (switches + switches.T)[firsts, seconds] - apart[firsts] - apart[seconds]
    for start, stop in runtime.blocks(len(gains), 16):
        runtime.checkpoint("comparing states")
        gains[start:stop] += drafter.fitness(moments.pooled(firsts[start:stop], seconds[start:stop]))
    best = gains.argmax()
    return in_order_of_appearance(np.where(labels == seconds[best], np.int32(firsts[best]), labels))[0]


def _sampled(drafter: Drafter, k: int, random: np.random.Generator) -> tuple[Drafter, Ints]:
    """Evenly spread stretches of a long input, and their steps."""
    steps, count = drafter.steps, max(SAMPLE_STEPS, SAMPLE_STEPS_PER_STATE * k) // STRETCH
    if len(steps) < 1.5 * count * STRETCH:
        return drafter, np.arange(len(steps))
    sample, chosen = steps.stretches(count, STRETCH, random)
    return replace(drafter, steps=sample), chosen


def _move(drafter: Drafter, path: Path, k: int, tries: int) -> Path | None:
    """The first better path that splitting a state gives, with two merged again if that makes more than k."""
    states = int(path.labels.max()) + 1
    if k == 1:
        return None
    splits = [split for state in range(states) if (split := _split(drafter, path.labels, state, PIECES[0]))]
    for _, half in sorted(splits, key=lambda split: -split[0])[:tries]:
        rival = drafter.refine(np.where(half, np.int32(states), path.labels), 3)
        if rival.labels.max() >= k:
            if np.array_equal(labels := merged(drafter, rival.labels), path.labels):
                continue
            rival = drafter.refine(labels)
        if rival.score > path.score + drafter.least_gain:
            return rival
    return None


def _start(drafter: Drafter, k: int, number: int, random: np.random.Generator) -> Labels:
    """In turn: k-means on the steps' values, and splits of the whole until there are k states."""
    length = PIECES[number // 2 % len(PIECES)]
    if number % 2 == 0:
        points: Floats = drafter.steps.columns.T / np.where(drafter.spread > 0, drafter.spread, 1)
        points = moving_average(points, min(length, len(points) // (4 * k) + 1) if number else 1)
        return kmeans(points, k, seed=int(random.integers(2**31)), restarts=1, max_iterations=10).labels
    length = int(length * random.uniform(0.8, 1.25))
    labels = np.zeros(len(drafter.steps), np.int32)
    splits = {0: _split(drafter, labels, 0, length)}
    for new in range(1, k):
        if not (possible := {state: split for state, split in splits.items() if split}):
            break
        state = max(possible, key=lambda state: possible[state][0])
        labels[possible[state][1]] = new
        if new < k - 1:
            splits |= {part: _split(drafter, labels, part, length) for part in (state, new)}
    return labels


def _split(drafter: Drafter, labels: Labels, state: int, length: int) -> tuple[float, Bools] | None:
    """What a split of this state promises, and the steps that would leave it."""
    runtime.checkpoint("splitting a state")
    members = np.flatnonzero(labels == state)
    if len(members) < 2:
        return None
    most = min(MOST_PIECES, MOST_FEATURES // (drafter.window * len(drafter.spread) ** 2))
    length = max(min(length, len(members) // 6), -(-len(members) // most))
    opens = drafter.steps.opens[members] | (np.diff(members, prepend=-2) > 1)
    own = replace(drafter, steps=Steps(drafter.steps.columns.take(members, axis=1), opens))
    together = own.moments(np.zeros(len(members), np.int32))
    # Whitened, every mean and covariance of a piece has about the same sampling error.
    single = together.covariances[:, 0] + np.diag(drafter.blur)
    whitened = Densities.of(together.means, single).whiteners[0] @ (own.steps.columns - together.means.T)
    pieces = (np.arange(len(members)) * (len(members) // length) // len(members)).astype(np.int32)
    moments = LaggedMoments.of(Steps(whitened, opens), pieces, drafter.window)
    moments.covariances[:, 0] *= 0.5**0.5  # this block holds each pair twice
    features = np.column_stack([moments.means, np.arcsinh(moments.covariances.reshape(len(moments.means), -1))]).T
    if (cut := principal_cut(features)) is None or (sides := cut.beyond(features)[pieces]).all() or not sides.any():
        return None
    gain = own.fitness(own.moments(sides.astype(np.int32))).sum() - own.fitness(together)[0]
    half = np.zeros(len(labels), np.bool_)
    half[members[sides]] = True
    return float(gain), half
