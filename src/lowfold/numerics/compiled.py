"""The one decorator for compiled loops. Import a module that uses it only where it is needed."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk if anywhere is writable."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # Numba found no folder for its cache
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))
