"""The one decorator for compiled loops. Import a module that uses it only where it is needed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)


class _OptionalCache(FunctionCache):
    """Numba's own cache fails the call if it cannot write, as on a full disk or quota."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            # The index is written first, and may now point to the code of an earlier release.
            with suppress(OSError):
                self.flush()


def compiled(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk if that can be done."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Numba found no folder for its cache
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)
