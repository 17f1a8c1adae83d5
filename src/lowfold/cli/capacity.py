"""Whether an input is read whole, streamed or refused."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

from lowfold.cli.arguments import Options
from lowfold.memory import available_memory
from lowfold.tables.io import (
    STANDARD_INPUT,
    Member,
    has_parts,
    members,
    size_in_memory,
)

# A command holds a few copies of its table. These are shares of the memory.
STREAM_PAST = 1 / 5
REFUSE_PAST = 1 / 2

INSTALL = 'pip install "lowfold[dask]"'


def input_files(options: Options, path: Path) -> tuple[list[Member], list[str]]:
    """List the files of `path`, apart from this command's results and those of earlier ones."""
    if path.is_dir():
        if options.out.is_dir() and options.out.samefile(path):
            raise ValueError(
                f"--out is {path}, the folder that is read, so the results would be taken for "
                "data. Choose another, or one inside it."
            )
        if options.sheet or options.array:
            raise ValueError(f"--sheet and --array are for single files, and {path} is a folder.")
    return members(path, partial(_holds_results, options.out))


def is_narrowed(options: Options, obstacle: str | None) -> bool:
    """Say whether FILE is an .h5ad file of which the command can take some of the columns."""
    is_whole = obstacle or options.transpose or options.samples or options.sheet or options.array
    is_file = options.file.suffix.lower() == ".h5ad" and options.file.is_file()
    return is_file and not is_whole and options.command in ("reduce", "pca", "apply")


def must_stream(options: Options, files: list[Member], obstacle: str | None) -> bool:
    """Say whether to stream, or raise an error if that is needed and impossible.

    An `obstacle` names what needs the whole table at once, such as "--method mixture".
    """
    path = options.file
    # A folder of any format can be read a file at a time.
    if not (path.is_dir() or has_parts(path)) or options.sheet or options.array:
        obstacle = obstacle or "a file that is not CSV or Parquet"
    elif options.transpose or options.samples:
        obstacle = obstacle or ("--transpose" if options.transpose else "--samples")
    elif path == STANDARD_INPUT or (path.exists() and not (path.is_file() or path.is_dir())):
        obstacle = obstacle or "a pipe"
    if (options.stream or options.scheduler) and not has_dask():
        raise ValueError(f"--stream and --scheduler need Dask: {INSTALL}")
    if obstacle and options.stream:
        raise ValueError(f"--stream does not work with {obstacle}. Leave it out.")
    if obstacle:
        require_room(path, files, f"Streaming does not work with {obstacle}. Use fewer rows.")
        return False
    if not has_dask():
        require_room(path, files, f"To stream it, {INSTALL}")
        return False
    return bool(
        options.stream or options.scheduler or _size(files) > STREAM_PAST * available_memory()
    )


def require_room(path: Path, files: list[Member], remedy: str) -> None:
    """Refuse a table that cannot be read whole."""
    size = _size(files)
    if size > REFUSE_PAST * (total := available_memory()):
        raise ValueError(
            f"{path} would take about {_in_words(size)} as a table, and twice that to work on, but "
            f"there is {_in_words(total)} of memory. {remedy}"
        )


def surely_read_whole(options: Options) -> bool:
    """Say whether FILE is one file that no command would stream or refuse."""
    is_streamed = vars(options).get("stream") or vars(options).get("scheduler")
    path = options.file
    return (
        not is_streamed
        and path.is_file()
        and size_in_memory(path) <= STREAM_PAST * available_memory()
    )


def has_dask() -> bool:
    """Say whether the extra is installed, without importing it."""
    return all(map(find_spec, ("dask", "distributed")))


def _size(files: list[Member]) -> int:
    return sum(size_in_memory(file.path) for file in files)


def _in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def _holds_results(out: Path, folder: Path) -> bool:
    if out.is_dir() and out.samefile(folder):
        return True
    report = folder / "report.html"
    return report.is_file() and b">lowfold " in report.read_bytes()
