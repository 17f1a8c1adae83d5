"""Starts for a model with one more direction: from the additive fit, residuals and gradients."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lowfold.numerics.linalg import inverse_cholesky, leading_eigenpairs
from lowfold.supervised.index_model.basis import LINES
from lowfold.supervised.index_model.covariance import product
from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.link_posterior import USUAL_INVERSE_SCALE, LinkSettings
from lowfold.supervised.index_model.opg import refined_directions
from lowfold.supervised.index_model.periodogram import Periodogram
from lowfold.supervised.index_model.sweeps import with_link_refitted

# Gradient learning sees this many rows and columns, and offers this many directions. Principal
# Hessian directions see this many fitted curves and straight columns.
_GRADIENT_ROWS, _GRADIENT_COLUMNS, _GRADIENT_DIRECTIONS = 1000, 64, 10
_HESSIAN_CURVES, _HESSIAN_COLUMNS = 20, 40
# Moments and neighbours are taken of standardised values within this bound.
_BOUND = 4
_MOST_OF_THE_GAIN = 0.9
# A new start is dropped if it falls short of the incumbent by this share of the incumbent's gain.
_HOPELESS_SHARE = 0.15
# A uniform column spans 3.5 deviations, so this makes a half period about one length scale.
_INVERSE_SCALE_PER_HALF_PERIOD, _INDUCING_PER_HALF_PERIOD = 0.25, 8


class Starts:
    """The starts for one problem, given its `constant` fit and the `additive` one.

    A search that goes on from a curved link gives that instead, and only asks what is `following`.
    """

    def __init__(self, constant: Fit, additive: Fit) -> None:
        self._constant, self._additive, self._problem = constant, additive, additive.problem

    def first(self, dimension: int) -> list[Fit]:
        """The additive fit's leading contrasts with what they miss, and fresh starts."""
        additive, directions = self._additive, self._contrasts[:dimension]
        if missing := dimension - len(directions):
            directions = directions + self.by_residuals(additive, missing)
        return [self._with_directions(additive, directions), *self.afresh(additive, dimension)]

    def following(self, fit: Fit) -> list[Fit]:
        """`fit` with each likely further direction."""
        d = len(fit.directions)
        contrasts = self._contrasts[d : d + 1] if self._additive.link.is_straight else []
        further = [*contrasts, *self.by_residuals(fit), *self._next_gradient(fit)]
        starts = [self._extended(fit, new) for new in further]
        peaks = self.missed_columns(fit)[:1]
        return starts + [self._extended(fit, self._axis(j), count) for j, count in peaks]

    def afresh(self, incumbent: Fit, dimension: int) -> list[Fit]:
        """Starts that owe nothing to the `incumbent`, unless they are far worse than it."""
        starts = []
        if len(self._gradient_directions) >= dimension:
            leading = self._gradient_directions[:dimension]
            directions = [Direction.along(w, self._problem) for w in leading]
            starts.append(self._with_directions(self._constant, directions))
        if len(peaks := self._first_peaks[:dimension]) == dimension:
            columns, half_periods = np.transpose(peaks)
            directions = [self._axis(column) for column in columns]
            starts.append(self._with_directions(self._constant, directions, half_periods))
        return self._hopeful(starts, incumbent)

    def along(self, fit: Fit, turn: np.ndarray) -> Fit:
        """`fit` with only the combinations of its directions in the rows of `turn`."""
        assert fit.settings is not None
        directions = [Direction.along(w, self._problem) for w in turn @ fit.coefficients]
        inverse_scales = np.linalg.norm(
            turn @ np.cov(fit.scores) * fit.settings.inverse_scales, axis=1
        )
        inverse_scales = np.maximum(
            inverse_scales, fit.settings.inverse_scales.min()
        )  # a score can have shrunk to zero
        return _restarted(
            fit, directions, replace(fit.settings, inverse_scales=inverse_scales, rows=None)
        )

    def missed_columns(self, fit: Fit) -> list[tuple[int, int]]:
        """Straight features in which the fit's residuals curve, and the curves' half periods."""
        if self._periodogram is None:
            return []
        # The size of a class's residual tells only of the distance to the boundary.
        scores = None if fit.likelihood.has_classes else fit.scores
        return self._periodogram.peaks(fit.rows.derivatives(fit.eta).gradient, scores)

    def least_dimension(self) -> int:
        """One less than the contrasts of the classes that give most of the additive fit's gain."""
        additive, weights = self._additive, self._problem.weights
        if len(additive.eta) == 1 or additive.evidence < self._constant.evidence + 10:
            return 1
        scores = product(
            np.array([d.coefficients for d in self._contrasts]), self._problem.features
        )
        gain = weights @ additive.log_densities(additive.eta) - self._constant.evidence
        for d in range(1, len(scores)):
            design = np.vstack([np.ones(len(weights)), scores[:d]])
            eta = (
                np.linalg.lstsq(design @ design.T, design @ (additive.eta - additive.offset).T)[0].T
                @ design
            )
            eta += additive.offset
            if (
                weights @ additive.log_densities(eta) - self._constant.evidence
                > _MOST_OF_THE_GAIN * gain
            ):
                break
        return max(1, d - 1) if len(scores) > 1 else 1

    @cached_property
    def _contrasts(self) -> list[Direction]:
        """The additive fit's directions, turned so that the first part the classes most."""
        additive, problem = self._additive, self._problem
        if len(additive.directions) == 1:
            return list(additive.directions)
        centring, shares = additive.likelihood.contrasts(problem.y, problem.weights)
        turn = np.sqrt(shares)[:, None] * centring
        contrasts = turn @ additive.scores
        turn = leading_eigenpairs(contrasts @ contrasts.T, rtol=1e-6)[1].T @ turn
        variances = turn**2 @ np.array([d.prior.variances for d in additive.directions])
        pairs = zip(turn @ additive.coefficients, variances, strict=True)
        found = [Direction.along(w, problem, variance) for w, variance in pairs]
        return found or list(additive.directions[:1])

    @cached_property
    def _gradient_directions(self) -> np.ndarray:
        """Those of gradient learning on the straight columns, as coefficients, best first."""
        problem = self._problem
        # Pearson's residuals: Student's own would ignore the tails, where the signal may be.
        residuals = self._constant.rows.pearson_residuals(self._constant.eta)
        straight = self._likeliest_columns(self._additive, _GRADIENT_COLUMNS)
        X = np.clip(problem.features[straight, :_GRADIENT_ROWS].T, -_BOUND, _BOUND).astype(float)
        X -= X.mean(axis=0)
        if len(straight) < 2 or not X.any():
            return np.empty((0, len(problem.features)))
        variances, axes = leading_eigenpairs(X.T @ X / len(X), rtol=1e-6)
        found = axes @ refined_directions(X @ axes, residuals.T[: len(X)], variances)
        found = found[:, :_GRADIENT_DIRECTIONS]
        directions = np.zeros((found.shape[1], len(problem.features)))
        directions[:, straight] = found.T
        return directions

    def _likeliest_columns(self, fit: Fit, count: int) -> np.ndarray:
        """The straight features of the columns that bear most on the fit or on its errors' size."""
        problem, basis = self._problem, self._problem.basis
        straight = np.flatnonzero(basis.kind[basis.group] == LINES)
        if len(straight) <= count:
            return straight
        sizes = np.linalg.norm(fit.rows.derivatives(fit.eta).gradient, axis=0) ** 0.5
        sizes -= sizes.mean()
        spreads = problem.feature_variances * (sizes @ sizes) + 1e-300
        relevance = np.zeros(len(basis.scale))
        np.maximum.at(relevance, basis.column, product(problem.features, sizes) ** 2 / spreads / 2)
        for direction in fit.directions:
            np.add.at(relevance, basis.column[basis.group_starts], 3 * direction.prior.log_factors)
        return np.sort(straight[np.argsort(-relevance[basis.column[straight]])[:count]])

    def _hopeful(self, starts: list[Fit], incumbent: Fit) -> list[Fit]:
        """The starts that come near the `incumbent`, with their noise refitted."""
        problem, hopeful = self._problem, []
        shortfall = _HOPELESS_SHARE * abs(incumbent.evidence - self._constant.evidence)
        for fit in starts:
            leverage = np.full(problem.n_rows, fit.freedom / problem.n_rows)
            likelihood = fit.likelihood.refit(problem.y, problem.weights, fit.eta, leverage)
            fit = replace(fit, likelihood=likelihood)
            if fit.evidence_given_directions > incumbent.evidence - shortfall:
                hopeful.append(with_link_refitted(fit))
        return hopeful

    @cached_property
    def _periodogram(self) -> Periodogram | None:
        return Periodogram.of(self._problem.features) if self._problem.basis.is_straight else None

    @cached_property
    def _first_peaks(self) -> list[tuple[int, int]]:
        return self.missed_columns(self._constant)

    def _axis(self, feature: int) -> Direction:
        is_it = np.arange(len(self._problem.features)) == feature
        return Direction.along(is_it.astype(float), self._problem)

    def _next_gradient(self, fit: Fit) -> list[Direction]:
        """The first of gradient learning's directions that `fit` does not nearly have."""
        leading = self._gradient_directions[: len(fit.directions) + 1]
        if len(leading) <= len(fit.directions):
            return []
        scores, U = product(leading, self._problem.features), fit.scores
        residuals = scores - np.linalg.lstsq(U @ U.T, U @ scores.T)[0].T @ U
        is_new = residuals.var(axis=1) > 0.3 * scores.var(axis=1)
        return [Direction.along(leading[is_new.argmax()], self._problem)]

    def by_residuals(self, fit: Fit, count: int = 1) -> list[Direction]:
        """The residuals' principal Hessian directions (Li, 1992) among curves and columns."""
        problem, basis = self._problem, self._problem.basis
        candidates = [self._fitted_curves(fit)]
        straight = self._likeliest_columns(fit, _HESSIAN_COLUMNS)
        candidates.append(straight[:, None] == np.arange(len(basis.form)))
        W, derivatives = np.vstack(candidates), fit.rows.derivatives(fit.eta)
        if not len(W):  # only labels, of which none has had any effect
            W = np.eye(min(_HESSIAN_COLUMNS, len(basis.form)), len(basis.form))
        weights = derivatives.information.sum(axis=0) / derivatives.information.sum()
        used = np.flatnonzero(W.any(axis=0))
        Z = np.clip(product(W[:, used], problem.features[used]), -_BOUND, _BOUND)
        Z -= (Z @ weights)[:, None]
        whitening = inverse_cholesky((Z * weights) @ Z.T + 0.2 * np.eye(len(Z)))
        Z = whitening @ Z
        known = np.linalg.qr(Z @ (fit.scores * weights).T)[0]
        beyond = np.eye(len(Z)) - known @ known.T
        hessians = np.hstack(
            [beyond @ ((Z * residuals) @ Z.T) for residuals in derivatives.gradient]
        )
        leading = leading_eigenpairs(hessians @ hessians.T)[1][:, :count]
        return [Direction.along(w, problem) for w in leading.T @ whitening @ W]

    def _fitted_curves(self, fit: Fit) -> np.ndarray:
        """The coefficients of the largest curves that are not straight, at unit variance."""
        problem, basis = self._problem, self._problem.basis
        coefficients, n_columns = fit.coefficients, len(basis.scale)
        weights = problem.feature_variances * (basis.kind[basis.group] != LINES)
        sizes = np.array(
            [np.bincount(basis.column, w**2 * weights, n_columns) for w in coefficients]
        )
        largest = np.argsort(-sizes, axis=None)[: min(_HESSIAN_CURVES, np.sum(sizes > 1e-12))]
        directions, columns = np.divmod(largest, n_columns)
        curves = coefficients[directions] * (basis.column == columns[:, None])
        used = np.flatnonzero(curves.any(axis=0))
        return curves / (
            product(curves[:, used], problem.features[used]).std(axis=1)[:, None] + 1e-9
        )

    def _with_directions(
        self, fit: Fit, directions: list[Direction], half_periods: np.ndarray | int = 0
    ) -> Fit:
        settings = LinkSettings.smooth(len(directions), fit.likelihood.signal_variance)
        return _restarted(fit, directions, _resolving(settings, half_periods))

    def _extended(self, fit: Fit, direction: Direction, half_periods: int = 0) -> Fit:
        assert fit.settings is not None
        directions = [*fit.directions, direction]
        least = LinkSettings.smooth(len(directions), 1).n_inducing
        settings = replace(
            fit.settings,
            inverse_scales=np.append(fit.settings.inverse_scales, 0.7 * USUAL_INVERSE_SCALE),
            n_inducing=max(least, 1.1 * fit.settings.n_inducing),
            rows=None,
        )
        is_new = np.arange(len(directions)) == len(fit.directions)
        return _restarted(fit, directions, _resolving(settings, is_new * half_periods))


def _resolving(settings: LinkSettings, half_periods: np.ndarray | int) -> LinkSettings:
    """Settings fine enough for a cosine with so many half periods along each direction."""
    return replace(
        settings,
        inverse_scales=np.maximum(
            settings.inverse_scales, _INVERSE_SCALE_PER_HALF_PERIOD * half_periods
        ),
        n_inducing=max(settings.n_inducing, _INDUCING_PER_HALF_PERIOD * np.max(half_periods)),
    )


def _restarted(fit: Fit, directions: list[Direction], settings: LinkSettings) -> Fit:
    fit = replace(fit, directions=tuple(directions), settings=settings, history=())
    return with_link_refitted(fit)
