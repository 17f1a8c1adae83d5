"""The ``lowfold`` command.

A command NAME has two parts. ``arguments/NAME.py`` has ``add_to(commands)``, which declares its
options. The package ``NAME`` has ``run(options) -> Outcome``, and for the models that it saves
``apply(model, metadata, options) -> Outcome``. Neither function writes or prints anything:
`lowfold.cli.outcome.deliver` does both. What must last until then, such as a stream's temporary
files, is entered in ``options.cleanup``.
"""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from lowfold.cli.arguments import build_parser
from lowfold.cli.wording import in_command_terms

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments, by default those of the process.

    Returns
    -------
    int
        0 on success, 1 if the input or a file is at fault, 130 if interrupted. A wrong
        command line exits with 2.
    """
    options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name must not crash a console that lacks its letters.
        sys.stdout.reconfigure(errors="backslashreplace")

    def say(kind: str, message: object) -> None:
        print(f"lowfold: {kind}: {in_command_terms(str(message), options)}", file=sys.stderr)

    try:
        with warnings.catch_warnings(), ExitStack() as options.cleanup:
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            _run(options)
    except ValueError as error:
        say("error", error)
    except OSError as error:
        path = error.filename2 or error.filename
        say("error", f"{path}: {error.strerror}." if path else error)
    except MemoryError:
        fewer_columns = ", or --ignore some columns" if "ignore" in options else ""
        say("error", f"Out of memory. Use fewer rows{fewer_columns}.")
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    return 1


def _run(options: Namespace) -> None:
    # Imported only now, so that --help does not wait for NumPy, nor the file for scikit-learn.
    from lowfold.cli.inputs import read_ahead

    read_ahead(options)
    from lowfold.cli.outcome import deliver

    deliver(import_module(f"lowfold.cli.{options.command}").run(options), options)
