"""A weighted graph in compressed sparse rows, as every graph method reads it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.graph.edge_list import EdgeList, row_blocks, running_total, sort_edges
from clusterql.engine.jit import lean_kernel
from clusterql.errors import InputError

MOST_EDGES = 2**31 - 1
_LIGHTEST = 1e-36  # keeps a positive weight positive in float32


@dataclass(frozen=True, eq=False)
class Graph:
    """Node v's neighbours are `neighbours[offsets[v]:offsets[v + 1]]`, in rising order.

    The rows are symmetric even in a directed graph, where u and v are tied by the sum of u -> v and v -> u: directed
    modularity needs the direction only in `strengths`. The rows leave out self-loops and edges of weight zero, which
    tie nothing together; `edge_list` has every edge, with its direction and its exact weight.
    """

    offsets: Ints  # (nodes + 1,) int64
    neighbours: Ints  # int32
    weights: Floats  # float32, positive, in multiples of `units`
    # (nodes, 2) float64: the weight that leaves and that enters each node, self-loops included, in those units.
    # An undirected edge goes half each way, so a row adds up to the node's degree and a column to the total weight.
    strengths: Floats
    units: Floats  # by node, and the same throughout a section
    directed: bool
    edge_list: EdgeList
    sections: Ints  # where each of the separate graphs that it holds begins, and where the last ends

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def unit(self) -> float:
        """Of a graph that has one section."""
        return float(self.units[0])

    @property
    def section_of(self) -> Ints:
        """By node."""
        return np.arange(len(self.sections) - 1).repeat(np.diff(self.sections))

    def section_sums(self, values: Floats) -> Floats:
        """Of values by node."""
        return np.add.reduceat(values, self.sections[:-1])

    @classmethod
    def from_edges(
        cls,
        nodes: int,
        source: Ints,
        target: Ints,
        weight: Floats | None = None,
        directed: bool = False,
        sections: Ints | None = None,
    ) -> "Graph":
        """The graph on nodes 0..nodes-1. Repeated edges add up, and the order of the edges makes no difference.

        Each of the `sections` must have an edge, and no edge may join two.
        """
        _check(nodes, source, target, weight)
        nodes, directed = int(nodes), bool(directed)
        given = np.empty(0) if weight is None else weight
        edges = sort_edges(
            nodes, _frozen(source, np.int32), _frozen(target, np.int32), _frozen(given, np.float64), directed
        )
        sections = np.array([0, nodes]) if sections is None else sections
        units = _choose_units(edges.weights, edges.offsets[sections[:-1]]).repeat(np.diff(sections))
        degrees, strengths = np.zeros((nodes, 2), np.int32), np.zeros((nodes, 2))
        for start, stop in row_blocks(edges.offsets):
            runtime.checkpoint("building the graph")
            _weigh_nodes(edges, units, start, stop, degrees, strengths)
        if not directed:
            strengths[:, 0] = strengths[:, 1] = (strengths[:, 0] + strengths[:, 1]) / 2
        return cls(*_mirror(edges, units, degrees, directed), strengths, units, directed, edges, sections)

    def edges(self) -> tuple[Ints, Ints, Floats]:
        """Each merged edge once, as source, target and weight in the user's units, sorted by source and target."""
        offsets, targets, weights = self.edge_list
        sources = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(offsets))
        return sources, targets.copy(), weights.copy() if len(weights) else np.ones(len(targets))


def _check(nodes: int, source: Ints, target: Ints, weight: Floats | None) -> None:
    if len(source) != len(target) or (weight is not None and len(weight) != len(source)):
        raise InputError("Sources, targets and weights differ in length. Give one of each for every edge.")
    if max(nodes, len(source)) > MOST_EDGES:
        raise InputError(f"A graph can have at most {MOST_EDGES:,} nodes and as many edges. Filter the edges first.")
    if not len(source):
        return
    if min(source.min(), target.min()) < 0 or max(source.max(), target.max()) >= nodes:
        raise InputError(f"An edge ends outside the graph's {nodes} nodes. Number the nodes from 0.")
    if weight is not None and not 0 <= weight.min() <= weight.max() < math.inf:
        edge = np.argmin(np.isfinite(weight) & (weight >= 0))
        raise InputError(
            f"The edge from {source[edge]} to {target[edge]} weighs {weight[edge]}. "
            "Weights must be finite and not negative: change or remove it."
        )


