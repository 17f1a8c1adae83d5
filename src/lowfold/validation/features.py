"""The table X, its columns and its scores."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lowfold.arrays import as_floats, is_on_device, to_host
from lowfold.memory import require_room
from lowfold.validation.collecting import in_memory
from lowfold.validation.matrices import MatrixTable, is_matrix_table, require_unique_names
from lowfold.validation.rows import (
    column_names,
    is_number_type,
    non_numeric_columns,
    require_finite,
)


def check_features(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    sparse: bool = False,
    finite: bool = True,
    allow_nan: bool = False,
) -> np.ndarray:
    """Return `X` as a finite float matrix, without copying one that already is.

    With ``reset`` the estimator records the columns. Without it they must be the recorded ones,
    and a frame's are matched by name. With ``sparse`` a sparse matrix is let through as CSR or
    CSC, in its own type. Otherwise an estimator whose tags allow one gets its dense copy. A
    caller whose own sums reveal NaN and infinity saves a pass with ``finite=False``, and then
    calls `require_finite` to locate them. With ``allow_nan`` NaN passes; infinity does not.

    A frame's labels and dates are refused, unless the estimator has `IndicatorsMixin`.
    """
    X = in_memory(X)
    if not reset:
        check_is_fitted(estimator)
    if is_matrix_table(X):
        table = MatrixTable.of(X).select(None if reset else fitted_columns(estimator))
        is_sparse = issparse(table.matrix)
        if is_sparse and sparse and (reset or _indicators_of(estimator) is None):
            return _check_sparse(estimator, table, reset, finite)
        if is_sparse and not get_tags(estimator).input_tags.sparse:
            raise TypeError(
                f"Sparse data was passed for X, but {type(estimator).__name__} needs dense data. "
                "Convert it with X.toarray(), or reduce it with PCA first."
            )
        require_room_for_floats(table)
        X = table.dense()
    if reset and hasattr(estimator, "_learn_indicators"):
        estimator._indicators = estimator._learn_indicators(X)
    if (indicators := _indicators_of(estimator)) is not None:
        if reset:
            record_columns(estimator, indicators)
        return indicators(X)
    if not reset:
        X = in_fitted_order(estimator, X)
    else:
        # scikit-learn records only names that are strings.
        estimator._column_labels = column_names(X)
    require_room_for_floats(X)
    _refuse_text_columns(X)
    if allow_nan and isinstance(X, pd.DataFrame) and not all(map(is_number_type, X.dtypes)):
        X = X.astype(object).apply(pd.to_numeric)  # NumPy cannot read pd.NA among objects
    array = validate_data(
        estimator,
        X,
        reset=reset,
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
    )
    if allow_nan:
        if (infinite := np.isinf(array)).any():
            require_finite(np.where(infinite, array, 0), "X", column_names(X))
    elif finite:
        require_finite(array, "X", column_names(X))
    return array


def _check_sparse(estimator: BaseEstimator, table: MatrixTable, reset: bool, finite: bool) -> Any:
    if reset:
        record_names(estimator, table.names, table.shape[1])
    elif table.names is None or fitted_columns(estimator) is None:  # or else they were matched
        validate_data(estimator, table[:1].dense(), reset=False, skip_check_array=True)
    matrix = table.matrix if table.matrix.format == "csc" else table.matrix.tocsr()
    if finite:
        require_finite(matrix, "X", table.names)
    return matrix


def record_names(estimator: BaseEstimator, names: list[Any] | None, n_columns: int) -> None:
    """Have an estimator take tables of so many columns of numbers, with these names or none."""
    require_unique_names(names or [])
    row = np.zeros((1, n_columns))
    check_features(estimator, row if names is None else pd.DataFrame(row, None, names), reset=True)


def record_columns(estimator: BaseEstimator, indicators: Any) -> None:
    """Have an estimator take the frames that these `Indicators` were learnt from."""
    names = indicators.table.names
    estimator._indicators, estimator._column_labels = indicators, names
    validate_data(estimator, pd.DataFrame(np.zeros((1, len(names))), columns=names))


def fitted_columns(estimator: BaseEstimator) -> list[Any] | None:
    """The column names, of any type, of the frame that was fitted. None if it was an array."""
    return estimator._column_labels


def variable_names(estimator: BaseEstimator) -> list[Any]:
    """The name of each column that `check_features` gives, or for an array its position."""
    check_is_fitted(estimator)
    if (indicators := _indicators_of(estimator)) is not None:
        return indicators.names
    return fitted_columns(estimator) or list(range(estimator.n_features_in_))


def _indicators_of(estimator: BaseEstimator) -> Any:
    return getattr(estimator, "_indicators", None)


def check_part(part: Any, names: Sequence[Any] | None = None, first_row: int = 0) -> Any:
    """Return some rows of a table as a finite float matrix, which on a device stays there."""
    if is_on_device(part):
        part = as_floats(part)
    else:
        _refuse_text_columns(part)
        dense = part.toarray() if issparse(part) else part
        part = check_array(dense, dtype=[np.float64, np.float32], ensure_all_finite=False)
    require_finite(part, "X", names, first_row)
    return part


def check_device_features(estimator: BaseEstimator, X: Any) -> Any:
    """As `check_features` after the fit, for an array that is to stay on its device."""
    X = as_floats(X)
    check_features(estimator, X[:1, ...], reset=False)
    return check_part(X)


def in_fitted_order(estimator: BaseEstimator, X: Any) -> Any:
    """Reorder a frame that has the fitted columns in another order."""
    names, fitted = column_names(X), fitted_columns(estimator)
    if names is None or fitted is None or names == fitted:
        return X
    if is_matrix_table(X):
        return MatrixTable.of(X).select(fitted)
    if set(names) == set(fitted):
        return X[fitted]
    # Where scikit-learn has recorded the names, it reports this itself.
    missing = [name for name in fitted if isinstance(name, str) and name not in names]
    if missing and not hasattr(estimator, "feature_names_in_"):
        raise ValueError(f"Columns seen at fit time, yet now missing:\n- {missing[0]}")
    return X


def check_scores(estimator: Any, scores: Any) -> np.ndarray:
    """Return what a fitted transformer's `transform` gives as finite float64, matched by name."""
    expected, names = list(estimator.get_feature_names_out()), column_names(scores)
    if names is not None and set(names) == set(expected):
        scores = scores[expected]
    array = np.asarray(to_host(scores), dtype=np.float64)
    if array.ndim < 2 and len(expected) == 1:
        array = array.reshape(-1, 1)
    if array.ndim != 2 or array.shape[1] != len(expected):
        raise ValueError(
            f"X has shape {array.shape}, but needs a column for each of the {len(expected)} "
            "components. Pass scores, as transform returns them."
        )
    require_finite(array, "X")
    return array


