"""Moving documents between clusters, and merging clusters, by what that does to the sum of the clusters' lengths."""

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.topics.inverted_index import candidates
from clusterql.engine.topics.sparse import Groups, Rows, groups_of, products, rows_of, summed

_NOISE = 1e-9
_NEIGHBOURS = 5


def centroids_of(documents: Rows, labels: Labels) -> tuple[Rows, Floats]:
    """The clusters' sums scaled to length 1, and their lengths before that."""
    sums = summed(documents, labels, int(labels.max()) + 1)
    lengths = sums.lengths()
    values = sums.values / np.repeat(np.where(lengths > 0, lengths, 1), sums.sizes)
    return rows_of(sums.offsets, sums.terms, values, sums.width), lengths


def move(documents: Rows, members: Ints, labels: Labels, options: Labels, rounds: int) -> tuple[Labels, Floats]:
    """Move `members` among their (members, few) `options`, which hold their labels, while that gains. Returns the
    labels and the clusters' lengths.

    A move's gain is exact if it is made alone (Hartigan 1975). A round makes all moves at once. If they spoil each
    other it makes the better half, and so on.
    """
    count, items = int(labels.max()) + 1, np.repeat(members, options.shape[1])
    everyone = np.arange(len(members))

    def measure(labels: Labels, changed: Bools) -> tuple[Floats, Floats]:
        starts, places = groups_of(np.where(changed[labels], labels, -1), count)
        partners = np.where(changed[options], options, -1).ravel()
        dots, lengths = products(documents, Groups(starts, members[places]), documents, partners, items)
        return dots.reshape(options.shape), lengths

    dots, lengths = measure(labels, np.ones(count + 1, np.bool_))
    for _ in range(rounds):
        own = (options == labels[:, None]).argmax(axis=1)
        home, hosts = lengths[labels], lengths[options]
        joining = np.sqrt(hosts**2 + 2 * dots + 1) - hosts
        joining[(options < 0) | (options == labels[:, None])] = -np.inf
        best = joining.argmax(axis=1)
        gains = joining[everyone, best] + np.sqrt(np.maximum(home**2 - 2 * dots[everyone, own] + 1, 0)) - home
        movers = np.flatnonzero((gains > _NOISE) & (np.bincount(labels)[labels] > 1))
        movers = movers[np.argsort(-gains[movers], kind="stable")]
        while len(movers):
            trial, changed = labels.copy(), np.zeros(count + 1, np.bool_)
            trial[movers] = options[movers, best[movers]]
            changed[labels[movers]] = changed[trial[movers]] = True
            new_dots, new_lengths = measure(trial, changed)
            gain = (new_lengths - lengths)[changed[:-1]].sum()
            if gain > gains[movers].sum() / 4 and new_lengths[changed[:-1]].all():
                break
            movers = movers[: len(movers) // 2]
        if not len(movers):
            break
        labels = trial
        dots, lengths = np.where(changed[options], new_dots, dots), np.where(changed[:-1], new_lengths, lengths)
    return labels, lengths


def refine(documents: Rows, labels: Labels, rounds: int) -> tuple[Labels, Floats]:
    """`move`, with the centroids nearest to each document as its options."""
    near = candidates(documents, centroids_of(documents, labels)[0], 3)
    options = np.column_stack([labels, np.where(near == labels[:, None], -1, near)])
    return move(documents, np.arange(len(labels)), labels, options, rounds)


def cheap_merges(documents: Rows, labels: Labels) -> list[tuple[float, int, int]]:
    """(loss, cluster, cluster) by rising loss. Each cluster is tried with its neighbours and with the next shorter."""
    centroids, lengths = centroids_of(documents, labels)
    count, order = len(lengths), np.argsort(lengths, kind="stable")
    shorter = np.full(count, -1)
    shorter[order[1:]] = order[:-1]
    others = np.column_stack([candidates(centroids, centroids, _NEIGHBOURS), shorter])
    first, second = np.repeat(np.arange(count), others.shape[1]), others.ravel()
    valid = (second >= 0) & (first != second)
    first, second = first[valid], second[valid]
    cosines = products(centroids, Groups(np.arange(count + 1), np.arange(count)), centroids, second, first)[0]
    a, b = lengths[first], lengths[second]
    losses = a + b - np.sqrt(a * a + b * b + 2 * a * b * cosines)
    return sorted(zip(losses.tolist(), first.tolist(), second.tolist(), strict=True))
