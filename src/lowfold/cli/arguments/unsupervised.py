"""The options that ``lowfold pca`` and ``lowfold curve`` share."""

import argparse

from lowfold.cli.arguments.dependence import add_dependence_options
from lowfold.cli.arguments.shared import add_column_options


def add_unsupervised_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--scale``, ``--label``, the choice of columns and the dependence of rows."""
    parser.add_argument(
        "--scale",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="divide each column by its standard deviation, so that units do not matter. This is "
        "the default; --no-scale suits columns in one unit, such as pixels or spectra",
    )
    parser.add_argument(
        "--label", metavar="COLUMN", help="colour the plot by this column, which the fit leaves out"
    )
    add_column_options(parser, categories=False)
    add_dependence_options(parser)
