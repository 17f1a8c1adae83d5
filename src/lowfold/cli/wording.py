"""The running command's words for the slots of the library's messages, which speak of Python."""

from typing import Any

from lowfold.cli.arguments import Options
from lowfold.messages import reworded

WORDS = {
    "x": "the table",
    "x_first": "The table",
    "of_x": "",
    "estimator": "This",
    "n_samples_is": "",
    "zero_based": "",
    "iteration_limits": "",
    "basis_of_y": "the target's basis",
    "larger_basis": "",
    "more_slices": "or use --method save",
    "on_one_line": "The rows lie on one straight line, so no closed curve goes round them. Leave "
    "out --closed.",
    "drop_repeats": "Leave out the columns that repeat it",
    "singular_spaces": "--space power-euclidean or bures-wasserstein",
    "from_degrees": "give degrees in columns named lat and lon",
    "angle_unit": "Use --space degrees, or if they are radians, subtract their whole turns.",
    "composition": "--space composition",
    "frobenius": "--space correlation",
    "laplacian": "--space graph-laplacian",
    "from_adjacency": "",
    "other_forms": "for samples use --unit, and for counts --edges",
    "symmetrise": "give only the lower triangle, or average the two",
    "to_numeric": "for two outcomes use --family bernoulli",
    "adjust": "--adjust",
    "sample_sheet": "--samples",
    "main_table": "FILE",
    "predictor_table": " after --predictor-file",
}
# The option that sets n_components, in the commands that have one.
COUNT_OPTIONS = {"pca": "--components", "reduce": "--dimension"}
DECIMAL_MARKS = {"point": ".", "comma": ","}


def in_command_terms(message: str, options: Options) -> str:
    """Name options in place of parameters, and offer no remedy that this command lacks."""
    words = WORDS | _column_remedies(options)
    if count := COUNT_OPTIONS.get(options.command):
        words |= {"n_components": count, "n_components_is": f"{count} is "}
    # A remedy that was left out may have ended the message.
    return reworded(message, argument=as_option, **words).rstrip(" ")


def as_option(parameter: str, value: Any) -> str:
    """The option that stands for an argument."""
    flag = f"--{parameter.replace('_', '-')}"
    if parameter == "decimal":
        value = {mark: word for word, mark in DECIMAL_MARKS.items()}.get(value)
    return flag if value is None or value is True else f"{flag} {value}"


def _column_remedies(options: Options) -> dict[str, str]:
    flags = " or ".join(f"--{name}" for name in ("ignore", "categories") if name in options)
    can_ignore = "ignore" in options
    return {
        "or_name_column": f", or name the column after {flags}" if flags else "",
        "try_ignore": " Try --ignore." if can_ignore else "",
        "ignore_it": "name it after --ignore" if can_ignore else "leave it out",
        "keep_apart": " --categories keeps them apart." if "categories" in options else "",
    }


def p_value(p: float) -> str:
    """Write a p-value for a sentence."""
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
