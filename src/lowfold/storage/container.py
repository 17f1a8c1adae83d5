"""The ZIP file: one JSON document, the bytes of each array, and the limits on both."""

import io
import json
import math
import re
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

MAX_BYTES = 2**32
MAX_JSON_BYTES = 2**27
MAX_DEPTH = 100

NOT_A_MODEL = "it is not a lowfold model. Give a file written by lowfold.save or by a command."
PLAIN_TYPE = re.compile(r"\|[biu]1|<[iuf][248]|<c(8|16)|(<U|\|S)[1-9]\d{0,7}|<[mM]8(\[\w+\])?")
_DOCUMENT = "model.json"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which no fitted model is."
_CHUNK_BYTES = 2**22


class Refusal(ValueError):
    """A reason other than damage not to accept a file, worded to follow its name."""


def pack(document: dict[str, Any], arrays: list[np.ndarray]) -> bytes:
    """The archive. It holds no date, so equal models give equal bytes."""
    layouts = [_layout(array) for array in arrays]
    document = document | {"arrays": layouts}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    buffer = io.BytesIO()
    try:
        check_size(len(text), MAX_JSON_BYTES, "JSON")
        _check_depth(document)
        check_size(len(text) + sum(array.nbytes for array in arrays), MAX_BYTES, "content")
        with ZipFile(buffer, "w") as archive:
            archive.writestr(ZipInfo(_DOCUMENT), text, ZIP_DEFLATED)
            for number, (array, layout) in enumerate(zip(arrays, layouts, strict=True)):
                content = array.transpose(layout["axes"]).tobytes()
                archive.writestr(ZipInfo(f"arrays/{number}"), content)
        check_size(buffer.tell(), MAX_BYTES, "archive")
    except Refusal as reason:
        raise ValueError(f"Cannot save the model: {reason}") from None
    return buffer.getvalue()


def opened(file: BinaryIO) -> ZipFile:
    """The archive, once the sizes that it declares are known to be within the limits."""
    if not b"PK\x03\x04".startswith(file.read(4)):
        raise Refusal(NOT_A_MODEL)
    check_size(file.seek(0, io.SEEK_END), MAX_BYTES, "archive")
    archive = ZipFile(file)
    members = archive.infolist()
    if _DOCUMENT not in archive.namelist():
        raise Refusal(NOT_A_MODEL)
    check_size(archive.getinfo(_DOCUMENT).file_size, MAX_JSON_BYTES, "JSON")
    check_size(sum(member.file_size for member in members), MAX_BYTES, "content")
    # With other methods, the reader cannot be stopped at the declared size.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise ValueError("it uses an unknown kind of compression")
    return archive


def read_document(archive: ZipFile) -> Any:
    """The parsed JSON."""
    text = bytearray(archive.getinfo(_DOCUMENT).file_size)
    _fill(memoryview(text), archive, _DOCUMENT)
    try:
        document = json.loads(text)
    except RecursionError:
        raise Refusal(_TOO_DEEP) from None
    _check_depth(document)
    return document


def read_arrays(archive: ZipFile, layouts: list[dict[str, Any]]) -> list[np.ndarray]:
    """The arrays. Each is allocated only once its shape agrees with its member's size."""
    arrays = []
    for number, layout in enumerate(layouts):
        name, shape, axes = f"arrays/{number}", layout["shape"], layout["axes"]
        if not PLAIN_TYPE.fullmatch(layout["dtype"]):
            raise ValueError(f"{name} has the type {layout['dtype']!r}, which is not plain")
        if len(shape) > 32 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"{name} has the shape {shape}")
        if sorted(axes) != list(range(len(shape))):
            raise ValueError(f"{name} has the axes {axes}")
        dtype = np.dtype(layout["dtype"])
        # An empty array could otherwise declare any number of rows.
        check_size(math.prod(max(size, 1) for size in shape) * dtype.itemsize, MAX_BYTES, name)
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"the size of {name} does not match its shape")
        flat = np.empty(math.prod(shape), dtype)
        _fill(flat.view(np.uint8).data, archive, name)
        stored = flat.reshape([shape[axis] for axis in axes])
        arrays.append(stored.transpose([axes.index(axis) for axis in range(len(axes))]))
    return arrays


def check_size(size: int, limit: int, part: str) -> None:
    """Refuse a part that takes more bytes than its limit."""
    if size > limit:
        raise Refusal(f"it is too large. Its {part} takes {size:,} bytes; the limit is {limit:,}.")


def _layout(array: np.ndarray) -> dict[str, Any]:
    """The order of the axes in memory is kept, since it decides how products are rounded."""
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    return {"dtype": array.dtype.str, "shape": list(array.shape), "axes": axes}


def _fill(target: memoryview, archive: ZipFile, name: str) -> None:
    """Read in pieces, so that a member that understates its size is never unpacked whole."""
    with archive.open(name) as member:
        for start in range(0, len(target), _CHUNK_BYTES):
            piece = target[start : start + _CHUNK_BYTES]
            if len(content := member.read(len(piece))) != len(piece):
                raise EOFError(f"{name} ends early")
            piece[:] = content


def _check_depth(document: Any) -> None:
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH + 1):
        groups = (node.values() if isinstance(node, dict) else node for node in level)
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    if level:
        raise Refusal(_TOO_DEEP)
