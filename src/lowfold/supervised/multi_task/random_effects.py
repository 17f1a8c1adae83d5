"""The index engine's link, with random effects for each task: g(u) + cₜ + gₜ(u) + βₜ·x.

The links g and gₜ have the same inducing points. Each task's coefficients are eliminated in turn,
by a Schur complement, so the cost is linear in the number of tasks.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from lowfold.numerics.linalg import inverse_cholesky
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.link import Link, Slopes
from lowfold.supervised.index_model.link_posterior import LinkPosterior, LinkSettings, fit_link
from lowfold.supervised.index_model.rows import RowLikelihood

# The kinds of a task's coefficients: cₜ, the line and the bends of gₜ, and βₜ.
LEVEL, LINE, BEND, TREND = range(4)
# Their prior variances at first. That of the levels stays, and is as good as flat.
_FIRST_VARIANCES = (100, 0.1, 0.05, 0.2)
# The charge on a task's gradient is summed over so many of its rows.
_N_NODES = 256


@dataclass(frozen=True)
class TaskRows:
    """One task's rows, and their principal scores, whose `axes` are in the scaled columns."""

    rows: np.ndarray
    scores: np.ndarray
    axes: np.ndarray

    @classmethod
    def of_all(cls, X: np.ndarray, tasks: np.ndarray) -> list[Self]:
        """The scores' total variance is about 1, whatever the number of columns."""
        parts, unit = [], np.sqrt(X.var(axis=0).sum())
        for t in range(tasks.max() + 1):
            rows = np.flatnonzero(tasks == t)
            left, sizes, axes = np.linalg.svd(X[rows] - X[rows].mean(axis=0), full_matrices=False)
            parts.append(cls(rows, (left * sizes).T / unit, axes / unit))
        return parts

    def share_left(self, information: np.ndarray, trend_variance: float) -> np.ndarray:
        """For each output, the share of the rows' degrees of freedom that cₜ and βₜ leave."""
        odds = trend_variance * information[:, self.rows] @ self.scores.T**2
        return 1 - (1 + np.sum(odds / (1 + odds), axis=1, keepdims=True)) / (len(self.rows) + 0.1)


@dataclass(frozen=True)
class TaskLink(Link):
    """The link of the fitted rows. The inherited fields are those of g.

    Attributes
    ----------
    departures : ndarray of shape (n_tasks, n_outputs, n_features)
        The heights of each cₜ + gₜ.
    offsets : ndarray of shape (n_outputs, n_rows)
        The terms that do not depend on the scores.
    shares_left : ndarray of shape (n_outputs, n_rows)
        What those terms leave of a row's information.
    """

    parts: list[TaskRows]
    departures: np.ndarray
    offsets: np.ndarray
    shares_left: np.ndarray

    @property
    def shared(self) -> Link:
        return Link(self.inverse_scales, self.inducing, self.heights)

    def __call__(self, U: np.ndarray) -> np.ndarray:
        return self.at(self.features(U))

    def at(self, features: np.ndarray) -> np.ndarray:
        eta = self.offsets.copy()
        for part, heights in zip(self.parts, self.heights + self.departures, strict=True):
            eta[:, part.rows] += heights @ features[:, part.rows]
        return eta

    def left_to_scores(self, information: np.ndarray) -> np.ndarray:
        return information * self.shares_left

    def slopes(self, features: np.ndarray) -> Slopes:
        values = np.empty((len(self.inverse_scales), *self.offsets.shape))
        for part, heights in zip(self.parts, self.heights + self.departures, strict=True):
            link = Link(self.inverse_scales, self.inducing, heights)
            values[:, :, part.rows] = link.slopes(features[:, part.rows]).values
        return Slopes(values)

    def shifted(self, offset: np.ndarray) -> "TaskLink":
        departures = self.departures.copy()
        departures[:, :, 0] -= departures[:, :, 1 : 1 + len(offset)] @ offset
        moved = self.shared.shifted(offset)
        return replace(self, inducing=moved.inducing, heights=moved.heights, departures=departures)


