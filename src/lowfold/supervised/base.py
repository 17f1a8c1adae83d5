"""What the supervised reducers share: their tags, their account of winsorizing, and a summary."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.model_selection.groups import read_groups
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.indicators import IndicatorsMixin
from lowfold.preprocessing.outliers import Clipping
from lowfold.preprocessing.target import Target
from lowfold.reducer import LinearReducer
from lowfold.state import saved
from lowfold.supervised.screening import Screen, narrowed
from lowfold.validation import MatrixTable, is_large_sparse, paired_in_memory, record_names

Fit = TypeVar("Fit", bound=Callable[..., Any])

_NAMED_COLUMNS = 10

# The fewest rows that any supervised fit takes.
MIN_ROWS = 5


def takes_sparse(fit: Fit) -> Fit:
    """Give a reducer's `fit` a large sparse matrix `narrowed`, and then `_widen` the result."""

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


@saved(
    fitted="eigenvalues_ n_clipped_ structure_found_ target_type_",
    added={"winsorize": True, "n_clipped_": None},
)
class SupervisedReducer(IndicatorsMixin, LinearReducer):
    """A linear reducer that is fitted to a response, and that may winsorize X."""

    structure_found_: bool

    def summary(self) -> str:
        """The dimension, the verdict, and the columns in which any cells were clipped."""
        check_is_fitted(self)
        lines = [f"{self.n_components_} direction(s) in {self.n_features_in_} column(s)."]
        if not self.structure_found_:
            lines.append("No relationship was found, so the directions may be mere noise.")
        if (counts := self.n_clipped_) is not None and counts.any():
            names = self.encoded_names_
            columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            listed = ", ".join(f"{counts[j]:,} in {names[j]}" for j in columns[:_NAMED_COLUMNS])
            lines.append(
                f"{counts.sum():,} far-out cell(s) were winsorized for the fit: {listed}"
                f"{', …' * (len(columns) > _NAMED_COLUMNS)}. Set winsorize=False to keep them."
            )
        if count := getattr(self, "n_outliers_", None):
            lines.append(f"{count:,} far-out point(s) of y were winsorized.")
        return "\n".join(lines)

    def _set_fit(
        self, components: np.ndarray, coordinates: PrincipalCoordinates, clipping: Clipping
    ) -> None:
        """Store directions that were found in the `coordinates` of clipped columns."""
        mean = clipping.true_mean(coordinates.mean, coordinates.deviations)
        self._set_directions(components, mean, coordinates.deviations)
        self.n_clipped_ = clipping.counts

    def _widen(self, screen: Screen) -> None:
        """Express in the original columns a fit to those that the `screen` gave."""
        counts, kept = np.zeros(len(screen.mean), int), screen.kept
        counts[kept] = self.n_clipped_[: len(kept)]
        components, mean = screen.in_columns(self.components_), screen.widened_mean(self.mean_)
        self._set_directions(components, mean, screen.deviations)
        self.n_clipped_, self.structure_found_ = counts, self.structure_found_ and screen.found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags
