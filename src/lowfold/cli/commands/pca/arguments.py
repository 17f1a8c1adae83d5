"""The options and help of ``lowfold pca``."""

from lowfold.cli.arguments import (
    Commands,
    add_command,
    add_unsupervised_options,
    count,
    count_or_auto,
)
from lowfold.cli.objects.arguments import add_object_options

DESCRIPTION = """\
Find the few combinations of a table's numeric columns along which its rows differ most.

Writes scores.csv, loadings.csv, components.csv, model.lowfold and report.html. Rows with
missing values are kept, and then imputed.csv and gaps.csv estimate what is missing.

With --space the rows are distributions, matrices, networks or shapes, read as by
lowfold regress. modes.csv then holds the objects along each component."""

EXAMPLES = """\
examples:
  lowfold pca athletes.csv --label sport --out results
  lowfold pca spectra.csv --no-scale --components 5 --out results
  lowfold pca survey.xlsx --sparse --nonzero 4 --out results --json
  lowfold pca scans.npz --space affine-invariant --response covariances --out results
  lowfold pca glucose.csv --unit subject --response glucose --out results"""


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(
        commands,
        "pca",
        purpose="find the principal components: plain, sparse, or with missing values",
        description=DESCRIPTION,
        examples=EXAMPLES,
        streams=True,
    )
    parser.add_argument(
        "--components",
        type=count_or_auto,
        default="auto",
        metavar="D",
        help="number of components (default: those that stand above chance, or for "
        "objects those that hold 90%% of the variance, up to 10)",
    )
    parser.add_argument(
        "--sparse", action="store_true", help="build each component from only a few columns"
    )
    parser.add_argument(
        "--nonzero",
        type=count,
        nargs="+",
        metavar="K",
        help="columns in every sparse component, or in each; implies --sparse "
        "(default: chosen from the data)",
    )
    parser.add_argument(
        "--missing",
        choices=["auto", "keep", "drop"],
        default="auto",
        help="keep: use probabilistic PCA, whose model also takes new rows with gaps; drop: leave "
        "such rows out (default: keep if the file has gaps, unless the fit is sparse)",
    )
    add_object_options(parser, "objects in place of rows of numbers", required=False)
    add_unsupervised_options(parser)
