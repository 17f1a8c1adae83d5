"""What the supervised reducers share: their tags, their account of winsorizing, and a summary."""

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.indicators import IndicatorsMixin
from lowfold.preprocessing.outliers import Clipping
from lowfold.reducer import LinearReducer
from lowfold.state import saved

_NAMED_COLUMNS = 10

# The fewest rows that any supervised fit takes.
MIN_ROWS = 5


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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags
