"""The options and help of ``lowfold regress``."""

from lowfold.cli.arguments.shared import Commands, add_command


def add_to(commands: Commands) -> None:
    """Add the command."""
    add_command(
        commands,
        "regress",
        purpose="regress distributions, matrices or other objects on predictors",
        description="",
        examples="",
    )
