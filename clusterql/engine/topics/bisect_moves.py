"""Moving documents between clusters, and merging clusters, by what that does to the sum of the clusters' lengths."""

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.topics.inverted_index import candidates
from clusterql.engine.topics.sparse import Groups, Rows, each_alone, groups_of, products, summed

_NOISE = 1e-9
_OPTIONS = 3
_NEIGHBOURS = 5
_HOPELESS = 0.5  # an option that gives less than this share of what leaving costs is not measured again
_EXACT_WORK = 10**9  # cells x clusters, beyond which options are sought by the centroids' heavier terms alone


def centroids_of(documents: Rows, labels: Labels) -> tuple[Rows, Floats]:
    """The clusters' sums scaled to length 1, and their lengths before that."""
    sums = summed(documents, labels, int(labels.max()) + 1)
    lengths = sums.lengths()
    return sums.divided(lengths), lengths


def outlines(documents: Rows, centroids: Rows) -> Rows:
    """What stands for the centroids when neighbours are sought."""
    if len(documents.terms) * centroids.height <= _EXACT_WORK:
        return centroids
    return centroids.only(centroids.values >= np.repeat(0.99 / np.sqrt(centroids.sizes), centroids.sizes))


def options_for(documents: Rows, centroids: Rows, labels: Labels) -> Labels:
    """(documents, few): each one's own cluster, and others near it or -1."""
    near = candidates(documents, outlines(documents, centroids), _OPTIONS)
    return np.column_stack([labels, np.where(near == labels[:, None], -1, near)])


def move(
    documents: Rows, members: Ints, labels: Labels, options: Labels, rounds: int, lazy: bool = False
) -> tuple[Labels, Floats]:
    """Move `members` among their `options`, which hold their labels, while that gains. Returns the labels and the
    clusters' lengths.

    A move's gain is exact if it is made alone (Hartigan 1975). A round makes all moves at once. If they spoil each
    other it makes the better half, and so on. If `lazy`, nothing moves unless some document is nearer to another
    centroid than to its own.
    """
    count, active = int(labels.max()) + 1, np.arange(len(members))

    def measure(labels: Labels, changed: Bools) -> tuple[Floats, Floats]:
        starts, places = groups_of(np.where(changed[labels], labels, -1), count)
        partners, items = np.where(changed[options], options, -1), np.repeat(members[active], options.shape[1])
        dots, lengths = products(documents, Groups(starts, members[places]), documents, partners.ravel(), items)
        return dots.reshape(options.shape), lengths

    dots, lengths = measure(labels, np.ones(count + 1, np.bool_))
    cosines = dots / lengths[options]
    if lazy and np.array_equal(cosines.max(axis=1), cosines[options == labels[:, None]]):
        return labels, lengths
    for _ in range(rounds):
        homes = labels[active]
        own, home, hosts = options == homes[:, None], lengths[homes], lengths[options]
        leaving = home - np.sqrt(np.maximum(home**2 - 2 * dots[own] + 1, 0))
        joining = np.where(own | (options < 0), -1, np.sqrt(hosts**2 + 2 * dots + 1) - hosts)
        hopeful = joining >= _HOPELESS * leaving[:, None]
        rows = np.flatnonzero(hopeful.any(axis=1))
        best = joining[rows].argmax(axis=1)
        gains, targets = joining[rows, best] - leaving[rows], options[rows, best]
        active, options, dots = active[rows], np.where(hopeful | own, options, -1)[rows], dots[rows]

        movers = np.flatnonzero((gains > _NOISE) & (np.bincount(labels)[labels[active]] > 1))
        movers = movers[np.argsort(-gains[movers], kind="stable")]
        while len(movers):
            trial, changed = labels.copy(), np.zeros(count + 1, np.bool_)
            trial[active[movers]] = targets[movers]
            changed[labels[active[movers]]] = changed[targets[movers]] = True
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


def cheap_merges(documents: Rows, centroids: Rows, lengths: Floats) -> list[tuple[float, int, int]]:
    """(loss, cluster, cluster) by rising loss. Each cluster is tried with its neighbours and with the next shorter."""
    count, order = len(lengths), np.argsort(lengths, kind="stable")
    shorter = np.full(count, -1)
    shorter[order[1:]] = order[:-1]
    rough = outlines(documents, centroids)
    others = np.column_stack([candidates(rough, rough, _NEIGHBOURS), shorter])
    first, second = np.repeat(np.arange(count), others.shape[1]), others.ravel()
    valid = (second >= 0) & (first != second)
    first, second = first[valid], second[valid]
    cosines = products(centroids, each_alone(count), centroids, first, second)[0]
    a, b = lengths[first], lengths[second]
    losses = a + b - np.sqrt(a * a + b * b + 2 * a * b * cosines)
    return sorted(zip(losses.tolist(), first.tolist(), second.tolist(), strict=True))
