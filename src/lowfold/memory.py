"""How much memory there is, and the refusal of what cannot fit in it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

# Where Linux gives the limit of the outermost control group, in their second and first versions.
LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The groups that this process is in, as lines of "number:controllers:path".
GROUPS_FILE = "/proc/self/cgroup"


@cache
def available_memory() -> float:
    """The bytes that this process may use: the machine's, or a container's or job's if fewer."""
    limits = [psutil.virtual_memory().total]
    for controller, file in zip(("", "memory"), map(Path, LIMIT_FILES), strict=True):
        for group in {PurePosixPath(), *_enclosing_groups(controller)}:
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                limits.append(int((file.parent / group / file.name).read_text()))
    return min(limits)


def _enclosing_groups(controller: str) -> Iterator[PurePosixPath]:
    """Slurm and systemd put a process in a group within groups, and each one's limit binds it."""
    with suppress(OSError):  # only Linux has them
        for line in Path(GROUPS_FILE).read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                yield from (own, *own.parents)


def require_room(n_bytes: float, what: str, remedy: str) -> None:
    """Raise an error if `what` needs more memory than there is."""
    if n_bytes > (available := available_memory()):
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.0f} GB, but this machine has "
            f"{available / 1e9:,.0f} GB of memory. {remedy}"
        )
