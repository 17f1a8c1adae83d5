"""Which columns matter given all the others, with the false discovery rate controlled."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from lowfold.inference.variables.conditional import Findings, Problem
from lowfold.inference.variables.features import Features, merged_indicators, near_copies
from lowfold.inference.variables.predictor import adjusters_of, final_step, held_out_predictor
from lowfold.inference.variables.result import VariableTests
from lowfold.inference.variables.statistics import explained_limits
from lowfold.inference.variables.strata import Strata
from lowfold.memory import require_room
from lowfold.model_selection.cross_fitting import CrossFit
from lowfold.model_selection.frequencies import observations
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import row_chunks, thread_map, threads
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.survival import joined
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.validation import (
    MatrixTable,
    check_level,
    check_positive,
    from_obs,
    is_matrix_table,
    paired_in_memory,
)

_MIN_UNITS = 10
# The table, its codes, and five features in single precision, twice while they are joined.
_BYTES_PER_CELL = 56
# Screening passes on this many clusters, and any others whose q-value is below this.
_SHORTLIST, _SHORTLIST_QVALUE = 20, 0.5


def variable_tests(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    fdr: float = 0.1,
    level: float = 0.95,
    max_correlation: float = 0.9,
    held_out: CrossFit | None = None,
    cv: Any = 3,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> VariableTests:
    """Test whether each column helps to predict `y` given all the others, and say by how much.

    This is a generalised covariance measure (Shah and Peters, 2020). A column's trend and curves
    are regressed on the other columns, and multiplied by the residuals of the cross-fitted `model`
    without that column. The regressions are chosen by double selection (Belloni, Chernozhukov and
    Hansen, 2014), so a test holds if either side is about right. The model's own fitted effect is
    tested too, which finds interactions. Standard errors are cluster-robust.

    Parameters
    ----------
    model : regressor, classifier, survival model or Fréchet regression, or a Pipeline of one
        It need not be fitted, and is left as it is. Its ``adjust`` columns are held fixed in every
        test, and are never counted as discoveries.
    X : DataFrame or array-like of shape (n_samples, n_features)
        Whatever the model takes, with text, dates and missing values. A sparse matrix or an
        AnnData object is made dense, and `y` and `groups` may name columns of its ``obs``.
    y : array-like
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, such as patients or `time_blocks`.
    fdr : float, default=0.1
        The false discovery rate of the selected clusters, by Benjamini and Hochberg's rule.
    level : float, default=0.95
        That of the importances' intervals.
    max_correlation : float, default=0.9
        Columns whose rank correlation with a leading one is above this are tested as one cluster.
        With 1, each column is tested alone.
    held_out : CrossFit, optional
        The `cross_fit` of this model to these rows and groups, which spares fitting it again.
    cv : int, splitter or list of (train, test), default=3
    random_state : int, generator or None, default=0
        Deals the folds, and draws the cells that stand in for a column.
    n_jobs : int, optional
        The number of threads, which never changes the result.

    Returns
    -------
    VariableTests

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["dose", "age", "noise"])
    >>> X["proxy"] = X["dose"] + rng.normal(size=200)
    >>> y = X["dose"] + X["age"] ** 2 + rng.normal(size=200)
    >>> variable_tests(Ridge(), X, y).selected
    ['dose', 'age']
    """
    if check_positive("fdr", fdr) >= 1:
        raise ValueError(f"fdr must be between 0 and 1, such as 0.1, but got {fdr!r}.")
    if check_positive("max_correlation", max_correlation) > 1:
        raise ValueError(f"max_correlation must be at most 1, but got {max_correlation!r}.")
    if not (held_out is None or isinstance(held_out, CrossFit)):
        raise TypeError(f"held_out must be the result of cross_fit, not {held_out!r:.80}.")
    check_level(level)
    X, y, groups = paired_in_memory(X, joined(from_obs(X, y)), groups)
    adjust = getattr(final_step(model), "adjust", None)
    X = MatrixTable.of(X).with_covariates(adjust) if is_matrix_table(X) else as_table(X)
    require_room(
        _BYTES_PER_CELL * X.shape[0] * X.shape[1],
        f"Tests of {X.shape[0]:,} × {X.shape[1]:,} cells, which are made dense,",
        "Use a sample of the rows, or the most variable columns.",
    )
    X = as_table(X.dense() if is_matrix_table(X) else X)
    encoder, groups = TableEncoder.of(X), read_groups(groups, len(X))
    _require_units(len(X) if groups is None else groups.max() + 1, groups is not None)
    adjusters = adjusters_of(model, encoder)
    table, labels, rng = encoder(X), list(encoder.labels), generator(random_state)
    if encoder.names is not None:
        X = X.astype({encoder.names[position]: "category" for position in labels}) if labels else X
    predictor = held_out_predictor(
        model, X, y, groups, held_out, cv=cv, random_state=rng, n_jobs=n_jobs
    )

    rows = np.flatnonzero(np.isfinite(predictor.predictions).all(axis=0))
    units = None if groups is None else np.asarray(groups)[rows]
    keys, ones = predictor.keys[rows], np.ones(len(rows))
    rows = rows[observations(table[rows], keys, ones, units, len(rows))[0]]
    if len(rows) < len(table):
        predictor, table = predictor.take(rows), table[rows]
    residuals = predictor.residuals(predictor.predictions)
    strata = Strata.of(None if groups is None else np.asarray(groups)[rows], residuals)
    _require_units(len(strata.sizes), groups is not None)
    if not np.ptp(predictor.keys):
        raise ValueError("All the values of y are the same, so there is nothing to explain.")

    with threads(n_jobs):
        table, owners = merged_indicators(table, labels, adjusters)
        labels = sorted({*labels, *owners[owners != np.arange(len(owners))].tolist()})
        features = Features.of(table, labels)
        if not len(features.values):
            raise ValueError("No column of X varies, so there is nothing to test.")
        leaders = near_copies(features, table.shape[1], max_correlation, adjusters)[owners]
        problem = Problem.of(predictor, table, labels, features, strata, adjusters)
        found = _test_clusters(problem, leaders, rng)

    names = pd.RangeIndex(table.shape[1]) if encoder.names is None else X.columns
    is_adjuster, qvalues = np.isin(np.arange(len(names)), adjusters), np.ones(len(names))
    for family in is_adjuster, ~is_adjuster:
        if len(tested := np.intersect1d(leaders[family], features.columns)):
            qvalues[tested] = false_discovery_control(found.pvalue[tested])
    limits = explained_limits(found.squares, found.chance, found.rank, found.further, level)
    importance, low, high = np.minimum(limits / np.sum(problem.variation**2), 1)[:, leaders]
    columns = {
        "importance": importance,
        "low": low,
        "high": high,
        "pvalue": found.pvalue[leaders],
        "qvalue": qvalues[leaders],
        "selected": (qvalues[leaders] <= fdr) & ~is_adjuster,
        "cluster": list(names[leaders]),
        "adjuster": is_adjuster,
        "tolerance": found.own[leaders],
    }
    frame = pd.DataFrame(columns, index=names)
    return VariableTests(frame, fdr, level, predictor.scale, len(table), len(strata.sizes))


def _test_clusters(problem: Problem, leaders: np.ndarray, rng: np.random.Generator) -> Findings:
    """Screen every column, and test in full the clusters that could be discoveries."""
    screened, features = problem.screen(), problem.features
    found, varying = np.array(screened), np.unique(features.columns)
    pvalues = screened.pvalue[varying]
    ranked = pd.unique(leaders[varying[np.argsort(pvalues, kind="stable")]])
    promising = varying[false_discovery_control(pvalues) < _SHORTLIST_QVALUE]
    chosen = [ranked[:_SHORTLIST], promising, features.columns[problem.shared]]
    if len(ranked) > _SHORTLIST:
        chosen.append(problem.predictor.favourites(rng))
    shortlist = np.intersect1d(leaders[np.concatenate(chosen)], varying)
    clusters = [np.flatnonzero(leaders == leader) for leader in shortlist]
    rngs, batches = rng.spawn(len(clusters)), row_chunks(len(clusters), len(problem.table) * 4)
    results = thread_map(lambda batch: problem.test(clusters[batch], rngs[batch]), batches)
    with progress("Testing columns") as tick:
        for batch, result in zip(batches, results, strict=True):
            found[:, shortlist[batch]] = result.T
            tick()
    return Findings(*found)


def _require_units(count: int, is_grouped: bool) -> None:
    if count < _MIN_UNITS:
        raise ValueError(
            f"Tests of variables need at least {_MIN_UNITS} "
            + ("groups" if is_grouped else "distinct rows")
            + f", but there are {count}."
            + (" Give so few groups as a column of X instead." if is_grouped else "")
        )