def check_columns(estimator: BaseEstimator, columns: Any) -> np.ndarray:
    """The positions of fitted columns, given by name, by position or as a mask. None means all.

    Positions are among the encoded columns, and a column of labels stands for all its indicators.
    """
    known = {name: [i] for i, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
    positions = np.arange(estimator.n_features_in_)
    if (indicators := _indicators_of(estimator)) is not None:
        sources = indicators.sources
        known = {name: np.flatnonzero(sources == i).tolist() for name, (i,) in known.items()}
        known |= {name: [i] for i, name in enumerate(indicators.names)}
        positions = np.arange(len(sources))
    if columns is None:
        return positions
    wanted = np.atleast_1d(columns) if np.size(columns) else positions[:0]
    if wanted.dtype.kind in "OUT":
        for name in wanted.tolist():
            if name not in known:
                close = get_close_matches(str(name), known, n=1)
                hint = (
                    f"Did you mean {close[0]!r}?" if close else "Use a fitted name or a position."
                )
                raise ValueError(f"No fitted column is named {name!r}. {hint}")
        return np.array([i for name in wanted for i in known[name]], dtype=int)
    try:
        return positions[wanted]
    except IndexError as error:
        raise ValueError(f"Cannot select these of the {len(positions)} columns: {error}.") from None


def check_basis(basis: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return directions in columns, of this shape. A vector is one direction."""
    basis = np.asarray(to_host(basis), dtype=np.float64)
    basis = basis[:, None] if basis.ndim == 1 else basis
    if basis.shape != shape:
        raise ValueError(
            f"basis has shape {basis.shape}, but needs {shape}: a row for each column of X, "
            "and a column for each direction."
        )
    return basis


def require_room_for_floats(X: Any) -> None:
    """A table of bytes, or a view or map of one, can exist where its floats cannot."""
    shape: Sequence[int] = getattr(X, "shape", ())
    if len(shape) == 2 and not issparse(X):
        width = 4 if str(getattr(X, "dtype", "")) == "float32" else 8
        require_room(
            width * shape[0] * shape[1],
            f"X, as {shape[0]:,} × {shape[1]:,} floating-point numbers,",
            "Use fewer rows or columns, or a method that fits Dask arrays part by part.",
        )


def _refuse_text_columns(X: Any) -> None:
    for cells in non_numeric_columns(X):
        name = cells.name
        if cells.dtype.kind in "mM":
            raise ValueError(
                f"Column {name!r} of X holds times. Convert them to numbers, such as days."
            )
        values = pd.Series(np.asarray(cells, dtype=object))
        unreadable = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        if unreadable.any():
            row = int(unreadable.argmax())
            raise ValueError(
                f"Column {name!r} of X is not numeric: row {row} holds {values[row]!r}. Correct "
                "the value, drop the column, or encode categories with pandas.get_dummies."
            )