def _frozen(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A contiguous read-only view, so that the kernels compile for one type whatever the caller holds."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _choose_units(weights: Floats, firsts: Ints) -> Floats:
    """For the edges from each of `firsts` on: the lightest weight times a power of two, near the heaviest.

    Dividing by it cancels any factor common to all weights, keeps counts exact, and leaves nothing that could overflow.
    """
    if not len(weights):
        return np.ones(len(firsts))
    heaviest = np.maximum.reduceat(weights, firsts)
    if heaviest.max() == math.inf:
        raise InputError("The weights of a repeated edge add up to more than a DOUBLE holds. Scale the weights down.")
    lightest = np.minimum.reduceat(weights if weights.min() else np.where(weights > 0, weights, math.inf), firsts)
    return np.where(heaviest > 0, np.ldexp(np.frexp(lightest)[0], np.frexp(heaviest)[1]), 1.0)


def _mirror(edges: EdgeList, units: Floats, degrees: Ints, directed: bool) -> tuple[Ints, Ints, Floats]:
    """List each edge under both ends: in each row, first the edges that enter the node, then those that leave."""
    offsets = running_total(degrees[:, 0] + degrees[:, 1])
    neighbours = np.empty(offsets[-1], np.int32)
    weights = np.empty(offsets[-1], np.float32) if len(edges.weights) else np.ones(offsets[-1], np.float32)

    def fill(entering: bool) -> None:
        cursors = offsets[:-1] + (0 if entering else degrees[:, 1])
        for start, stop in row_blocks(edges.offsets):
            runtime.checkpoint("building the graph")
            _fill_rows(edges, units, entering, start, stop, cursors, neighbours, weights)

    fill(True)
    fill(False)
    if not directed:  # the edges that enter come from smaller nodes, so the rows are sorted already
        return offsets, neighbours, weights
    joined = np.zeros_like(offsets), np.empty_like(neighbours), np.empty_like(weights)
    for start, stop in row_blocks(offsets):
        runtime.checkpoint("building the graph")
        _join_directions(offsets, degrees, neighbours, weights, start, stop, *joined)
    return joined[0], joined[1][: joined[0][-1]], joined[2][: joined[0][-1]]


@lean_kernel
def _weigh_nodes(edges: EdgeList, units: Floats, start: int, stop: int, degrees: Ints, strengths: Floats) -> None:
    for source in range(start, stop):
        for edge in range(edges.offsets[source], edges.offsets[source + 1]):
            target = edges.targets[edge]
            weight = edges.weights[edge] if len(edges.weights) else 1.0
            strengths[source, 0] += weight / units[source]
            strengths[target, 1] += weight / units[source]
            if target != source and weight > 0:
                degrees[source, 0] += 1
                degrees[target, 1] += 1


@lean_kernel
def _fill_rows(
    edges: EdgeList,
    units: Floats,
    entering: bool,
    start: int,
    stop: int,
    cursors: Ints,
    neighbours: Ints,
    weights: Floats,
) -> None:
    for source in range(start, stop):
        for edge in range(edges.offsets[source], edges.offsets[source + 1]):
            target = edges.targets[edge]
            if target == source or (len(edges.weights) and edges.weights[edge] == 0):
                continue
            row = target if entering else source
            neighbours[cursors[row]] = source if entering else target
            if len(edges.weights):
                weights[cursors[row]] = max(edges.weights[edge] / units[source], _LIGHTEST)
            cursors[row] += 1


@lean_kernel
def _join_directions(
    offsets: Ints, degrees: Ints, neighbours: Ints, weights: Floats, start: int, stop: int,
    new_offsets: Ints, new_neighbours: Ints, new_weights: Floats,
) -> None:  # fmt: skip
    """Merge each row's two sorted halves."""
    size = new_offsets[start]
    for node in range(start, stop):
        left, end = offsets[node], offsets[node + 1]
        right = middle = left + degrees[node, 1]
        while left < middle or right < end:
            if right == end or (left < middle and neighbours[left] <= neighbours[right]):
                entry, left = left, left + 1
            else:
                entry, right = right, right + 1
            if size > new_offsets[node] and new_neighbours[size - 1] == neighbours[entry]:
                new_weights[size - 1] += weights[entry]
            else:
                new_neighbours[size], new_weights[size] = neighbours[entry], weights[entry]
                size += 1
        new_offsets[node + 1] = size
