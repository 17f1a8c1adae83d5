"""The options and help of ``lowfold mixed``."""

from lowfold.cli.arguments.shared import Commands, add_command


def add_to(commands: Commands) -> None:
    """Add the command."""
    add_command(
        commands,
        "mixed",
        purpose="fit a mixed model to grouped rows",
        description="",
        examples="",
    )
