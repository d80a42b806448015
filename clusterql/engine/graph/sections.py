"""Separate graphs side by side in one, so that thousands of small ones take one search and not one each.

Each must get the answer that it would get alone. So whatever a search draws, counts or stops on is by section.
"""

from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Bools, Ints, Labels
from clusterql.engine.jit import lean_kernel, unsigned

SMALL = 4096  # the most nodes, and the most neighbours, of a graph that may be searched beside others


class Sections(NamedTuple):
    bounds: Ints  # section s has the nodes from bounds[s] to bounds[s + 1], and at least one
    active: Bools  # whether the search still works on it
    small: bool  # if not, there is one section

    @classmethod
    def whole(cls, nodes: int) -> "Sections":
        return cls(np.array([0, nodes]), np.ones(1, np.bool_), False)

    def by_node(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(self.bounds[1:] - self.bounds[:-1])

    def among_active(self, nodes: Ints) -> Ints:
        return nodes if self.active.all() else nodes[self.by_node(self.active)[nodes]]

    def shuffled(self, random: np.random.Generator) -> Ints:
        """A random order of the active nodes. A large graph keeps short runs of nodes together, as their rows are."""
        nodes = int(self.bounds[-1])
        if self.small:
            order = np.arange(nodes, dtype=np.int32)
            _shuffle_each(order, self.bounds, int(random.random() * 2**52))
            return self.among_active(order)
        run = min(nodes // 4096 + 1, 16)
        firsts = random.permutation(-(-nodes // run)).astype(np.int32) * np.int32(run)
        order = (firsts[:, None] + np.arange(run, dtype=np.int32)).ravel()
        return order[order < nodes]

    def stage(self, random: np.random.Generator) -> np.random.Generator:
        """For a stage that lasts until all sections are done, so that later draws do not depend on when that is."""
        return random.spawn(1)[0] if self.small else random

    def merged(self, labels: Labels, communities: int) -> "Sections":
        """Over the communities, numbered by first appearance. A section in which nothing merged is done."""
        bounds = np.concatenate((labels[self.bounds[:-1]], [communities]))
        lost = self.bounds - bounds
        return Sections(bounds, lost[1:] > lost[:-1], self.small)

    def changed(self, labels: Labels, before: Labels) -> "Sections":
        """With those active in which two labellings, both numbered by first appearance, differ."""
        shift, firsts = labels - before, self.bounds[:-1]
        return self._replace(active=np.minimum.reduceat(shift, firsts) != np.maximum.reduceat(shift, firsts))


@lean_kernel
def _shuffle_each(order: Ints, bounds: Ints, seed: int) -> None:
    """Fisher and Yates's shuffle, by SplitMix64, which starts anew in each section."""
    for section in range(len(bounds) - 1):
        first, state = bounds[section], unsigned(seed)
        for place in range(first + 1, bounds[section + 1]):
            state += unsigned(0x9E3779B97F4A7C15)
            bits = (state ^ state >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> unsigned(27)) * unsigned(0x94D049BB133111EB)
            other = first + np.int64((bits >> unsigned(32)) * unsigned(place - first + 1) >> unsigned(32))
            order[place], order[other] = order[other], order[place]
