"""The default analysis, from a table and a response to a tested model."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response
from lowfold.supervised.legacy.index_model import IndexModel, Problem
from lowfold.supervised.legacy.search import SEARCH_ROWS, find_model
from lowfold.supervised.legacy.structure import fits_beyond_chance, has_structure
from lowfold.supervised.legacy.tempering import fit_tempered
from lowfold.supervised.legacy.wide_classes import with_every_class
from lowfold.supervised.screening import MIN_COLUMNS, screen_columns


@dataclass(frozen=True)
class Analysis:
    """A model, the coordinates that it works in, and every row in those coordinates."""

    coordinates: PrincipalCoordinates
    problem: Problem
    model: IndexModel
    structure_found: bool


def analyse(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    shuffle: Shuffle,
    dimension: int | None,
    rng: np.random.Generator,
    clustering: Clustering | None = None,
) -> Analysis:
    """Fit all the columns. Unless the rows far outnumber them, try a screened few as well."""
    problem, distinct, model = _fit(X, coordinates, response, shuffle, dimension, clustering)
    has_rows_to_spare = distinct.size > 50 * X.shape[1] and model.uncertainty < 0.02
    if X.shape[1] >= MIN_COLUMNS and not has_rows_to_spare:
        sparse = _analyse_few_columns(
            X, coordinates, response, shuffle, dimension, clustering, model.evidence / distinct.size
        )
        if sparse is not None:
            return sparse
    found = has_structure(distinct, model, rng)
    if dimension is None and model.dimension > 1 and not found:
        model = find_model(distinct, 1)
    elif found:
        model = with_every_class(distinct, model, dimension)
    return Analysis(coordinates, problem, model, bool(found))


def _fit(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    shuffle: Shuffle,
    dimension: int | None,
    clustering: Clustering | None,
) -> tuple[Problem, Problem, IndexModel]:
    """The problem of all the rows, that of the distinct ones, and the best model of those."""
    problem = Problem.of(X, coordinates, response, shuffle.order, clustering)
    distinct = problem.take(slice(shuffle.n_distinct))
    distinct, model = fit_tempered(distinct, lambda rows: find_model(rows, dimension))
    if problem.clustering and distinct.clustering:
        tempered = replace(distinct.clustering, groups=problem.clustering.groups)
        problem = replace(problem, clustering=tempered)
    return problem, distinct, model


def _analyse_few_columns(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    shuffle: Shuffle,
    dimension: int | None,
    clustering: Clustering | None,
    evidence_per_row: float,
) -> Analysis | None:
    """The analysis of the screened columns, if it wins even after paying for their choice."""
    sample = shuffle.order[: min(shuffle.n_distinct, SEARCH_ROWS)]
    effect = design_effect(of_rows(clustering, sample))
    columns = screen_columns(X[sample], response.outputs[sample], dimension or 1, effect)
    if columns is None:
        return None
    coordinates = coordinates.on_columns(X, columns)
    if len(coordinates.variances) < (dimension or 1):
        return None
    problem, distinct, model = _fit(X, coordinates, response, shuffle, dimension, clustering)
    log_choices = len(columns) * (1 + np.log(X.shape[1] / len(columns)))
    wins = model.evidence - log_choices > max(evidence_per_row * distinct.size, 0) + 5
    if wins and fits_beyond_chance(distinct, model, log_choices):
        return Analysis(coordinates, problem, model, structure_found=True)
    return None
