"""Linear reducers of a large sparse matrix: fit the `narrowed` table, and widen the directions."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import Tags

from lowfold.model_selection.groups import read_groups
from lowfold.preprocessing.target import Target
from lowfold.supervised.screening.sparse import Screen, narrowed
from lowfold.validation import MatrixTable, is_large_sparse, paired_in_memory, record_names

Fit = TypeVar("Fit", bound=Callable[..., Any])


def takes_sparse(fit: Fit) -> Fit:
    """Let the `fit` of a reducer that has `ScreeningMixin` take a large sparse matrix."""

    @wraps(fit)
    def wrapper(self: Any, X: Any, y: Any, *, groups: Any = None) -> Any:
        if not is_large_sparse(X):
            return fit(self, X, y, groups=groups)
        if self.space is not None or not getattr(self, "refine", True):
            raise ValueError(
                "A sparse X of this size cannot be fitted with a space, or with refine=False. "
                "Reduce it with PCA first, or convert it with X.toarray()."
            )
        table, y, groups = paired_in_memory(MatrixTable.of(X), y, groups)
        target, codes = Target.read(y, len(table), self.target), read_groups(groups, len(table))
        narrow, screen = narrowed(table, target, codes, at_least=self.n_components)
        fit(self, narrow, y, groups=groups)
        if screen is not None:
            record_names(self, table.names, table.shape[1])
            self._widen(screen)
        return self

    return cast(Fit, wrapper)


class ScreeningMixin:
    """For a `SupervisedReducer` whose `fit` `takes_sparse`."""

    def _widen(self: Any, screen: Screen) -> None:
        """Express in the original columns a fit to those that the `screen` gave."""
        counts, kept = np.zeros(len(screen.mean), int), screen.kept
        counts[kept] = self.n_clipped_[: len(kept)]
        components, mean = screen.in_columns(self.components_), screen.widened_mean(self.mean_)
        self._set_directions(components, mean, screen.deviations)
        self.n_clipped_, self.structure_found_ = counts, self.structure_found_ and screen.found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags
