"""The options and help of ``lowfold mixed``."""

from lowfold.cli.arguments import Commands, add_command

DESCRIPTION = """\
Fit a regression in which groups of rows, such as a patient's visits, share random effects.

The formula is in the notation of lme4; put it in single quotes. Prints the estimates
with 95% intervals, and writes coefficients.csv, random_effects.csv, group_effects.csv,
predictions.csv, model.lowfold and report.html."""

EXAMPLES = """\
examples:
  lowfold mixed sleep.csv --formula 'reaction ~ days + (days | subject)' --out results
  lowfold mixed toenail.csv --formula 'severe ~ treatment * months + (1 | patient)' \\
      --family bernoulli --out results
  lowfold mixed visits.xlsx --family poisson --out results \\
      --formula 'visits ~ `dose (mg)` + offset(log(weeks)) + (1 | clinic/doctor)'"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "mixed",
        purpose="fit a mixed model to grouped rows",
        description=DESCRIPTION,
        examples=EXAMPLES,
    )
    parser.add_argument("--formula", required=True, help="such as 'y ~ x + (1 | group)'")
    parser.add_argument(
        "--family",
        type=str.lower,
        choices=["gaussian", "poisson", "bernoulli", "binomial"],
        default="gaussian",
        help="for measurements (default), counts, two outcomes, or cbind(successes, failures)",
    )
    parser.add_argument(
        "--categories",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="read these as labels, even if they are numbers or differ only in case",
    )
    parser.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="in these, read -999 and its kind as numbers and NA as a label, not as missing",
    )
