"""Arrays that are not NumPy's: lazy ones from Dask, and those that live on a device.

Nothing here imports Dask, PyTorch or CuPy.
"""

from typing import Any

import numpy as np
from array_api_compat import (
    array_namespace,
    device,
    is_array_api_obj,
    is_cupy_array,
    is_torch_array,
)

# Whether arrays of a type, on a device, can be worked on there.
_can_compute: dict[tuple[type, str], bool] = {}


def is_lazy(table: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return type(table).__module__.startswith("dask.")


def whole_rows(array: Any) -> Any:
    """A Dask array whose chunks are cut between rows only."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def delayed_parts(table: Any, *, simplify: bool = True) -> list[Any]:
    """A task for each partition of a Dask collection's rows.

    Dask's full optimisation would merge the partitions of X but not of y, and would compute twice
    what the two share. To `simplify` a frame is to read only its own columns and rows.
    """
    if hasattr(table, "chunks"):
        return whole_rows(table).to_delayed(optimize_graph=False).ravel().tolist()
    return (table.simplify() if simplify else table).to_delayed(optimize_graph=False)


def is_on_device(array: Any) -> bool:
    """Whether this is an array of another library, such as PyTorch, that can be worked on there.

    That takes float64, which Apple's GPUs lack, and the array API's ``mT``, which CuPy lacks before
    version 14. Such arrays are copied `to_host` like any other input.
    """
    if not _is_foreign(array):
        return False
    if (place := (type(array), str(device(array)))) not in _can_compute:
        types = array_namespace(array).__array_namespace_info__().dtypes(device=device(array))
        _can_compute[place] = "float64" in types and hasattr(type(array), "mT")
    return _can_compute[place]


def _is_foreign(array: Any) -> bool:
    if isinstance(array, np.ndarray | np.generic):
        return False
    return is_array_api_obj(array) and not is_lazy(array)


def to_host(array: Any) -> Any:
    """Another library's array as NumPy's. Anything else is returned as it is."""
    if not _is_foreign(array):
        return array
    xp = array_namespace(array)
    if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32:
        array = xp.astype(array, xp.float32)  # NumPy has no bfloat16 or float8
    if is_torch_array(array):
        return array.numpy(force=True)
    if is_cupy_array(array):
        return array.get()
    # NumPy 2.0 takes only writable memory this way, and gives only read-only memory back.
    return np.from_dlpack(xp.asarray(array, copy=True)).copy()


def beside(array: Any, other: Any) -> Any:
    """A NumPy `array` as the same kind as `other`, and on its device."""
    if not is_on_device(other) or is_on_device(array):
        return array
    # PyTorch takes neither negative strides nor read-only memory.
    array = np.require(array, requirements=["C", "W"])
    return array_namespace(other).asarray(array, device=device(other))


def as_floats(array: Any) -> Any:
    """A device's array in float32 or float64, and cut loose from automatic differentiation."""
    xp = array_namespace(array)
    array = array.detach() if is_torch_array(array) else array
    if xp.isdtype(array.dtype, "complex floating"):
        raise ValueError("Complex data not supported. Pass the real and imaginary parts apart.")
    return array if array.dtype in (xp.float32, xp.float64) else xp.astype(array, xp.float64)


def namespace(array: Any) -> Any:
    """The functions for this array. NumPy's come unwrapped, which small arrays notice."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def alike(array: Any, other: Any) -> Any:
    """`array` where `other` is: on its device, or on the host."""
    return beside(array, other) if is_on_device(other) else to_host(array)


def take(array: Any, positions: Any, axis: int = 0) -> Any:
    """The entries at these NumPy `positions`, or under this mask, along an axis."""
    if not is_on_device(array):
        return array[(slice(None),) * axis + (positions,)]
    positions = np.arange(array.shape[axis])[positions]
    return array_namespace(array).take(array, beside(positions, array), axis=axis)
