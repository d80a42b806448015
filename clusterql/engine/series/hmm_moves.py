"""Ways out of a local optimum: merge two states and split a third (after Ueda et al. 2000, "SMEM algorithm").

Moves act on a path and are ranked by what they do to its own likelihood, which is cheap to estimate. EM has the last
word. Nothing here is random, so a path that was once found to need no move is always found so.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.cuts import Cut, principal_cut
from clusterql.engine.gaussians import Densities, Moments, as_columns
from clusterql.engine.series.hmm_training import Counts, Trainer, normalized

SPLIT_SAMPLE = 600  # steps of a state from which its split is judged
MERGES_WEIGHED = 4


@dataclass(frozen=True)
class Merge:
    gain: float  # in log-likelihood; usually below 0
    kept: int
    freed: int

    def apply(self, labels: Labels) -> Labels:
        return np.where(labels == self.freed, np.int32(self.kept), labels)


@dataclass(frozen=True)
class Split:
    gain: float
    state: int
    cut: Cut  # in the units of `Trainer.points`

    def apply(self, trainer: Trainer, labels: Labels, new_state: int) -> Labels:
        labels = labels.copy()
        for start, stop in trainer.steps.blocks(2, full=False):
            runtime.checkpoint("splitting a state")
            members = start + np.flatnonzero(labels[start:stop] == self.state)
            labels[members[self.cut.beyond(trainer.points(members).T)]] = new_state
        return labels


def best_move(trainer: Trainer, labels: Labels, k: int, least_gain: float) -> Labels | None:
    """The path with a state split if it has fewer than k, or else with a merge and a split if they promise enough."""
    states = int(labels.max()) + 1
    if states == k < 3:
        return None
    splits = [split for state in range(states) if (split := _split(trainer, labels, state))]
    if states < k:
        return max(splits, key=lambda split: split.gain).apply(trainer, labels, states) if splits else None
    moves = [
        (merge.gain + split.gain, merge, split)
        for merge in merges(trainer, labels)
        for split in splits
        if split.state not in (merge.kept, merge.freed)
    ]
    if not moves:
        return None
    gain, merge, split = max(moves, key=lambda move: move[0])
    return split.apply(trainer, merge.apply(labels), merge.freed) if gain > least_gain else None


def merges(trainer: Trainer, labels: Labels) -> list[Merge]:
    """The few merges that cost least, best first."""
    counts = trainer.tally(labels)
    moments = counts.moments
    apart = _fitness(trainer, moments)
    firsts, seconds = np.triu_indices(len(apart), 1)
    gains = -apart[firsts] - apart[seconds]
    for start, stop in runtime.blocks(len(gains), 32):
        runtime.checkpoint("comparing states")
        gains[start:stop] += _fitness(trainer, moments[firsts[start:stop]] + moments[seconds[start:stop]])
    weighed = [
        Merge(gains[pair] + _path_gain(counts, firsts[pair], seconds[pair]), int(firsts[pair]), int(seconds[pair]))
        for pair in np.argsort(-gains, kind="stable")[:MERGES_WEIGHED]
    ]
    return sorted(weighed, key=lambda merge: -merge.gain)


def _split(trainer: Trainer, labels: Labels, state: int) -> Split | None:
    runtime.checkpoint("comparing states")
    members = np.flatnonzero(labels == state)
    sample = members[:: len(members) // SPLIT_SAMPLE + 1]
    points = trainer.points(sample).T
    if (cut := principal_cut(points)) is None:
        return None
    sides = cut.beyond(points)
    weights = np.array([~sides, sides], dtype=np.float64) * (len(members) / len(sample))
    columns = as_columns(trainer.steps.columns.T[sample])
    halves = Moments.of(columns, 0, weights, np.tile(columns[:, 0], (2, 1)), trainer.full)
    gain = _fitness(trainer, halves).sum() - _fitness(trainer, halves[:1] + halves[1:])[0]
    # The path now has to tell the halves apart, which costs little if the step before gives the answer away.
    before = labels[sample - 1]
    contexts = np.where(before == state, cut.beyond(trainer.points(sample - 1).T), before + 2)
    choices = np.bincount(2 * contexts + sides, minlength=2 * contexts.max() + 2).reshape(-1, 2)
    return Split(gain + _log_probability(choices) * len(members) / len(sample), state, cut)


def _fitness(trainer: Trainer, moments: Moments) -> Floats:
    """The log-likelihood of each component's points under their own Gaussian, up to a constant for each point."""
    return moments.counts * Densities.of(*trainer.gaussians(moments)).log_peaks


def _path_gain(counts: Counts, kept: int, freed: int) -> float:
    flows = counts.flows.copy()
    for side in (flows, flows.T):
        side[kept] += side[freed]
        side[freed] = 0
    return _log_probability(flows) - _log_probability(counts.flows)


def _log_probability(choices: Floats | Ints) -> float:
    """Of choices counted by (context, outcome), under their own frequencies."""
    return float((choices * np.log(normalized(choices + 1e-9))).sum())
