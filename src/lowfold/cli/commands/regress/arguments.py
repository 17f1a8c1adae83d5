"""The options and help of ``lowfold regress``."""

import argparse
import math
from pathlib import Path

from lowfold.cli.arguments import (
    Commands,
    add_column_options,
    add_command,
    add_dependence_options,
    count,
)

SPACES = (
    "euclidean",
    "wasserstein",
    "composition",
    "degrees",
    "radians",
    "sphere",
    "log-euclidean",
    "power-euclidean",
    "log-cholesky",
    "cholesky",
    "affine-invariant",
    "bures-wasserstein",
    "correlation",
    "off-log-correlation",
    "graph-laplacian",
    "kendall-shape",
    "grassmann",
)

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
    _add_response_options(parser)
    _add_model_options(parser)
    add_dependence_options(parser)
    add_column_options(parser)


def _add_response_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the response").add_argument
    add("--response", nargs="+", required=True, metavar="NAME", help="its columns, or its array")
    add(
        "--space",
        type=str.lower,
        choices=SPACES,
        metavar="SPACE",
        help=f"what it is: {', '.join(SPACES)} (default with --unit or --edges: wasserstein)",
    )
    add("--unit", nargs="+", default=[], metavar="COLUMN", help="rows that make one distribution")
    add("--weight", metavar="COLUMN", help="with --unit, how many times each row's value occurs")
    add("--edges", nargs="+", metavar="EDGE", help="read histograms: their edges, or an array")
    add(
        "--bounds",
        nargs=2,
        type=_bound,
        metavar=("LOW", "HIGH"),
        help="the limits of a distribution's values; either may be 'none'",
    )
    add(
        "--in-range",
        nargs=2,
        type=_bound,
        metavar=("LOW", "HIGH"),
        help="also give a distribution's share in this range, such as time in range",
    )
    add(
        "--power",
        type=_positive,
        help="for power-euclidean and graph-laplacian (default: 1), or composition (default: 0.5)",
    )
    add(
        "--all-entries",
        action="store_true",
        help="write every entry of matrices larger than 10 × 10 to predictions.csv",
    )
    add(
        "--width",
        type=count,
        help="columns for each landmark of a shape (default: 2) or row of a basis (default: 1)",
    )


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
    add("--bandwidth", type=_positive, help="for --method local (default: chosen from the data)")
    add(
        "--period",
        nargs="+",
        action="extend",
        type=_period,
        metavar="COLUMN=LENGTH",
        help="for --method local, a predictor that wraps around, such as month=12",
    )


def _positive(text: str) -> float:
    if (number := _bound(text)) is None or number <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return number


def _bound(text: str) -> float | None:
    try:
        number = math.inf if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None
    return number if math.isfinite(number) else None


def _period(text: str) -> tuple[str, float]:
    name, _, length = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form month=12")
    return name, _positive(length)
