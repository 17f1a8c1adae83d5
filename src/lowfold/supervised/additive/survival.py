"""The additive index model for censored times."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lowfold import plot
from lowfold.arrays import beside, is_lazy, whole_rows
from lowfold.messages import THE_X, column_of_x
from lowfold.model_selection.survival import SurvivalMixin, kaplan_meier
from lowfold.numerics.parallel import threads
from lowfold.numerics.survival import MAX_TIMES, RiskSets, TimeGrid, relative_hazards
from lowfold.partitions import by_rows
from lowfold.preprocessing.survival import Survival, joined, read_times
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.state import saved
from lowfold.supervised.additive.adjusters import adjuster_positions, refuse_targets
from lowfold.supervised.additive.base import AdditiveIndex
from lowfold.supervised.additive.hazard_ratios import (
    first_categories,
    hazard_ratio_table,
    quartiles,
)
from lowfold.supervised.additive.sparse import ScreenedEncoder
from lowfold.supervised.additive.table import read_table
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.index_model.analysis import Analysis
from lowfold.supervised.index_model.cox import Cox, with_profile_covariances
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.training import Training
from lowfold.validation import (
    all_or_nothing,
    check_level,
    check_sample_weight,
    from_obs,
    in_memory,
    paired_in_memory,
    require_rows,
    warn_caller,
)

# No column matches the outcome by chance in this many events, censored rows or distinct times.
_BEYOND_CHANCE = 15


@saved(
    "AdditiveIndexSurvival",
    fitted="cumulative_hazard_ follow_up_ n_events_ times_",
    stored_as={"_quartiles": "quartiles", "_references": "references"},
    added={"_references": {}},
)
class AdditiveIndexSurvival(SurvivalMixin, AdditiveIndex):
    """Predict the time to an event, from censored rows, by an additive multi-index model.

    This is Cox's model of proportional hazards, in which the log hazard is a smooth function of a
    few directions u_k = Σ_j f_jk(x_j). With straight curves and a straight link it is Cox's
    regression under a hierarchical prior. Tied times follow Efron's rule. X is read as
    `AdditiveIndexRegressor` reads it, and nothing needs tuning.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of directions. "auto" takes the fewest that predict about as well as any.
    adjust : name, position or a list of them, optional
        Covariates, such as age, sex or batch, that enter the model but not the directions.
    random_state : int, generator or None, default=0
        Samples a table of over 5,000 rows. The fit to a shorter one draws nothing at random.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    times_ : ndarray of shape (n_times,)
        The distinct times of events, or 1,000 of their quantiles if there are more.
    cumulative_hazard_ : ndarray of shape (n_times,)
        That of a row whose risk is 0.
    follow_up_ : float
        The longest time in the fit.
    n_events_ : int
    dimension_table_ : DataFrame
        As for `AdditiveIndexRegressor`. Its ``score`` is the leave-one-out share of explained
        randomness, 1 − exp(−2 · log_predictive / events).
    n_components_, structure_found_, feature_importances_, loadings_, direction_shares_
    shapes_, link_, n_iter_, converged_
        As for `AdditiveIndexRegressor`. A direction rises with the hazard.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 4))
    >>> time = rng.exponential(np.exp(-X[:, 0] ** 2))
    >>> y = np.minimum(time, 1), time < 1
    >>> model = AdditiveIndexSurvival().fit(X, y)
    >>> int(model.feature_importances_.argmax()), model.score(X, y) > 0.65
    (0, True)
    >>> model.predict_survival_function(X[:2], [0.25, 0.5, 1]).shape
    (2, 3)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        adjust: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.adjust = adjust
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a pandas, polars or Dask frame, or to an array.

        `y` is scikit-survival's structured array, or a time and an event column: a frame, an array
        or a tuple. Their values and names tell which is which, or else the time comes first. An
        event is 1 or True, and a censored row 0 or False. Durations become days.
        `sample_weight` and `groups` are as for `AdditiveIndexRegressor`.
        """
        outcome = Survival.of(y := joined(y))
        weights = check_sample_weight(in_memory(sample_weight), len(outcome.time))
        kept = weights > 0
        if weights.max() <= 1:  # larger ones may yet prove to count rows
            require_rows(int(kept.sum()), MIN_ROWS, type(self).__name__)
        outcome.require_events(kept)
        grid = TimeGrid.of(outcome.time[kept], outcome.event[kept])
        likelihood, codes = Cox.on(len(grid.times)), _coded(y, outcome, grid)
        with threads(self.n_jobs):
            encoder, training = read_table(
                X, codes, sample_weight, groups, has_classes=False, random_state=self.random_state
            )
            _refuse_outcome(self.adjust, encoder, training, grid, outcome.names)
            _refuse_leaks(encoder, training, grid)
            analysis = self._fit(encoder, training, [likelihood])
            self._model = with_profile_covariances(self._model, analysis.fit)
            training = analysis.training or training
            count = partial(_risk_totals, self._model, len(grid.times))
            if training.all_rows is None:
                totals = count(training.values, training.y, training.weights)
            else:
                totals = training.all_rows.total(count)
        self.times_, self.cumulative_hazard_ = grid.times, RiskSets(totals).cumulative_hazard
        self._quartiles = quartiles(self._model, training.values)
        self._references = first_categories(X, encoder)
        self.n_events_ = int(outcome.event[kept].sum())
        self.follow_up_ = float(outcome.time[kept].max())
        event_rate = np.average(grid.decode(training.y)[1], weights=training.weights)
        self._score_by_likelihood(analysis, event_rate)
        return self

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """Each row's risk: the log of its hazard, less the fitted rows' mean. Higher is sooner."""
        return beside(self._means(X)[0], X)

    @by_rows
    def predict_survival_function(self, X: Any, times: Any = None) -> np.ndarray:
        """Each row's probability of being free of the event after each of the `times`.

        Parameters
        ----------
        X : table
        times : number, duration or a list of them, optional
            By default ``times_``. Beyond ``follow_up_`` the curves stay flat, with a warning.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
        """
        hazards = relative_hazards(self._means(X)[0])
        times = self.times_ if times is None else read_times(np.atleast_1d(times))
        if np.any(times > self.follow_up_):
            warn_caller(
                f"No row was followed beyond time {self.follow_up_:g}, so the survival at "
                f"{times.max():g} is that of {self.follow_up_:g} and may be too high."
            )
        baseline = np.append(0, self.cumulative_hazard_)[
            np.searchsorted(self.times_, times, "right")
        ]
        return beside(np.exp(-np.outer(hazards, baseline)), X)

    @by_rows
    def predict_median(self, X: Any) -> np.ndarray:
        """The time by which each row's survival falls to a half; infinity if beyond follow-up."""
        needed = np.log(2) / relative_hazards(self._means(X)[0])
        places = np.searchsorted(self.cumulative_hazard_, needed)
        return beside(np.append(self.times_, np.inf)[places], X)

    def hazard_ratios(self, columns: Any = None, level: float = 0.95) -> pd.DataFrame:
        """How each column multiplies the hazard, while the others stay as they are.

        A number's upper quartile is set against its lower one, and each label against the first:
        that of a pandas category's own order, and otherwise of the alphabet.
        Under a curved link the ratio differs from row to row, and this is that of its mean slope.

        Parameters
        ----------
        columns : name, position, a list of them or a dict, optional
            By default the adjusters, and all that the model uses. A dict gives each column's own
            values, with the reference first: ``{"age": [50, 60, 70]}``.
        level : float, default=0.95
            That of the interval, which spans both the credible interval and the one without this
            column's shrinkage. A column that the model does not use has none, and with several
            directions only adjusters have one.

        Returns
        -------
        DataFrame
            With the columns ``variable``, ``value``, ``reference``, ``hazard_ratio``, ``low`` and
            ``high``.
        """
        check_is_fitted(self)
        wanted: dict[int, Any]
        if isinstance(columns, Mapping):
            positions = self._positions(list(columns)).tolist()
            wanted = dict(zip(positions, columns.values(), strict=True))
        else:
            used = np.append(np.flatnonzero(self.shapes_ == "adjusted"), self._ranking())
            chosen = used if columns is None else self._positions(columns)
            wanted = dict.fromkeys(chosen.tolist())
        if isinstance(encoder := self._encoder, ScreenedEncoder):
            encoder, wanted = encoder.unpooled(wanted, must=columns is not None)
        fitted = self._model, encoder, self._design_effects, self._quartiles, self._references
        return hazard_ratio_table(*fitted, wanted, check_level(level))

    def kaplan_meier(self, X: Any, y: Any, n_groups: int = 3, level: float = 0.95) -> pd.DataFrame:
        """The Kaplan–Meier curves of `n_groups` of these rows along each ``direction``.

        The table is that of `lowfold.model_selection.kaplan_meier`. Give rows that the fit never
        saw, since its own rows' curves lie too far apart.
        """
        X, y = paired_in_memory(X, joined(from_obs(X, y)))
        scores = np.asarray(self.transform(X))
        y = Survival.of(y, len(scores)).records
        tables = [kaplan_meier(y, each, n_groups=n_groups, level=level) for each in scores.T]
        table = pd.concat(tables, keys=range(1, len(tables) + 1), names=["direction", None])
        return table.reset_index(0).reset_index(drop=True)

    def plot_directions(self, X: Any, y: Any, n_groups: int = 3, level: float = 0.95) -> Any:
        """Plot the `kaplan_meier` curves beside the importances, as a figure."""
        X, y = paired_in_memory(X, joined(from_obs(X, y)))
        curves = self.kaplan_meier(X, y, n_groups, level)
        names = map(str, map(self._encoder.name, range(self.n_features_in_)))
        importances = dict(zip(names, self.feature_importances_, strict=True))
        name = Survival.of(y).names[0]
        name = name if isinstance(name, str) else "time"
        return plot.survival_curves(curves, name=name, importances=importances)

    def _score_by_likelihood(self, analysis: Analysis, event_rate: float) -> None:
        """Martingale residuals are no smaller under a better model, so their R² says nothing."""

        def explained(table: Any) -> Any:
            gain = table["log_predictive"] / (table["n_rows"] * event_rate + 1e-9)
            return -np.expm1(-2 * np.maximum(gain, -5))

        self.dimension_table_["score"] = explained(self.dimension_table_)
        if analysis.adjusters_alone is not None:
            self.adjusters_score_ = float(explained(analysis.adjusters_alone))


