"""Warm starts, which bisect and nmf both take through the search's merges and splits."""

from dataclasses import replace

import numpy as np
import pytest

from clusterql.engine.topics.bisect import bisect
from clusterql.engine.topics.nmf import nmf
from tests.engine.topics.cosines import awkward, corpus_of, on_subjects, real, same_partition, weights_of

pytestmark = pytest.mark.parametrize("method", [bisect, nmf])
TRUTH = np.arange(180, dtype=np.int32) % 6


def test_a_result_comes_back_unchanged(method):
    for counts, k in [*map(awkward, range(30)), (on_subjects(TRUTH), 4), (on_subjects(TRUTH), 15)]:
        corpus = corpus_of(counts)
        fit = method(corpus, k)
        renumbered = np.where(fit.labels < 0, -1, fit.labels.max() - fit.labels)
        assert same_partition(method(corpus, k, start=renumbered).labels, fit.labels)
        assert same_partition(method(corpus, k, start=fit.model).labels, fit.labels)


@pytest.mark.parametrize(
    "start",
    [
        np.minimum(TRUTH, 2),
        np.arange(180, dtype=np.int32) % 60,
        np.where(TRUTH == 5, -1, TRUTH),
        np.where(np.arange(180) % 12 == 0, 5, np.minimum(TRUTH, 4)),
    ],
    ids=["too few", "too many", "a new subject", "one to merge and one to split"],
)
def test_planted_changes_are_found(method, start):
    assert same_partition(method(corpus_of(on_subjects(TRUTH)), 6, start=start).labels, TRUTH)


@pytest.mark.parametrize("subjects", [[0, 1, 2, 3, 4, 5, 9], [0, 1, 2, 3, 4, 9], [0, 1, 2, 3]])
def test_topics_carry_over_to_other_documents(method, subjects):
    last = method(corpus_of(on_subjects(TRUTH)), 6)
    truth = np.resize(subjects, 150)
    start = replace(last.model, idf=np.zeros(600))
    fit = method(corpus_of(on_subjects(truth, seed=1)), len(subjects), start=start)
    assert same_partition(fit.labels, truth)
    for subject in range(4):
        assert weights_of(fit.model)[fit.labels[subject]] @ weights_of(last.model)[last.labels[subject]] > 0.8


def test_a_chain_of_small_updates_is_calm_and_stays_good(method):
    corpus = real("newsgroups")[0]
    order, labels, moved = np.random.default_rng(0).permutation(len(corpus)), np.full(len(corpus), -1, np.int32), []
    for step in range(9):
        rows = np.sort(order[10 * step :][:1000])
        start = labels[rows]
        fit = method(corpus.take(rows), 8, start=start if step else None)
        labels[rows] = fit.labels
        if step:
            kept = sum(np.bincount(fit.labels[start == label] + 1).max() for label in range(8))
            moved.append(1 - kept / (start >= 0).sum())
    assert np.median(moved) < 0.03
    assert fit.trace[-1] == pytest.approx(method(corpus.take(rows), 8).trace[-1], rel=0.005)
