"""Graphs for the tests, as (nodes, source, target) or with weights as well."""

import igraph
import numpy as np

from tests import data


def real(name):
    edges = data.columns(f"{name}_edges")
    ids, codes = np.unique(np.concatenate([edges["source"], edges["target"]]), return_inverse=True)
    return len(ids), *np.split(codes.astype(np.int32), 2)


def messy(seed):
    """A small weighted graph with isolated nodes, self-loops, repeated edges and weights of zero."""
    random = np.random.default_rng(seed)
    nodes = int(random.integers(2, 80))
    source, target = random.integers(0, nodes, (2, random.integers(4, 4 * nodes)), dtype=np.int32)
    return nodes, source, target, random.exponential(size=len(source)) * (random.random(len(source)) > 0.1)


def planted(truth, degree=16, mixing=0.1, seed=0):
    """Each node sends `degree / 2` edges, the share `mixing` of them anywhere and the rest to its own community."""
    random = np.random.default_rng(seed)
    members, sizes = np.argsort(truth, kind="stable"), np.bincount(truth)
    source = np.arange(len(truth)).repeat(degree // 2)
    near = members[(sizes.cumsum() - sizes)[truth[source]] + random.integers(0, sizes[truth[source]])]
    target = np.where(random.random(len(source)) < mixing, random.integers(0, len(truth), len(source)), near)
    return len(truth), source, target


def peer(nodes, source, target, directed=False):
    return igraph.Graph(nodes, np.column_stack([source, target]).tolist(), directed=directed)
