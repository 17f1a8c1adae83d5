"""The options and help of ``lowfold curve``."""

from lowfold.cli.arguments.shared import Commands, add_command


def add_to(commands: Commands) -> None:
    """Add the command."""
    add_command(
        commands,
        "curve",
        purpose="find a curve through the rows",
        description="",
        examples="",
    )
