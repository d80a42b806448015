"""A Gaussian mixture that finds its own number of components (Blei and Jordan 2006, "Variational inference for
Dirichlet process mixtures").

The weights have a stick-breaking prior and each component a normal-Wishart one. The fit grows from one component by
the splits and merges that raise the evidence lower bound, so it never carries components that the data do not need.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.gaussians import Moments, Ridge
from clusterql.engine.vectors.centroids import checked_labels, evenly
from clusterql.engine.vectors.gmm import free_parameters
from clusterql.engine.vectors.gmm_model import Mixture, fitted, log_likelihood, posterior, predict
from clusterql.engine.vectors.gmm_moves import Moves, at_most, climb, improve
from clusterql.engine.vectors.gmm_training import Components, Frame, Trainer, log_determinants
from clusterql.engine.vectors.kmeans import kmeans
from clusterql.engine.vectors.memberships import SoftFit
from clusterql.errors import InputError

__all__ = ["Mixture", "dp_gmm", "free_parameters", "from_labels", "log_likelihood", "predict"]

# The prior, in units of each column's spread: a component may lie anywhere, and its expected precision is 1 over this.
PRIOR_VARIANCE = 0.025
PRIOR_POINTS = 0.05  # the weight of the prior mean
_SAMPLE_ROWS = 8192
_MARGIN = 5e-4  # per point
_LEAP = 8  # components, to which a small mixture jumps where no single split gains


@dataclass(frozen=True)
class Variational(Trainer):
    """A diagonal covariance is a product of one-dimensional Wisharts, so `_order` is 1 for it."""

    concentration: float

    @property
    def _order(self) -> int:
        return len(self.columns) if self.full else 1

    @property
    def _prior_freedom(self) -> float:
        return self._order + 2.0

    @property
    def _prior_scatter(self) -> float:
        return self._prior_freedom * PRIOR_VARIANCE

    @cached_property
    def ridge(self) -> Ridge:
        """None but the grain, since the prior stands in for it."""
        zeros = np.zeros(len(self.columns))
        return Ridge(zeros, zeros if self.grain is None else self.grain)

    def maximize(self, moments: Moments) -> Components:
        from scipy.special import digamma

        channels, counts = len(self.columns), moments.counts
        means, scatters, freedom = self._posterior(moments)
        order, taken, left = self._sticks(counts)
        log_rests = digamma(left) - digamma(taken + left)
        log_weights = np.empty(len(counts))
        log_weights[order] = digamma(taken) - digamma(taken + left) + np.cumsum(log_rests) - log_rests
        # The expected log density differs from that at the expected precision by a constant for each component.
        doubt = digamma(self._halves(freedom)).mean(axis=1) - np.log(freedom / 2) - 1 / (counts + PRIOR_POINTS)
        return self.components(means, (scatters.T / freedom).T.copy(), log_weights + channels / 2 * doubt)

    def fitness(self, moments: Moments) -> Floats:
        from scipy.special import gammaln

        return self._evidence(moments) + gammaln(np.maximum(moments.counts, 1)) + np.log(self.concentration)

    def weigh(self, logs: Floats) -> tuple[Floats, float]:
        """The block's part is the entropy of its shares."""
        shares, total = posterior(logs.copy())
        return shares, total - float(np.einsum("kp,kp->", shares, logs))

    def objective(self, moments: Moments, parts: float) -> float:
        """The bound at the best posterior for these shares."""
        from scipy.special import betaln

        sticks = betaln(*self._sticks(moments.counts)[1:]) + np.log(self.concentration)
        return float(self._evidence(moments).sum() + sticks.sum() + parts)

    def reported(self, components: Components, moments: Moments) -> Components:
        """A plain mixture, whose weights are the components' shares of the points."""
        return components._replace(log_weights=np.log(np.maximum(moments.counts, 1e-10)))

    def _sticks(self, counts: Floats) -> tuple[Any, Floats, Floats]:
        """The components from the largest down, and the two parameters of each one's beta posterior."""
        order, later = (-counts).argsort(kind="stable"), np.zeros(len(counts))
        later[:-1] = counts[order][:0:-1].cumsum()[::-1]
        return order, 1 + counts[order], self.concentration + later

    def _halves(self, freedom: Floats) -> Floats:
        return (freedom[:, None] - np.arange(self._order)) / 2

    def _posterior(self, moments: Moments) -> tuple[Floats, Floats, Floats]:
        """The means, the inverse scale matrices and the degrees of freedom."""
        counts = moments.counts
        means, covariances = moments.estimate(self.ridge)
        pulls = means * (counts / (counts + PRIOR_POINTS))[:, None]
        if self.full:
            prior = PRIOR_POINTS * pulls[:, :, None] * means[:, None, :]
            np.einsum("kii->ki", prior)[:] = PRIOR_POINTS * pulls * means * (1 + 1e-12) + self._prior_scatter
        else:
            prior = PRIOR_POINTS * pulls * means + self._prior_scatter
        return pulls, (covariances.T * counts).T + prior, counts + self._prior_freedom

    def _evidence(self, moments: Moments) -> Floats:
        """The log marginal likelihood of each component's points."""
        from scipy.special import gammaln

        channels, counts = len(self.columns), moments.counts
        _, scatters, freedom = self._posterior(moments)
        gammas = gammaln(self._halves(freedom)).sum(axis=1) / self._order
        each = gammas - (np.log1p(counts / PRIOR_POINTS) + counts * math.log(math.pi)) / 2 + self._prior_constant
        return channels * each - freedom / 2 * log_determinants(scatters)

    @cached_property
    def _prior_constant(self) -> float:
        gammas = sum(math.lgamma((self._prior_freedom - row) / 2) for row in range(self._order)) / self._order
        return self._prior_freedom / 2 * math.log(self._prior_scatter) - gammas


