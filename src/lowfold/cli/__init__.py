"""The ``lowfold`` command.

`main` reads the `arguments`, gives FILE as a `source` to one of the `commands`, and delivers its
`outcome`. The modules beside `commands` are what they share.
"""

import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from lowfold.cli.arguments import Options, build_parser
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
    options = Options(build_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name must not crash a console that lacks its letters.
        sys.stdout.reconfigure(errors="backslashreplace")

    def say(kind: str, message: object) -> None:
        print(f"lowfold: {kind}: {in_command_terms(str(message), options)}", file=sys.stderr)

    try:
        with warnings.catch_warnings(), ExitStack() as cleanup:
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            _run(options, cleanup)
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


def _run(options: Options, cleanup: ExitStack) -> None:
    # Imported only now, so that --help does not wait for NumPy, nor the file for scikit-learn.
    from lowfold.cli.source import Source

    source = Source(options, cleanup).read_ahead()
    from lowfold.cli.outcome import deliver

    command = import_module(f"lowfold.cli.commands.{options.command}.command")
    deliver(command.run(options, source), options, source.passed_over())
