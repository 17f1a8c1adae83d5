"""The options and help of ``lowfold mixed``."""

from lowfold.cli.arguments import Commands, add_command

DESCRIPTION = """\
Fit a regression in which groups of rows, such as a patient's visits, share random effects.

The formula is in the notation of lme4; put it in single quotes. It need have no groups.
Prints each term's test and size, and a check of the residuals. Writes those, the marginal
means, contrasts, coefficients and predictions as CSV files, model.lowfold and report.html."""

EXAMPLES = """\
examples:
  lowfold mixed sleep.csv --formula 'reaction ~ days + (days | subject)' --out results
  lowfold mixed toenail.csv --formula 'severe ~ treatment * months + (1 | patient)' \\
      --family bernoulli --out results
  lowfold mixed visits.xlsx --family poisson --out results \\
      --formula 'visits ~ `dose (mg)` + offset(log(weeks)) + (1 | clinic/doctor)'
  lowfold mixed herds.csv --formula 'share_ill ~ period + (1 | herd)' \\
      --family binomial --weights size --out results"""

LINKS = {
    "gaussian": ["identity"],
    "poisson": ["log"],
    "negative_binomial": ["log"],
    "gamma": ["log"],
    "bernoulli": ["logit", "probit"],
    "binomial": ["logit", "probit"],
}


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
        type=lambda name: name.lower().replace("-", "_"),
        choices=list(LINKS),
        default="gaussian",
        metavar="FAMILY",
        help="gaussian for measurements (default), poisson or negative_binomial for counts, gamma "
        "for positive amounts, bernoulli for two outcomes, binomial for cbind(successes, failures) "
        "or shares",
    )
    parser.add_argument(
        "--link",
        type=str.lower,
        metavar="LINK",
        help="probit in place of logit, for bernoulli and binomial",
    )
    parser.add_argument(
        "--weights",
        metavar="COLUMN",
        help="what a gaussian row's variance is divided by, the trials behind a binomial share, or "
        "else how many times a row counts",
    )
    parser.add_argument(
        "--no-reml",
        dest="reml",
        action="store_false",
        help="give the variances and errors of maximum likelihood, which are smaller",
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
