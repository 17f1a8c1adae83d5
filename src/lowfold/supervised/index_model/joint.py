"""A fit linearised in all its coefficients at once, for a Gauss–Newton step."""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowfold.supervised.index_model.direction import Posterior
from lowfold.supervised.index_model.fit import Fit, without_row
from lowfold.supervised.index_model.link import Slopes
from lowfold.supervised.index_model.link_posterior import LinkPosterior
from lowfold.supervised.index_model.problem import product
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
