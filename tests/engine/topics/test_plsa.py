from scipy.special import xlogy
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_mutual_info_score as ami

from clusterql.engine.topics.plsa import log_likelihood, plsa
from tests.engine.topics.admixtures import draw, matrix_of, real, subjects
from tests.engine.topics.cosines import corpus_of


def test_is_as_likely_as_nmf_under_the_kl_divergence():
    counts = draw(subjects(6, 300), 400, mixing=1)[0]
    peer = NMF(6, beta_loss="kullback-leibler", solver="mu", init="nndsvda", max_iter=1000, random_state=0)
    theirs = peer.fit_transform(counts) @ peer.components_
    fit = plsa(corpus_of(counts), 6)
    ours = xlogy(counts, fit.memberships @ matrix_of(fit.model)).sum()
    assert ours > 1.001 * xlogy(counts, theirs / theirs.sum(axis=1, keepdims=True)).sum()
    assert not fit.model.prior.any()


def test_held_out_likelihood_is_greatest_at_the_planted_k():
    train, test = (corpus_of(draw(subjects(6), 600, seed=seed)[0]) for seed in (0, 1))
    assert max([3, 5, 6, 8, 12, 24], key=lambda k: log_likelihood(plsa(train, k).model, test)[0]) == 6


def test_newsgroups():
    corpus, truth = real("newsgroups")
    assert ami(truth, plsa(corpus, 20).labels) > 0.5
