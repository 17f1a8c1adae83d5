"""The options and help of ``lowfold reduce``."""

from lowfold.cli.arguments.shared import Commands, add_column_options, add_command, count_or_auto

DESCRIPTION = """\
Find the few combinations of a table's columns that predict a target.

Prints how many there are, the leading variables and a held-out score, and
writes scores.csv, directions.csv, directions.png, model.lowfold and report.html."""

EXAMPLES = """\
examples:
  lowfold reduce concrete.csv --target compressive_strength --out results
  lowfold reduce survey.csv --target rating --task continuous --ignore notes --out results
  lowfold reduce export.csv --target yield --encoding cp1252 --out results --json"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "reduce",
        purpose="find the directions that predict a column",
        description=DESCRIPTION,
        examples=EXAMPLES,
    )
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--dimension",
        type=count_or_auto,
        default="auto",
        metavar="D",
        help="number of directions (default: chosen from the data)",
    )
    parser.add_argument(
        "--task",
        choices=["auto", "continuous", "classes"],
        default="auto",
        help="how to read the target (default: text and a few whole numbers are classes)",
    )
    add_column_options(parser)
