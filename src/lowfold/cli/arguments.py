"""The commands' options and help. Only the standard library may be imported here."""

import argparse
from pathlib import Path

REDUCE_DESCRIPTION = """\
Find the few combinations of a table's columns that predict a target.

Prints how many there are, the leading variables and a held-out score, and
writes scores.csv, directions.csv and directions.png."""

REDUCE_EXAMPLES = """\
examples:
  lowfold reduce concrete.csv --target compressive_strength --out results
  lowfold reduce survey.csv --target rating --task continuous --ignore notes --out results
  lowfold reduce export.csv --target yield --encoding cp1252 --out results --json"""


def build_parser() -> argparse.ArgumentParser:
    """Describe the command line. Each command is run by the module of the same name."""
    parser = argparse.ArgumentParser(
        prog="lowfold", description="Find the low-dimensional structure in a table."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    reduce = commands.add_parser(
        "reduce",
        help="find the directions that predict a column",
        description=REDUCE_DESCRIPTION,
        epilog=REDUCE_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    reduce.add_argument("file", type=Path, metavar="FILE", help="CSV or TSV file, or one in .gz")
    reduce.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    reduce.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder for results")
    reduce.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    reduce.add_argument(
        "--dimension",
        type=_dimension,
        default="auto",
        metavar="D",
        help="number of directions (default: chosen from the data)",
    )
    reduce.add_argument(
        "--task",
        choices=["auto", "continuous", "classes"],
        default="auto",
        help="how to read the target (default: text and a few whole numbers are classes)",
    )
    _add_table_options(reduce)
    return parser


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file")
    for option, purpose in {
        "--ignore": "leave these columns out",
        "--keep": "use these even if they look like identifiers or dates, or are mostly empty",
        "--categories": "read these as labels, even if they are numbers or differ only in case",
    }.items():
        group.add_argument(
            option, nargs="+", action="extend", default=[], metavar="COLUMN", help=purpose
        )
    group.add_argument(
        "--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)"
    )
    group.add_argument(
        "--decimal",
        choices=["point", "comma"],
        help="the decimal mark (default: the one that the first rows show)",
    )


def _dimension(text: str) -> int | str:
    if text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is neither 'auto' nor a whole number above 0")
    return int(text)
