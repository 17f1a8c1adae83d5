"""The options that say which rows depend on each other."""

import argparse


def add_dependence_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--groups``, ``--time`` and ``--independent``."""
    group = parser.add_argument_group(
        "rows that depend on each other (default: found from the table)"
    )
    group.add_argument(
        "--groups",
        metavar="COLUMN",
        help="repeated measures: hold out together the rows that share a patient, plot or the like",
    )
    group.add_argument(
        "--time", metavar="COLUMN", help="a series: hold out blocks of these dates or numbers"
    )
    group.add_argument(
        "--independent", action="store_true", help="take every row as independent of the others"
    )
