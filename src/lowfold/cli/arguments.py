"""The command line, and the options that commands share. It needs only the standard library."""

from __future__ import annotations

import argparse
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

# The packages of `lowfold.cli.commands`, in the order of --help.
COMMANDS = ("reduce", "pca", "curve", "regress", "mixed", "apply")
MODEL = "model.lowfold"
REPORT = "report.html"


class Options(argparse.Namespace):
    """What the user asked for. It is read-only: what is learnt of FILE belongs to its `Source`."""

    def __init__(self, parsed: argparse.Namespace) -> None:
        vars(self).update(vars(parsed))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"The option {name!r} cannot be set once the command line is read.")


def build_parser() -> argparse.ArgumentParser:
    """Describe the command line."""
    parser = argparse.ArgumentParser(
        prog="lowfold",
        description="Find the low-dimensional structure in a table.",
        epilog="Each command's own --help gives its options and examples.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        import_module(f"lowfold.cli.commands.{name}.arguments").add_to(commands)
    return parser


def add_command(
    commands: Commands,
    name: str,
    *,
    purpose: str,
    description: str,
    examples: str,
    takes_model: bool = False,
    streams: bool = False,
) -> argparse.ArgumentParser:
    """Add a command that takes FILE, ``--out``, ``--json`` and the options of reading a file."""
    parser = commands.add_parser(
        name,
        help=purpose,
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if takes_model:
        parser.add_argument(
            "model", type=_model_file, metavar="MODEL", help="a command's model.lowfold"
        )
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, xlsx, Parquet, Feather, JSON, Stata, SPSS, SAS or npz; a folder of "
        "files; or - for standard input",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder for results")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    group = parser.add_argument_group("reading the file")
    group.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 (default: UTF-8)")
    group.add_argument(
        "--decimal",
        choices=["point", "comma"],
        help="the decimal mark (default: the one that the first rows show)",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet to read from an xlsx file")
    group.add_argument("--array", metavar="NAME", help="the array to read from an npz file")
    group.add_argument(
        "--with-totals",
        action="store_true",
        help="read as data the rows that seem to be the sums, means or spreads of others",
    )
    group.add_argument(
        "--transpose",
        action="store_true",
        help="FILE has a variable, such as a gene, in each row and a sample in each column",
    )
    group.add_argument(
        "--samples",
        type=Path,
        metavar="TABLE",
        help="a second table with a row for each sample, such as one that holds the target",
    )
    if streams:
        group = parser.add_argument_group("tables larger than memory (these need lowfold[dask])")
        group.add_argument(
            "--stream",
            action="store_true",
            help="read a part at a time (default: if the table exceeds a fifth of the memory)",
        )
        group.add_argument(
            "--scheduler",
            metavar="ADDRESS",
            help="stream on a dask.distributed cluster, whose workers must see --out",
        )
    return parser


def add_column_options(parser: argparse.ArgumentParser, *, categories: bool = True) -> None:
    """Add ``--ignore``, ``--keep`` and, for a command that can use labels, ``--categories``."""
    group = parser.add_argument_group("choosing columns")
    purposes = {
        "--ignore": "leave these columns out",
        "--keep": "use these as they are: identifiers, dates, mostly empty, or with -999 or NA",
    }
    if categories:
        purposes["--categories"] = (
            "read these as labels, even if they are numbers or differ only in case"
        )
    for option, purpose in purposes.items():
        group.add_argument(
            option, nargs="+", action="extend", default=[], metavar="COLUMN", help=purpose
        )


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


def count(text: str) -> int:
    """Read an option that is a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def count_or_auto(text: str) -> int | str:
    """Read an option that is ``auto`` or a whole number above 0."""
    if text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is neither 'auto' nor a whole number above 0")
    return int(text)


def seed(text: str) -> int:
    """Read a seed, which is a whole number that fits in 32 bits."""
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def _model_file(text: str) -> Path:
    """A folder of results stands for the model in it."""
    path = Path(text)
    return path / MODEL if path.is_dir() else path