@dataclass(frozen=True)
class TaskSettings(LinkSettings):
    """The link's settings, and the prior `variances` of each kind of the tasks' coefficients.

    `curves` holds the fit of hₜ for the tasks that have one, which is held fixed here.
    """

    parts: tuple[TaskRows, ...] = ()
    variances: tuple[float, ...] = ()
    curves: dict[int, Fit] = field(default_factory=dict)

    @classmethod
    def of(cls, link: LinkSettings | None, parts: list[TaskRows]) -> Self:
        settings = cls(**vars(link), parts=tuple(parts), variances=_FIRST_VARIANCES)
        return settings if len(parts) > 1 else settings.nearly_alike(0)

    def nearly_alike(self, factor: float) -> Self:
        """With every variance but the levels' times `factor`, and kept above zero."""
        level, *others = self.variances
        return replace(self, variances=(level, *(factor * each + 1e-12 for each in others)))

    def fit(
        self, U: np.ndarray, V: np.ndarray, eta: np.ndarray, rows: RowLikelihood
    ) -> tuple["TaskPosterior", LinkSettings]:
        pooled, settings = fit_link(U, V, eta, rows, self)
        derivatives = rows.derivatives(eta)
        posterior = TaskPosterior.at_zero(pooled, V, derivatives.information, self)
        working = derivatives.information * (eta - posterior.link.offsets) + derivatives.gradient
        return posterior.moved(posterior.precondition(posterior.pull(working))), settings

    def updated(self, posterior: LinkPosterior, signal_variance: float) -> "TaskSettings":
        """The engine's step for g, and MacKay's (1992) for the variances of the tasks' effects."""
        assert isinstance(posterior, TaskPosterior)
        squares, freedom = np.zeros((2, len(self.variances)))
        for block in posterior.blocks:
            own = posterior.coefficients[:, block.span]
            squares += np.bincount(block.kinds, np.sum(own**2, axis=0), len(squares))
            freedom += np.bincount(block.kinds, posterior.freedom[block.span], len(squares))
        if posterior.link.is_straight:
            # As in REML, the trends lose what the directions fit of their mean. The charge on the
            # gradient is the directions' degrees of freedom.
            charged = (
                posterior.penalty(posterior.coefficients) - posterior.coefficients / posterior.prior
            )
            shared = np.vdot(posterior.coefficients, charged)
            freedom[TREND] *= 1 - shared / (shared + freedom[TREND] + 1e-12) / len(self.parts)
        variances = np.array(self.variances)
        if len(self.parts) > 1:
            variances[LINE:] = ((squares + 1e-6) / (freedom + 0.01))[LINE:]
        settings = replace(self, variances=tuple(variances))
        if posterior.link.is_straight:
            return settings
        link = super().updated(posterior.shared, signal_variance)
        return replace(settings, **vars(link))


@dataclass(frozen=True)
class _Block:
    """One task's coefficients, which lie at `span` among all, given those of g.

    They have this `covariance`, and a change in g moves them by minus `regression` times it.
    """

    rows: np.ndarray
    span: slice
    kinds: np.ndarray
    features: np.ndarray
    charge: np.ndarray
    covariance: np.ndarray
    regression: np.ndarray


