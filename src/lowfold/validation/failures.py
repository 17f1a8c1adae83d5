"""Atomic fits, and warnings that point at the user's own line."""

import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from lowfold.validation.matrices import from_obs
from lowfold.validation.pairing import keeps_rows_paired

Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Make a fit that fails, or is interrupted, leave the estimator as it was.

    Otherwise it would pair the new table's column names with the old table's directions. Every fit
    passes through here, so this is also where its Dask arguments are paired, and where names of
    columns in an AnnData object's `obs` are looked up.
    """

    @wraps(fit)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        before, X = dict(vars(self)), arguments[0] if arguments else options.get("X")
        arguments = tuple(from_obs(X, value) for value in arguments)
        options = {name: from_obs(X, value) for name, value in options.items()}
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, keeps_rows_paired(wrapper))


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, naming the nearest line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("lowfold."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
