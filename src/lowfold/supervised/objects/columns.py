"""The one step from a space's points to response columns, which every reducer shares."""

from typing import Any

import numpy as np

from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.outliers import winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.spaces import Space
from lowfold.supervised.objects.modes import principal_modes
from lowfold.supervised.objects.relevance import (
    polynomial_features,
    related_modes,
    related_variates,
)
from lowfold.validation import (
    check_choice,
    in_memory,
    require_rows,
    require_same_length,
    require_target,
)

_MAX_MODES, _MAX_VARIATES = 8, 4
# The tests use at most this many rows, and fewer where X is so wide as to pass so many entries.
_TESTED_ROWS, _TESTED_ENTRIES = 5000, 2_000_000
# A mode with this share of the variance is kept untested, since no test sees every relationship.
_MAJOR_SHARE = 0.1
_FALLBACK_MODES = 3


def response_columns(
    space: Any,
    X: np.ndarray,
    y: Any,
    target: str,
    groups: np.ndarray | None = None,
    winsorize: bool = True,
) -> tuple[np.ndarray, int]:
    """A few columns, in units of distance, that hold what the points `y` say about `X`.

    They are the major principal modes of the points, any fainter ones that move with X, and any
    combinations of the remaining modes that do. The result depends on the points only through the
    space's geometry. Points that do not vary give one column of zeros. Also gives the number of
    outlying points that were winsorized.
    """
    if not isinstance(space, Space):
        raise TypeError(
            f"space must be an instance such as lowfold.spaces.Sphere(), not {space!r}."
        )
    check_choice("With a space, target", target, ["auto", "continuous"])
    require_target(y)
    points = space.validate(in_memory(y))
    require_same_length(len(X), len(points))
    require_rows(len(X), 3, "A reduction for a space's points")
    X = winsorized(X, winsorize)[0]
    order = Shuffle.of(X, np.zeros(len(X)), generator(0)).order
    modes, n_outliers = principal_modes(space, points, order, winsorize)
    return _relevant_modes(modes, X, groups), n_outliers


def _relevant_modes(modes: np.ndarray, X: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if modes.shape[1] < 2:
        return modes if modes.size else np.zeros((len(X), 1))

    shuffle = Shuffle.of(X, modes[:, 0], generator(0))
    sample = shuffle.distinct[: np.clip(_TESTED_ENTRIES // X.shape[1], 1000, _TESTED_ROWS)]
    # Whitening nearly as many modes as rows would leave nothing of the points' geometry.
    modes = modes[:, : max(len(sample) // 3, 1)]
    functions = polynomial_features(X[sample])
    variances = modes.var(axis=0)
    major = np.flatnonzero(variances > _MAJOR_SHARE * variances.sum())
    clustering = of_rows(Clustering.among(groups, X, modes, sample), sample)
    kept = np.union1d(major, related_modes(modes[sample], functions, clustering)[:_MAX_MODES])
    if clustering is not None:  # a variate would be fitted to the rest of a row's group
        return modes[:, kept] if kept.size else modes[:, :_FALLBACK_MODES]
    variates = related_variates(np.delete(modes, kept, axis=1), sample, functions[0])
    variates = variates[:, :_MAX_VARIATES]
    variates = variates[shuffle.originals] * leading_signs(variates[sample].T)
    columns = np.hstack([modes[:, kept], variates])
    return columns if columns.size else modes[:, :_FALLBACK_MODES]
