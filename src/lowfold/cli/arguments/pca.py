"""The options and help of ``lowfold pca``."""

from lowfold.cli.arguments.shared import Commands, add_command


def add_to(commands: Commands) -> None:
    """Add the command."""
    add_command(
        commands,
        "pca",
        purpose="find the principal components",
        description="",
        examples="",
    )
