"""The options and help of ``lowfold apply``."""

from lowfold.cli.arguments import Commands, add_command, add_dependence_options

DESCRIPTION = """\
Use a model that another command saved on the rows of a new file.

Columns are matched by name, in any order. Writes the results as CSV, and report.html."""

EXAMPLES = """\
examples:
  lowfold apply results/model.lowfold new_batches.csv --out predictions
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
    add_dependence_options(parser)
