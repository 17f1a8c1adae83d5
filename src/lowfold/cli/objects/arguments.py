"""The options that describe objects."""

import argparse
import math
from typing import Any

from lowfold.cli.arguments import count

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


def add_object_options(parser: argparse.ArgumentParser, title: str, *, required: bool) -> Any:
    """Add a group of options that say where the objects are and of what kind, and return it."""
    group = parser.add_argument_group(title)
    add = group.add_argument
    add(
        "--response",
        nargs="+",
        required=required,
        default=[],
        metavar="NAME",
        help="its columns, or its array",
    )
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
        type=bound,
        metavar=("LOW", "HIGH"),
        help="the limits of a distribution's values; either may be 'none'",
    )
    add(
        "--power",
        type=positive,
        help="for power-euclidean and graph-laplacian (default: 1), or composition (default: 0.5)",
    )
    add(
        "--width",
        type=count,
        help="columns for each landmark of a shape (default: 2) or row of a basis (default: 1)",
    )
    return group


def positive(text: str) -> float:
    """Read an option that is a number above 0."""
    if (number := bound(text)) is None or number <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return number


def bound(text: str) -> float | None:
    """Read a limit, which may be ``none``."""
    try:
        number = math.inf if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None
    return number if math.isfinite(number) else None
