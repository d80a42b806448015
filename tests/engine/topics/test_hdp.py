import numpy as np
import pytest
from scipy.special import gammaln
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.topics.hdp import _Franchise, hdp
from clusterql.errors import InputError
from tests.engine.topics.admixtures import draw, likeness, real, subjects
from tests.engine.topics.cosines import corpus_of


@pytest.mark.parametrize(("k", "documents"), [(1, 200), (3, 300), (10, 800), (30, 1500)])
@pytest.mark.parametrize("skew", [0, 0.7])
def test_finds_the_planted_number_of_topics(k, documents, skew):
    topics, sizes = subjects(k), np.arange(1, k + 1) ** -float(skew)
    model = hdp(corpus_of(draw(topics, documents, sizes=sizes)[0])).model
    alike = likeness(topics, model)
    assert len(model) == k
    assert alike.max(axis=1).min() > 0.9
    assert model.prior[alike.argmax(axis=1)] == pytest.approx(sizes / sizes.sum(), abs=0.06)


def test_the_bound_of_one_topic_is_the_dirichlet_multinomial_evidence():
    counts = np.random.default_rng(0).integers(1, 6, (20, 30))
    trainer = _Franchise.of(corpus_of(counts), 1, 1.0, 0.25, None, None)
    run = trainer.cold(1, 0, 1)
    terms, sizes, weight = counts.sum(axis=0), counts.sum(axis=1), run.prior[0]
    words = (gammaln(terms + 0.25) - gammaln(0.25)).sum() + gammaln(7.5) - gammaln(7.5 + terms.sum())
    choices = (gammaln(sizes + weight) - gammaln(weight) - gammaln(sizes + 1)).sum()
    assert trainer.bound(run) == pytest.approx((words + choices + np.log(1 - weight)) / counts.sum(), rel=1e-5)


def test_k_max_holds_from_any_start():
    corpus = corpus_of(draw(subjects(8), 300)[0])
    fit = hdp(corpus)
    assert [len(hdp(corpus, k_max=5, start=start).model) for start in (None, fit.labels, fit.model)] == [5, 5, 5]


@pytest.mark.parametrize("name", ["alpha", "beta", "gamma"])
def test_refuses_a_prior_of_zero(name):
    with pytest.raises(InputError, match=name):
        hdp(corpus_of([[1, 2]]), **{name: 0})


def test_reuters():
    corpus, truth = real("reuters_r8")
    fit = hdp(corpus)
    assert 6 <= len(fit.model) <= 30
    assert ami(truth, fit.labels) > 0.45