def _coded(y: Any, outcome: Survival, grid: TimeGrid) -> Any:
    """The engine's y. That of a Dask collection stays lazy, and so paired with the rows of X."""
    if not is_lazy(y):
        return grid(outcome.time, outcome.event)
    code = partial(_coded_part, grid, outcome.time_first)
    if hasattr(y, "chunks"):
        axes = list(range(1, y.ndim))
        return whole_rows(y).map_blocks(code, drop_axis=axes, meta=np.empty(0))
    return y.map_partitions(code, meta=(None, float))


def _coded_part(grid: TimeGrid, time_first: bool, part: Any) -> Any:
    outcome = Survival.of(part, time_first=time_first)
    codes = grid(outcome.time, outcome.event)
    return pd.Series(codes, part.index) if isinstance(part, pd.DataFrame) else codes


def _refuse_outcome(
    adjust: Any, encoder: TableEncoder, training: Training, grid: TimeGrid, names: tuple[Any, Any]
) -> None:
    """Raise an error if an adjuster is the time or the event, by name or by value."""
    if len(adjuster_positions(adjust, encoder.names, encoder.n_columns, names)):
        reached, event = grid.decode(training.y)
        refuse_targets(adjust, encoder, training.values, [event])
        # On a grid of quantiles, censored rows are out of step with the events beside them.
        rows = event if event.sum() > MAX_TIMES / 10 else slice(None)
        refuse_targets(adjust, encoder, training.values[rows], [reached[rows]])


def _refuse_leaks(encoder: TableEncoder, training: Training, grid: TimeGrid) -> None:
    """Raise an error if the time or the event was left among the columns."""
    values, y, event = training.values, training.y, grid.decode(training.y)[1]
    first, leaks = values[event.argmax()], []
    if min(event.sum(), (~event).sum()) >= _BEYOND_CHANCE:
        same = np.all((values == first) == event[:, None], axis=0)
        leaks += [(j, "event") for j in np.flatnonzero(same)]
    if len(grid.times) >= _BEYOND_CHANCE:
        likely = np.flatnonzero(grid(first, np.ones(len(first), bool)) == y[event.argmax()])
        leaks += [(j, "time") for j in likely if np.array_equal(grid(values[:, j], event), y)]
    if leaks:
        column, role = leaks[0]
        raise ValueError(
            column_of_x(encoder.name(int(column)))
            + f" gives the {role} itself, which is not known "
            "when a prediction is needed. Take it out of " + THE_X + "."
        )


def _risk_totals(
    model: IndexModel, n_times: int, values: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    return RiskSets.totals_of(y, weights, model.predict(values)[0], n_times)
