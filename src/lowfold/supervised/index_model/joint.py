"""A fit linearised in all its coefficients at once, for a Gauss–Newton step."""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowfold.supervised.index_model.covariance import product
from lowfold.supervised.index_model.direction import Posterior
from lowfold.supervised.index_model.fit import Fit, without_row
from lowfold.supervised.index_model.link import Slopes
from lowfold.supervised.index_model.link_posterior import LinkPosterior
from lowfold.supervised.index_model.rows import RowLikelihood


class JointModel:
    """A fit linearised in its directions' active coefficients and its link's, as one vector."""

    def __init__(self, fit: Fit, rows: RowLikelihood) -> None:
        assert fit.link_posterior is not None
        self._fit, self._link = fit, fit.link_posterior
        self.slopes: Slopes = fit.link.slopes(self._link.features)
        derivatives = rows.derivatives(fit.eta)
        information = self.slopes.squared().pull(fit.link.left_to_scores(derivatives.diagonal))
        if derivatives.cross is not None:
            information -= self.slopes.pull(derivatives.cross) ** 2
        self._own_information = information / np.minimum(rows.weights, 1)
        pairs = zip(fit.directions, np.maximum(information, 1e-12), strict=True)
        linearised = [direction.linearised(fit.problem, weights) for direction, weights in pairs]
        self.directions = [direction for direction, _ in linearised]
        self._features = [features for _, features in linearised]
        self.posteriors: list[Posterior] = [d.posterior for d in self.directions if d.posterior]
        means = [d.coefficients[d.posterior.active] for d in self.directions if d.posterior]
        ends = np.cumsum([0, *map(len, means)]).tolist()
        self._parts, self._last = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.parameters = np.concatenate([*means, self._link.coefficients.ravel()])
        self._prior = np.concatenate([posterior.prior_variances for posterior in self.posteriors])
        self._scores = self._score_changes(self.parameters) + self.offset(self.parameters)[:, None]

    @staticmethod
    def of(fit: Fit, rows: RowLikelihood) -> "JointModel":
        return (JointModel if fit.effects is None else _AdjustedModel)(fit, rows)

    def with_link(self, posterior: LinkPosterior) -> "JointModel":
        """The same linearisation, with another prior and covariance for the link."""
        model = copy(self)
        model._link = posterior
        return model

    def push(self, change: np.ndarray) -> np.ndarray:
        return self.slopes.push(self._score_changes(change)) + self._link.push(
            self._of_link(change)
        )

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        own = map(product, self._features, self.slopes.pull(gradient))
        return np.concatenate([*own, self._link.pull(gradient).ravel()])

    def chained(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the parameters, from that in an `IndexModel`'s coefficients."""
        return gradient

    def penalty(self, parameters: np.ndarray) -> np.ndarray:
        of_link = self._link.penalty(self._of_link(parameters))
        return np.concatenate([parameters[: self._last] / self._prior, of_link.ravel()])

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        pairs = zip(self.posteriors, self._parts, strict=True)
        own = [posterior.covariance.times(gradient[part]) for posterior, part in pairs]
        return np.concatenate([*own, self._link.precondition(self._of_link(gradient)).ravel()])

    def eta_after(self, change: np.ndarray) -> np.ndarray:
        link = self._link.moved(self._of_link(change)).link
        return link(self._scores + self._score_changes(change))

    def offset(self, change: np.ndarray) -> np.ndarray:
        """How far a change moves each direction's uncentred scores beyond its centred ones."""
        pairs = zip(self.posteriors, self._parts, strict=True)
        return np.array([change[part] @ posterior.centre for posterior, part in pairs])

    def moved(self, change: np.ndarray, eta: np.ndarray) -> Fit:
        """The fit after a change, at which the link has the values `eta`."""
        directions = []
        for direction, posterior, part in zip(
            self.directions, self.posteriors, self._parts, strict=True
        ):
            coefficients = direction.coefficients.copy()
            coefficients[posterior.active] += change[part]
            directions.append(replace(direction, coefficients=coefficients))
        link_posterior = self._link.moved(self._of_link(change))
        V = np.array([direction.variances for direction in directions])
        return replace(
            self._fit,
            directions=tuple(directions),
            link=link_posterior.link.shifted(self.offset(change)),
            eta=eta,
            variance=self.slopes.squared().push(V),
            cavity_variance=self.slopes.squared().push(without_row(V, self._own_information)),
            link_posterior=link_posterior,
        )

    def _score_changes(self, change: np.ndarray) -> np.ndarray:
        pairs = zip(self._parts, self._features, strict=True)
        return np.array([product(change[part], features) for part, features in pairs])

    def _of_link(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[self._last :].reshape(self._link.coefficients.shape)


class _AdjustedModel(JointModel):
    """The same for η = ã + (I − P) g, with the coefficients of ã last."""

    def __init__(self, fit: Fit, rows: RowLikelihood) -> None:
        super().__init__(fit, rows)
        assert fit.effects is not None
        self._effects, self._adjusters = fit.effects, fit.effects.adjusters
        # g takes whole scores, though only their residuals inform the directions' posteriors.
        for features, posterior in zip(self._features, self.posteriors, strict=True):
            loadings = self._adjusters.loadings[posterior.active].astype(features.dtype)
            features += loadings @ self._adjusters.features
        self._scores = self._score_changes(self.parameters) + self.offset(self.parameters)[:, None]
        self._size = len(self.parameters)
        self.parameters = np.append(self.parameters, fit.effects.coefficients)

    def push(self, change: np.ndarray) -> np.ndarray:
        own, of_effects = self._split(change)
        moved = self._adjusters.residuals(self.slopes.push(self._score_changes(own)))
        return moved + self._link.push(self._of_link(own)) + self._effects.push(of_effects)

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        of_g = self._pull_of_g(self._adjusters.residuals_transposed(gradient))
        return np.append(of_g, self._effects.pull(gradient))

    def chained(self, gradient: np.ndarray) -> np.ndarray:
        own, of_effects = self._split(gradient)
        through_effects = self._pull_of_g(self._adjusters.regress_transposed(of_effects))
        return np.append(own - through_effects, of_effects)

    def penalty(self, parameters: np.ndarray) -> np.ndarray:
        own, of_effects = self._split(parameters)
        return np.append(super().penalty(own), self._effects.penalty(of_effects))

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        own, of_effects = self._split(gradient)
        return np.append(super().precondition(own), self._effects.precondition(of_effects))

    def eta_after(self, change: np.ndarray) -> np.ndarray:
        own, of_effects = self._split(change)
        return self._effects.moved(of_effects).added_to(super().eta_after(own))

    def moved(self, change: np.ndarray, eta: np.ndarray) -> Fit:
        own, of_effects = self._split(change)
        return replace(super().moved(own, eta), effects=self._effects.moved(of_effects))

    def _pull_of_g(self, gradient: np.ndarray) -> np.ndarray:
        own = map(product, self._features, self.slopes.pull(gradient))
        return np.concatenate([*own, replace(self._link, partialled=None).pull(gradient).ravel()])

    def _split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_effects = parameters[self._size :].reshape(self._effects.coefficients.shape)
        return parameters[: self._size], of_effects
