"""From training rows to a chosen and finished model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lowfold.messages import N_COMPONENTS
from lowfold.model_selection.comparison import paired_difference
from lowfold.numerics.iteration import progress
from lowfold.supervised.index_model.all_rows import fit_all_rows
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.collinearity import with_lines_widened
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import NEARLY_NORMAL, Gaussian, Likelihood
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.path import Path
from lowfold.supervised.index_model.problem import Problem, robust_outputs
from lowfold.supervised.index_model.search import Search, straightened
from lowfold.supervised.index_model.steps import with_steps
from lowfold.supervised.index_model.structure import has_structure
from lowfold.supervised.index_model.sweeps import converge
from lowfold.supervised.index_model.training import SEARCH_ROWS, Training

# A longer table is searched again on this many rows, for directions that the first search missed.
_SECOND_SEARCH_ROWS = 20_000
# With less evidence than this, more rows may show something else altogether, so they start afresh.
_SETTLED_NATS = 200


@dataclass(frozen=True)
class Analysis:
    """The chosen `fit`, finished on all the rows, and the `table` of those that were tried.

    With several outputs and a straight link, the `dimension` is the rank of its slopes. The table
    gives gains over any adjusters, whose own are in the row `adjusters_alone`.
    """

    fit: Fit
    dimension: int
    table: pd.DataFrame
    structure_found: bool
    adjusters_alone: pd.Series | None = None
    training: Training | None = None

    @property
    def gain(self) -> float:
        """The fit's log Bayes factor against a constant, on the rows that were searched."""
        return float(self.table.log_evidence[self.table.chosen].iloc[-1])

    @property
    def slopes(self) -> np.ndarray:
        """For a straight basis, each column's coefficients in its own units."""
        basis, coefficients = self.fit.problem.basis, self.fit.coefficients
        slopes = np.zeros((len(basis.scale), len(coefficients)))
        slopes[basis.column] = coefficients.T / basis.scale[basis.column, None]
        return slopes

    @cached_property
    def model(self) -> IndexModel:
        return IndexModel.of(self.fit)


def analyse(
    basis: Basis,
    training: Training,
    likelihoods: list[Likelihood],
    dimension: int | None,
    adjusting: Basis | None = None,
) -> Analysis:
    """Choose a likelihood and a dimension, test for structure, and finish on all the rows."""
    if dimension is not None and dimension > basis.n_columns_used:
        raise ValueError(
            N_COMPONENTS
            + f" is {dimension}, but X has only {basis.n_columns_used} feature(s) that "
            "vary. Ask for no more than that."
        )
    if adjusting is not None:
        adjusting = with_steps(adjusting, training.values, robust_outputs(training.y))
    basis = with_lines_widened(basis, training, adjusting)

    def problem_of(size: int) -> Problem:
        return Problem.of(basis, *training.first(size), adjusting)

    with progress("Fitting"):
        fit, paths, found = _choose(problem_of, len(training.y), likelihoods, dimension)
        table = pd.concat([path.table(fit) for path in paths], ignore_index=True)
        alone = paths[-1].adjusters_alone()
        del paths  # they hold much memory
        dimension, converged, n = fit.dimension, fit.converged, len(training.y)
        if fit.problem.n_rows < n:
            fit = converge(fit.on(problem_of(n)), min_iter=3, max_iter=4)
        fit = straightened(fit)
        if training.all_rows is not None:
            fit = fit_all_rows(fit, training.all_rows)
    if fit.link.is_straight and len(fit.directions) > 1:
        heights = np.hstack([fit.link.heights[:, :1], fit.projection(dimension)])
        fit = replace(fit, link=replace(fit.link, heights=heights))
        if fit.effects is not None:
            fit = replace(fit, eta=fit.eta_from(fit.link(fit.inputs)))
    if training.all_rows is None:
        fit = fit.with_effects_shrunk()
    fit = replace(fit, converged=converged or fit.converged)
    return Analysis(fit, dimension, table, found, alone, training)


def _choose(
    problem_of: Callable[[int], Problem],
    n: int,
    likelihoods: list[Likelihood],
    dimension: int | None,
) -> tuple[Fit, list[Path], bool]:
    """Search on more and more of the rows. Give the choice, the paths, and the verdict."""
    paths: list[Path] = []
    fit: Fit | None = None
    for size in sorted({min(n, SEARCH_ROWS), min(n, _SECOND_SEARCH_ROWS), n}):
        is_settled = fit and fit.evidence > paths[-1].constant.evidence + _SETTLED_NATS
        if is_settled and size > _SECOND_SEARCH_ROWS:
            break
        problem = problem_of(size)
        if fit is not None and is_settled:
            paths.append(Search(problem, fit.likelihood, dimension, fit).finish())
        else:
            paths = [search_likelihoods(problem, likelihoods, dimension)]
        fit = paths[-1].choice(dimension)
    assert fit is not None
    if not (found := has_structure(paths[-1], fit)):
        fit = paths[-1].choice(dimension or paths[-1].fits[0].dimension)
    return fit, paths, found


def search_likelihoods(
    problem: Problem, likelihoods: list[Likelihood], dimension: int | None
) -> Path:
    """Take the first likelihood, unless another's first models predict better by an error.

    The loss is Poisson's deviance. The squared error of a skewed y would hang on a row or two.
    """
    preferred, *others = [Search(problem, each, dimension, None) for each in likelihoods]
    for other in others:
        origin = getattr(likelihoods[0], "origin", 0)
        y = np.maximum(problem.y - origin, 0)
        fits = [search.path.choice(None) for search in (preferred, other)]
        means = [
            np.maximum(f.likelihood.mean(*f.left_out)[0] - origin, y.mean() / 100) for f in fits
        ]
        losses = [mean - y * np.log(mean) for mean in means]
        loss, error = paired_difference(losses[0], losses[1], problem.weights)
        if loss > error:
            preferred = other
    return _with_tails_explained(preferred.finish(), likelihoods[-1], dimension)


def _with_tails_explained(path: Path, start: Likelihood, dimension: int | None) -> Path:
    """The path with one more fit, begun under normal tails, if its outliers hold much of y."""
    fit = path.choice(dimension)
    noise, problem = fit.likelihood, fit.problem
    if not isinstance(noise, Gaussian) or not isinstance(start, Gaussian):
        return path
    if not path.may_hide_an_effect(fit, fit.squared_errors / noise.scale**2 / fit.rows.nuisance):
        return path
    search = Search(problem, replace(start, degrees_of_freedom=NEARLY_NORMAL), dimension, None)
    other = search.finish().choice(dimension)
    assert isinstance(other.likelihood, Gaussian)
    tails = replace(other.likelihood, degrees_of_freedom=start.degrees_of_freedom)
    return path.plus(converge(replace(other, likelihood=tails), min_iter=3))
