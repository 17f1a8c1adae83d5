"""The linear predictor of some rows under a fitted model."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from lowfold.messages import listing
from lowfold.validation import check_choice, require_rows, warn_caller
from lowfold.variational.mixed.analysis.link_variance import Membership, link_variances
from lowfold.variational.mixed.analysis.record import analysis_of
from lowfold.variational.mixed.design import Design, match_levels
from lowfold.variational.mixed.response import Response, read_response, read_weights

Groups = bool | str | Collection[str]

# A column may have been left out as collinear to within single precision.
_ROUNDING = 1e-4


def known_groupings(model: Any, groups: Groups) -> list[str]:
    """The groupings whose estimated effects are to be used."""
    names = list(model.group_effects_)
    if isinstance(groups, bool | np.bool_):
        return names if groups else []
    chosen: list[Any] = list(groups) if isinstance(groups, list | tuple | set) else [groups]
    for name in chosen:
        check_choice("groups", name, names)
    return chosen


class Rows:
    """A frame's rows, in which only levels of the `known` groupings are recognised.

    Attributes
    ----------
    link : ndarray of shape (n,)
        η, with an unknown effect taken as zero.
    unknown : ndarray of shape (n_groupings, n)
        The variance that each grouping's unknown effects add to η.
    """

    def __init__(self, model: Any, frame: Any, known: Collection[str]) -> None:
        self.model, self.design = model, Design(model.coding_, frame, learn=False)
        require_rows(n := self.design.table.n_rows, 1, "Prediction")
        self.X = self.design.fixed().values
        _warn_unestimable(model, self.X)
        self.link = self.design.offset() + self.X @ model.coef_.fillna(0).to_numpy()
        self.unknown, self.members = np.zeros((len(model.group_effects_), n)), []
        for variance, (name, effects) in zip(
            self.unknown, model.group_effects_.items(), strict=True
        ):
            Z = np.hstack([block.values for block in self.design.random(name)])
            positions = np.full(n, -1)
            if name in known:
                codes, levels = self.design.groups(name)
                positions = match_levels(effects.index, levels)[codes]
            self.link += np.sum(Z * effects.to_numpy()[positions], axis=1) * (positions >= 0)
            variance += np.sum((Z @ model.estimates_.roots[name]) ** 2, axis=1) * (positions < 0)
            self.members.append(Membership(positions, Z))

    @cached_property
    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances that the errors of the coefficients and of known effects add to η."""
        analysis = analysis_of(self.model)
        return link_variances(self.X @ analysis.errors.spread, self.members, analysis.effects)

    @property
    def error(self) -> np.ndarray:
        return np.add(*self.errors)

    def response(self) -> Response:
        analysis = analysis_of(self.model)
        weights = read_weights(analysis.weights, self.design.table.frame)
        response = read_response(self.design, self.model.family_, weights)
        is_share = analysis.has_sizes and len(self.design.formula.response) == 1
        if is_share and response.frequencies is not None:  # these shares happen to be all 0 or 1
            return Response(response.y * response.frequencies, response.frequencies)
        return response

    def sizes(self) -> np.ndarray:
        """Each row's trials, or its Gaussian weight. Only ``cbind`` needs the response for that."""
        if not (analysis := analysis_of(self.model)).has_sizes:
            return np.ones(len(self.link))
        if len(names := self.design.formula.response) == 2:
            return self.design.vector(names[0]) + self.design.vector(names[1])
        return np.asarray(read_weights(analysis.weights, self.design.table.frame))


def _warn_unestimable(model: Any, X: np.ndarray) -> None:
    if model.analysis_ is None or not model.coef_.hasnans:
        return
    if not model.analysis_.errors.is_estimable(X, _ROUNDING).all():
        left_out = listing(map(repr, model.coef_.index[model.coef_.isna()]), 3)
        warn_caller(
            "Some rows have a combination of levels or values that the fit never saw. Their "
            f"predictions and limits take {left_out} as 0, which the data could not estimate. "
            "Do not rely on them, or simplify the formula."
        )
