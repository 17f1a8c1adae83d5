"""The commands' options and help. Only the standard library may be imported in this package."""

import argparse

from lowfold.cli.arguments import apply, curve, mixed, pca, reduce, regress


def build_parser() -> argparse.ArgumentParser:
    """Describe the command line. Each command is run by the module of its name in `lowfold.cli`."""
    parser = argparse.ArgumentParser(
        prog="lowfold",
        description="Find the low-dimensional structure in a table.",
        epilog="Each command's own --help gives its options and examples.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in (reduce, pca, curve, regress, mixed, apply):
        command.add_to(commands)
    return parser
