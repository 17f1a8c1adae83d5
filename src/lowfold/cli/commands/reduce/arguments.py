"""The options and help of ``lowfold reduce``."""

from typing import NamedTuple

from lowfold.cli.arguments import (
    Commands,
    add_column_options,
    add_command,
    add_dependence_options,
    count_or_auto,
    seed,
)


class Method(NamedTuple):
    """A class of `lowfold.supervised` or the stem of two, its name in a sentence, and its use."""

    estimator: str
    title: str
    use: str


METHODS = {
    "additive": Method("AdditiveIndex", "additive index model", "real tables; a curve a column"),
    "gradient": Method(
        "GradientLearning", "gradient learning", "any smooth link; straight columns"
    ),
    "sir": Method("SIR", "sliced inverse regression", "fast; trends, not U shapes"),
    "save": Method("SAVE", "sliced average variance estimation", "U shapes, spreads"),
    "phd": Method("PHD", "principal Hessian directions", "curvature, not trends"),
    "localized-sir": Method("LocalizedSIR", "localized SIR", "classes of several clusters"),
    "sectioned-sir": Method("SectionedSIR", "sectioned SIR", "trends that vary by region"),
    "pfc": Method("PrincipalFittedComponents", "principal fitted components", "fast; trends"),
    "mixture": Method(
        "BayesianMixtureOfInverses", "Bayesian mixture of inverses", "slow; a credible radius"
    ),
    "multi-task": Method(
        "MultiTaskGradientLearning", "multi-task gradient learning", "needs --task-column"
    ),
}

DESCRIPTION = """\
Find the few combinations of a table's columns that predict a target.

Says which columns matter, which way and by how much, and how well the model
predicts beside a linear one and gradient boosting. Writes report.html and its
figures, model.lowfold, and tables such as scores.csv and variables.csv."""

METHOD_LIST = "\n".join(f"  {name:15}{way.title} ({way.use})" for name, way in METHODS.items())

EXAMPLES = f"""\
methods:
{METHOD_LIST}

examples:
  lowfold reduce concrete.csv --target compressive_strength --out results
  lowfold reduce survey.csv --target rating --task continuous --ignore notes --out results
  lowfold reduce trial.csv --target days --event died --adjust age sex --out results
  lowfold reduce genes.csv --target diagnosis --method sir --out results
  lowfold reduce pupils.csv --target mark --method multi-task --task-column school --out results
  lowfold reduce export.csv --target yield --encoding cp1252 --out results --json"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "reduce",
        purpose="find the directions that predict a column",
        description=DESCRIPTION,
        examples=EXAMPLES,
        streams=True,
    )
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--event",
        metavar="COLUMN",
        help="makes the target a survival time: 1, yes or TRUE if the event happened, and 0, no or "
        "FALSE if the row was censored",
    )
    parser.add_argument(
        "--adjust",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="allow for these, such as age, sex or batch, and find what the other columns add",
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        metavar="METHOD",
        help="one of those below (default: additive, or multi-task with --task-column)",
    )
    parser.add_argument(
        "--task-column",
        metavar="COLUMN",
        help="the column that names each row's site, school or other task",
    )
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
    parser.add_argument(
        "--seed",
        type=seed,
        default=0,
        metavar="N",
        help="deals the folds, and whatever else is drawn at random (default: 0)",
    )
    add_column_options(parser)
    add_dependence_options(parser)
    parser.set_defaults(usage_error=parser.error)