def dp_gmm(
    points: Floats,
    *,
    k_max: int = 30,
    concentration: float = 1.0,
    covariance: str = "full",
    seed: int = 0,
    max_iterations: int = 200,
    tolerance: float = 1e-4,
    start: Labels | None = None,
) -> SoftFit[Mixture]:
    """The model holds the expected shares, means and precisions, and `trace` the evidence lower bound."""
    frame, columns = Frame.of(points, covariance, k_max)
    trainer = _trainer(columns, covariance, concentration, max_iterations, tolerance)
    rows = evenly(len(points), max(_SAMPLE_ROWS, 128 * k_max))
    scout = trainer.on(rows)
    proposals = partial(_proposals, k_max)
    if start is None:
        best = climb(scout, scout.run(scout.start(np.zeros(len(scout), np.int32))), proposals, _MARGIN)
        if len(best.components.means) < min(_LEAP, k_max):
            # Halving many evenly spread clusters gains nothing, so come down from a finer partition too.
            leap = kmeans(scout.columns.T, min(k_max, max(_LEAP, len(scout) // 100)), seed=seed, restarts=1).labels
            if (rival := _merged(scout, leap)) is not None:
                rival_run = climb(scout, scout.run(scout.start(rival)), proposals, _MARGIN)
                best = max(best, rival_run, key=lambda run: run.objective)
        labels = best.labels if scout is trainer else trainer.labels(best.components)
    else:
        labels = at_most(k_max, trainer, checked_labels(start, len(points)))
    run = improve(trainer, scout, rows, labels, proposals, _MARGIN)
    return fitted(frame.mixture(run.components), points, frame.trace(run))


def from_labels(points: Floats, labels: Labels, *, covariance: str = "full", **settings: Any) -> Mixture:
    """The posterior for each cluster's points. Those labelled -1 are left out."""
    labels = checked_labels(labels, len(points))
    frame, columns = Frame.of(points, covariance, int(labels.max()) + 1)
    trainer = _trainer(columns, covariance, 1.0, 0, 0.0)
    moments = trainer.moments(labels)
    return frame.mixture(trainer.reported(trainer.maximize(moments), moments))


def _trainer(columns: Floats, covariance: str, concentration: float, rounds: int, tolerance: float) -> Variational:
    if covariance not in ("full", "diagonal"):
        raise InputError(f"covariance is {covariance!r}. Give 'full' or 'diagonal'.")
    if not 1e-100 <= concentration <= 1e100:
        raise InputError(f"concentration is {concentration}. Give a number from 1e-100 to 1e100.")
    return Variational(columns, covariance, rounds, tolerance, concentration).unrounded()


def _good_merges(moves: Moves) -> list[tuple[int, int]]:
    """The best of the merges that gain and share no cluster."""
    pairs: list[tuple[int, int]] = []
    for gain, one, other in moves.merges:
        if gain > 0 and not any(one in pair or other in pair for pair in pairs):
            pairs.append((one, other))
    return pairs


def _merged(trainer: Trainer, labels: Labels) -> Labels | None:
    """The labels once no merge gains under them, or None if that leaves one cluster."""
    while pairs := _good_merges(moves := Moves.of(trainer, labels)):
        labels = moves.apply([], pairs)
    return moves.labels if moves.k > 1 else None


def _proposals(k_max: int, trainer: Trainer, labels: Labels) -> Iterator[Labels]:
    """All moves that gain under hard labels, and then the best alone, since EM finds gains that hard labels hide."""
    moves = Moves.of(trainer, labels)
    room = k_max - moves.k
    splits, merges = [cluster for gain, cluster in moves.splits[:room] if gain > 0], _good_merges(moves)
    if len(splits) > 1:
        yield moves.apply(splits, [])
    if len(merges) > 1:
        yield moves.apply([], merges)
    if merges:
        yield moves.apply([], merges[:1])
    if room and moves.splits:
        yield moves.apply([moves.splits[0][1]], [])
