"""The folder of a stream's temporary files, which is removed however the command ends."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from lowfold.messages import reworded
from lowfold.tables import TableError


@contextmanager
def scratch_folder(out: Path) -> Iterator[Path]:
    """A hidden folder in ``--out``, since /tmp is often in memory and hidden from workers."""
    with _interruptible():
        folder = Path(mkdtemp(prefix=".lowfold-", dir=out)).absolute()
        try:
            yield folder
        except TableError as error:
            # A count of stray cells covers only the sample, or one part.
            raise TableError(reworded(str(error), first_of="one of at least")) from None
        finally:
            # Tasks outlive an interruption, and would go on writing under the old name.
            with suppress(OSError):
                folder = folder.rename(f"{folder}-done")
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat the end of a batch job or of a terminal as Ctrl-C, unless it is ignored or handled."""
    is_main = threading.current_thread() is threading.main_thread()
    ends = [end for end in signal.Signals if is_main and end.name in ("SIGTERM", "SIGHUP")]
    fatal = [end for end in ends if signal.getsignal(end) == signal.SIG_DFL]
    for end in fatal:
        signal.signal(end, signal.default_int_handler)
    try:
        yield
    finally:
        for end in fatal:
            signal.signal(end, signal.SIG_DFL)
