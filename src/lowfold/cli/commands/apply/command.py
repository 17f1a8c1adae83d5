"""``lowfold apply``: hand a saved model, and a new file, to the command that made the model."""

from dataclasses import replace
from importlib import import_module

from lowfold.cli.arguments import Options
from lowfold.cli.outcome import Outcome
from lowfold.cli.saved import record_in
from lowfold.cli.source import Source
from lowfold.storage import read_archive


def run(options: Options, source: Source) -> Outcome:
    """Load the model, and call the ``apply`` of its command."""
    model, metadata = read_archive(options.model)
    if (found := record_in(metadata)) is None:
        raise ValueError(
            f"{options.model} was not written by a lowfold command, so it does not say how to "
            "read a file's columns. Open it in Python with lowfold.load."
        )
    if options.out.is_dir() and options.out.samefile(options.model.parent):
        raise ValueError(
            f"{options.out} holds the model, whose own report and results would be overwritten. "
            "Choose another --out."
        )
    name, record = found
    if options.level and name not in ("reduce", "mixed"):
        options.usage_error(f"--level is for models of reduce and mixed, not of {name}")
    if options.horizons and name != "reduce":
        options.usage_error(f"--horizons is for models of reduce, not of {name}")
    command = import_module(f"lowfold.cli.commands.{name}.command")
    return command.apply(model, record, options, replace(source, model=model, record=record))
