"""Save and load models."""

import os
import struct
import uuid
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from lowfold.paths import writing_to
from lowfold.storage import container, versions
from lowfold.storage.decoding import Decoder
from lowfold.storage.encoding import Encoder
from lowfold.storage.records import is_model

# What the ZIP and JSON readers, NumPy and pandas raise when they are given nonsense.
_SIGNS_OF_DAMAGE = (
    *(BadZipFile, EOFError, OSError, struct.error, zlib.error),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a model to a file that this release and every later one can `load`.

    A file already at `path` is replaced only once the new one is whole.

    Parameters
    ----------
    model : estimator, space or ApproximatePosterior
    path : str or path

    Raises
    ------
    TypeError
        If the model holds a function, a subclass or another library's estimator.
    ValueError
        If the model is past the limits of `load`.

    Examples
    --------
    >>> import tempfile, lowfold
    >>> model = lowfold.PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.lowfold")
    ...     load(f"{folder}/model.lowfold").components_
    array([[0.6, 0.8]])
    """
    target = Path(path).resolve()  # a link keeps pointing to the model
    content = archive_bytes(model)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r}. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"{str(path)!r} is not a plain file. Name one, such as model.lowfold.")
    draft = target.with_name(f".lowfold-{uuid.uuid4().hex}.tmp")
    with writing_to(Path(path)):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def load(path: str | os.PathLike) -> Any:
    """Read a model written by `save` or by a command. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is not a model, or is damaged, too large, or in a newer format.
    """
    return read_archive(path)[0]


def archive_bytes(model: Any, metadata: Any = None) -> bytes:
    """The content of a model's file, with any plain JSON data beside the model."""
    encoder = Encoder()
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: write save(model, path).")
    tree = encoder.encode(model, "model")
    if not is_model(model):
        raise TypeError(f"Only lowfold's models can be saved, not a {type(model).__name__}.")
    document = {
        "format": "lowfold",
        "version": versions.VERSION,
        "written_by": version("lowfold"),
        "metadata": metadata,
        "model": tree,
    }
    return container.pack(document, encoder.arrays)


def read_archive(path: str | os.PathLike) -> tuple[Any, Any]:
    """The model in a file, and the metadata that was saved with it."""
    with Path(path).open("rb") as file:
        try:
            with container.opened(file) as archive:
                document = container.read_document(archive)
                versions.check(document)
                arrays = container.read_arrays(archive, document["arrays"])
            model = Decoder(arrays).decode(versions.model_of(document), "model")
            if not is_model(model):
                raise ValueError(f"it holds a {type(model).__name__} in place of a model")
            return model, versions.metadata_of(document)
        except container.Refusal as reason:
            raise ValueError(f"Cannot load {str(path)!r}: {reason}") from None
        except _SIGNS_OF_DAMAGE as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"Cannot load {str(path)!r}: it is truncated or damaged "
                f"({detail[:300].rstrip('.')}). Copy it or save the model again."
            ) from error
