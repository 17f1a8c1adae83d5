"""The options and help of ``lowfold regress``."""

import argparse
from pathlib import Path

from lowfold.cli.arguments import (
    Commands,
    add_column_options,
    add_command,
    add_dependence_options,
)
from lowfold.cli.objects.arguments import add_object_options, bound, positive

DESCRIPTION = """\
Predict a response that is a distribution, matrix, network, direction or shape
(Fréchet regression).

A response is all the rows of one --unit, or several columns of one row, or one
item of an array in an npz file. Prints a held-out R² and tests of the predictors,
and writes predictions.csv, effects.csv, the effects' sizes and confidence bands,
model.lowfold and report.html."""

EXAMPLES = """\
examples:
  lowfold regress glucose.csv --unit subject --response glucose \\
      --in-range 70 140 --out results
  lowfold regress hourly.csv --unit date --response hour --weight count \\
      --predictors working_day temperature --method local --out results
  lowfold regress poles.csv --response latitude longitude --space sphere \\
      --predictors time --method local --out results
  lowfold regress scans.npz --response covariances --space log-euclidean \\
      --predictor-file visits.csv --groups patient --method forest --out results"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "regress",
        purpose="regress distributions, matrices or other objects on predictors",
        description=DESCRIPTION,
        examples=EXAMPLES,
        streams=True,
    )
    add = add_object_options(parser, "the response", required=True).add_argument
    add(
        "--in-range",
        nargs=2,
        type=bound,
        metavar=("LOW", "HIGH"),
        help="also give a distribution's share in this range, such as time in range",
    )
    add(
        "--all-entries",
        action="store_true",
        help="write every entry of matrices larger than 10 × 10 to predictions.csv",
    )
    _add_model_options(parser)
    add_dependence_options(parser)
    add_column_options(parser)


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--predictors",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="default: all other usable columns, or with --unit those constant within units",
    )
    add(
        "--predictor-file",
        type=Path,
        metavar="TABLE",
        help="a second table, with a row for each unit or for each item of the array",
    )
    add(
        "--method",
        choices=["global", "local", "forest"],
        default="global",
        help="straight lines (default), smooth curves in a few predictors, or a forest for many",
    )
    add("--bandwidth", type=positive, help="for --method local (default: chosen from the data)")
    add(
        "--period",
        nargs="+",
        action="extend",
        type=_period,
        metavar="COLUMN=LENGTH",
        help="for --method local, a predictor that wraps around, such as month=12",
    )


def _period(text: str) -> tuple[str, float]:
    name, _, length = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form month=12")
    return name, positive(length)
