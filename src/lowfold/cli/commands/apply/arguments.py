"""The options and help of ``lowfold apply``."""

import argparse
import math

from lowfold.cli.arguments import Commands, add_command, add_dependence_options

DESCRIPTION = """\
Use a model that another command saved on the rows of a new file.

Columns are matched by name, in any order. Writes the results as CSV, and report.html."""

EXAMPLES = """\
examples:
  lowfold apply results/model.lowfold new_batches.csv --out predictions
  lowfold apply trial/model.lowfold patients.csv --horizons 365 1825 --out risks
  lowfold apply results/model.lowfold survey.xlsx --sheet March --out march --json"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "apply",
        purpose="use a saved model on a new file",
        description=DESCRIPTION,
        examples=EXAMPLES,
        streams=True,
        takes_model=True,
    )
    group = parser.add_argument_group("models of lowfold reduce, and for --level of mixed")
    group.add_argument(
        "--level",
        type=_level,
        metavar="P",
        help="the share of new values that prediction intervals should hold (default: 0.9)",
    )
    group.add_argument(
        "--horizons",
        nargs="+",
        action="extend",
        type=_horizon,
        metavar="T",
        help="the times at which to predict survival (default: the quartiles of the events' times)",
    )
    add_dependence_options(parser)
    parser.set_defaults(usage_error=parser.error)


def _level(text: str) -> float:
    if not 0 < (level := _number(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.95")
    return level


def _horizon(text: str) -> float:
    if not 0 <= (time := _number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return time


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
