"""The ``lowfold`` process, also reached as ``python -m lowfold``."""

import gc

from lowfold.cli import main


def run() -> int:
    """Run a command in a process that ends with it."""
    # The imports make a million lasting objects. Searching them for cycles, again and again and
    # once more at exit, would take a third of a second.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code


if __name__ == "__main__":
    raise SystemExit(run())
