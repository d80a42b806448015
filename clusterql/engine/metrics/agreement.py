"""How far two labellings of the same items agree. Labels are any integers; each distinct one is a class.

AMI is from Vinh, Epps and Bailey (2010), and ARI from Hubert and Arabie (1985). Mutual information is normalized by the
arithmetic mean of the two entropies, as scikit-learn does it. The contingency table stays sparse.
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.labels import dense, pair_counts


class Contingency:
    def __init__(self, first: Ints, second: Ints) -> None:
        (_, rows), (classes, columns) = dense(first), dense(second)
        _, self.column, self.cells = pair_counts(rows, columns, len(classes))
        self.row_sizes, self.column_sizes = np.bincount(rows), np.bincount(columns)
        self.items = len(rows)

    @property
    def identical(self) -> bool:
        return len(self.cells) == len(self.row_sizes) == len(self.column_sizes)

    def entropy(self, sizes: Ints) -> float:
        shares = np.sort(sizes) / self.items  # sorted, so that the sum does not depend on the labels' names
        return float(-(shares * np.log(shares)).sum())

    def information(self) -> tuple[float, float]:
        """The mutual information, and the mean of the two entropies."""
        both = self.entropy(self.row_sizes) + self.entropy(self.column_sizes)
        return max(both - self.entropy(self.cells), 0.0), both / 2


def nmi(first: Ints, second: Ints) -> float:
    table = Contingency(first, second)
    mutual, entropy = table.information()
    return 1.0 if table.identical else mutual / entropy


def ami(first: Ints, second: Ints) -> float:
    table = Contingency(first, second)
    if table.identical:
        return 1.0
    mutual, entropy = table.information()
    expected = _expected_information(table)
    return (mutual - expected) / (entropy - expected)


def ari(first: Ints, second: Ints) -> float:
    table = Contingency(first, second)
    if table.identical:
        return 1.0
    cells, rows, columns = (int((s * (s - 1)).sum()) for s in (table.cells, table.row_sizes, table.column_sizes))
    pairs = table.items * (table.items - 1)
    return 2 * (cells * pairs - rows * columns) / ((rows + columns) * pairs - 2 * rows * columns)


def purity(truth: Ints, clusters: Ints) -> float:
    table = Contingency(truth, clusters)
    largest = np.zeros(len(table.column_sizes), np.int64)
    np.maximum.at(largest, table.column, table.cells)
    return float(largest.sum() / table.items)


def _expected_information(table: Contingency) -> float:
    """The mean mutual information of random labellings with these class sizes.

    A cell's count is hypergeometric. Classes of equal size are summed at once, and counts over ten deviations from the
    mean are left out, so 100,000 classes cost no more than their few hundred distinct sizes.
    """
    items = table.items
    sizes, repeats = np.unique(table.column_sizes, return_counts=True)
    other = sizes.astype(np.float64)[:, None]
    total = 0.0
    for size, times in zip(*np.unique(table.row_sizes, return_counts=True), strict=True):
        runtime.checkpoint()
        mean = size * other / items
        margin = 10 * np.sqrt(mean) + 15
        least = np.maximum(np.maximum(size + other - items, np.floor(mean - margin)), 0)
        most = np.minimum(np.minimum(size, other), np.ceil(mean + margin))
        counts = least + np.arange(int((most - least).max()) + 1)
        # Each probability follows from the one before, so no factorial of a huge number is rounded.
        with np.errstate(all="ignore"):
            ratios = np.log((size - counts + 1) * (other - counts + 1) / (counts * (items - size - other + counts)))
            ratios[:, 0] = 0
            logs = np.cumsum(np.where(counts <= most, ratios, -np.inf), axis=1)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        gains = counts * np.log(np.maximum(counts, 1) / mean)
        total += times * (repeats @ ((weights * gains).sum(axis=1) / weights.sum(axis=1)))
    return float(total / items)
