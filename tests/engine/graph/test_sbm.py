import numpy as np
import pytest
from scipy import stats

from clusterql.engine.graph.sbm import sbm


def test_each_pair_comes_with_its_own_chance():
    chances, blocks, draws = np.array([[0.5, 0.1], [0.1, 0.9]]), np.repeat([0, 1], [3, 4]), 2000
    counts = np.zeros((7, 7))
    for seed in range(draws):
        graph = sbm([3, 4], chances.tolist(), seed)
        np.add.at(counts, (graph.source, graph.target), 1)
    expected = np.triu(chances[blocks][:, blocks], 1)
    assert (np.abs(counts - draws * expected) <= 4 * np.sqrt(draws * expected * (1 - expected))).all()


def test_certain_and_impossible_edges_over_many_kernel_calls():
    graph = sbm([700, 0, 1, 30], [[1, 1, 0, 0], [1, 1, 1, 1], [0, 1, 1, 1], [0, 1, 1, 0]])
    expected = [(a, b) for a in range(700) for b in range(a + 1, 700)] + [(700, b) for b in range(701, 731)]
    assert list(zip(graph.source.tolist(), graph.target.tolist(), strict=True)) == expected
    blocks = np.repeat(range(4), [700, 0, 1, 30])
    assert np.array_equal(graph.source_block, blocks[graph.source])
    assert np.array_equal(graph.target_block, blocks[graph.target])


@pytest.mark.parametrize(("size", "chance"), [(5_000_000, 1e-9), (10**9, 1e-14)])
def test_huge_sparse_blocks(size, chance):
    graph = sbm([size, size], [[chance, chance], [chance, chance]])
    expected = 2 * size**2 * chance
    assert abs(len(graph.source) - expected) < 4 * expected**0.5
    assert stats.kstest(np.append(graph.source, graph.target) / (2 * size), "uniform").pvalue > 0.001


@pytest.mark.parametrize("chance", [0, 1e-300, 5e-324])
def test_next_to_no_chance_gives_no_edge(chance):
    assert len(sbm([1000], [[chance]]).source) == 0