@dataclass(frozen=True)
class TaskPosterior(LinkPosterior):
    """The coefficients of g and then of each task. The `covariance` is the marginal one of g."""

    link: TaskLink
    blocks: list[_Block]
    curves: dict[int, Fit]

    @classmethod
    def at_zero(
        cls, pooled: LinkPosterior, V: np.ndarray, information: np.ndarray, settings: TaskSettings
    ) -> Self:
        """The covariances, on the features and with the prior of a `pooled` link."""
        link, whitening, (c, k) = pooled.link, pooled.whitening, pooled.coefficients.shape
        kinds = np.repeat([LEVEL, LINE, BEND], [1, len(V), len(link.inducing)])
        blocks, priors, end, shares = [], [pooled.prior], k, np.empty_like(information)
        precision, log_determinant = np.tile(np.diag(1 / pooled.prior), (c, 1, 1)), 0.0
        for part in settings.parts:
            rows, nodes = part.rows, part.rows[:_N_NODES]
            shares[:, rows] = part.share_left(information, settings.variances[TREND])
            slopes = whitening @ link.feature_slopes(pooled.features[:, nodes]).reshape(k, -1)
            loose = (V[:, nodes] * (information[:, nodes] * shares[:, nodes])[:, None]).reshape(
                c, 1, -1
            )
            charge = len(rows) / len(nodes) * (slopes * loose) @ slopes.T
            features = np.vstack([whitening @ pooled.features[:, rows], part.scores])
            own_kinds = np.append(kinds, np.full(len(part.scores), TREND))
            prior = np.take(settings.variances, own_kinds)
            gram = (features * information[:, None, rows]) @ features.T
            gram[:, :k, :k] += charge
            covariance, own_determinant = _inverses(gram + np.diag(1 / prior))
            regression = covariance @ gram[:, :, :k]
            precision += regression[:, :k] / prior[:k, None]
            log_determinant += own_determinant
            span, end = slice(end, end + len(prior)), end + len(prior)
            blocks.append(_Block(rows, span, own_kinds, features, charge, covariance, regression))
            priors.append(prior)
        covariance, shared_determinant = _inverses((precision + precision.mT) / 2)
        prior, offsets = np.concatenate(priors), np.zeros_like(information)
        for t, curve in settings.curves.items():
            offsets[:, settings.parts[t].rows] = curve.eta
        zeros = np.zeros((len(blocks), c, k))
        return cls(
            TaskLink(
                link.inverse_scales,
                link.inducing,
                zeros[0],
                list(settings.parts),
                zeros,
                offsets,
                shares,
            ),
            pooled.features,
            whitening,
            np.zeros((c, end)),
            prior,
            pooled.charge,
            covariance,
            log_determinant + shared_determinant + c * np.log(prior).sum(),
            blocks,
            settings.curves,
        )

    @property
    def shared(self) -> LinkPosterior:
        """The marginal posterior of g."""
        k = len(self.whitening)
        return LinkPosterior(
            self.link.shared,
            self.features,
            self.whitening,
            self.coefficients[:, :k],
            self.prior[:k],
            self.charge,
            self.covariance,
            self.log_determinant,
        )

    @property
    def trends(self) -> list[np.ndarray]:
        """Each βₜ, as coefficients of the task's principal scores."""
        return [self.coefficients[:, block.span][:, len(self.whitening) :] for block in self.blocks]

    @cached_property
    def freedom(self) -> np.ndarray:  # type: ignore[override]
        variances = [np.einsum("cii->ci", self.covariance)] + [
            np.einsum("cii->ci", block.covariance)
            + np.sum(block.regression @ self.covariance * block.regression, axis=2)
            for block in self.blocks
        ]
        return np.sum(1 - np.hstack(variances) / self.prior, axis=0)

    @property
    def evidence(self) -> float:
        return super().evidence + sum(map(_occam_factor, self.curves.values()))

    def variances(self) -> np.ndarray:
        variances = np.empty_like(self.link.offsets)
        for block in self.blocks:
            own = block.features
            left = own[: len(self.whitening)] - block.regression.mT @ own
            variances[:, block.rows] = np.sum(block.covariance @ own * own, axis=1)
            variances[:, block.rows] += np.sum(self.covariance @ left * left, axis=1)
        return variances

    def push(self, change: np.ndarray) -> np.ndarray:
        eta, k = np.empty_like(self.link.offsets), len(self.whitening)
        for block in self.blocks:
            own = change[:, block.span] @ block.features
            eta[:, block.rows] = own + change[:, :k] @ block.features[:k]
        return eta

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        own = [gradient[:, block.rows] @ block.features.T for block in self.blocks]
        return np.hstack([sum(each[:, : len(self.whitening)] for each in own), *own])

    def penalty(self, coefficients: np.ndarray) -> np.ndarray:
        total, k = coefficients / self.prior, len(self.whitening)
        for block in self.blocks:
            link = slice(block.span.start, block.span.start + k)
            charged = _times(block.charge, coefficients[:, :k] + coefficients[:, link])
            total[:, :k] += charged
            total[:, link] += charged
        return total

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        carried = sum(_times(block.regression.mT, gradient[:, block.span]) for block in self.blocks)
        shared = _times(self.covariance, gradient[:, : len(self.whitening)] - carried)
        own = [
            _times(block.covariance, gradient[:, block.span]) - _times(block.regression, shared)
            for block in self.blocks
        ]
        return np.hstack([shared, *own])

    def moved(self, change: np.ndarray) -> "TaskPosterior":
        link, k = self.link, len(self.whitening)
        own, offsets = [change[:, block.span] for block in self.blocks], link.offsets.copy()
        for block, each in zip(self.blocks, own, strict=True):
            offsets[:, block.rows] += each[:, k:] @ block.features[k:]
        link = replace(
            link,
            heights=link.heights + change[:, :k] @ self.whitening,
            departures=link.departures + np.array([each[:, :k] for each in own]) @ self.whitening,
            offsets=offsets,
        )
        return replace(self, link=link, coefficients=self.coefficients + change)


def task_parts(fit: Fit) -> tuple[TaskSettings, TaskPosterior, TaskLink]:
    """The settings, the posterior and the link of a fit with random effects."""
    settings, posterior, link = fit.settings, fit.link_posterior, fit.link
    assert isinstance(settings, TaskSettings)
    assert isinstance(posterior, TaskPosterior)
    assert isinstance(link, TaskLink)
    return settings, posterior, link


def _occam_factor(curve: Fit) -> float:
    """A curve's log evidence beyond its likelihood, but for its level, which cₜ has paid for."""
    information = curve.rows.derivatives(curve.eta).information
    level = LinkPosterior.of_intercept(curve.link, curve.scores, information).log_determinant / 2
    return curve.evidence - curve.problem.weights @ curve.log_densities(curve.eta) + level


def _inverses(precisions: np.ndarray) -> tuple[np.ndarray, float]:
    """Each output's covariance, and the sum of the precisions' log determinants."""
    roots = np.array([inverse_cholesky(matrix) for matrix in precisions])
    return roots.mT @ roots, -2 * np.log(np.einsum("cii->ci", roots)).sum()


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]
