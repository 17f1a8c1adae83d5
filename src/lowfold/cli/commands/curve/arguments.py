"""The options and help of ``lowfold curve``."""

import argparse
import math

from lowfold.cli.arguments import Commands, add_command, add_unsupervised_options

DESCRIPTION = """\
Pass a smooth curve through the middle of a table's rows, and put the rows in order along it.
Where the rows branch, the curve forks into a tree.

Writes positions.csv, curve.csv, model.lowfold and report.html."""

EXAMPLES = """\
examples:
  lowfold curve traffic.csv --ignore time --out results
  lowfold curve cells.csv --label stage --start-low stage --no-scale --out results
  lowfold curve cycle.csv --closed --start-line 2 --out results --json"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "curve",
        purpose="order the rows along a curve through them",
        description=DESCRIPTION,
        examples=EXAMPLES,
    )
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--closed", action="store_true", help="join the ends, as for a cycle")
    shape.add_argument(
        "--tree",
        action=argparse.BooleanOptionalAction,
        help="always fit a tree, or never (default: a tree if the rows branch)",
    )
    parser.add_argument(
        "--smoothness",
        type=_smoothness,
        default="auto",
        metavar="H",
        help="0.01 follows detail, and 1 is nearly straight (default: chosen from the data)",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--start-low", metavar="COLUMN", help="start where this column is lowest")
    start.add_argument("--start-high", metavar="COLUMN", help="start where it is highest")
    start.add_argument(
        "--start-line", type=int, metavar="LINE", help="start near the row on this line of the file"
    )
    add_unsupervised_options(parser)


def _smoothness(text: str) -> float | str:
    if text == "auto":
        return text
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is neither 'auto' nor a number above 0")
