"""The multi-task gradient-learning estimator."""

from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.model_selection.cross_fitting import HeldOut, hold_out
from lowfold.model_selection.folds import N_FOLDS, Fold, deal_folds
from lowfold.model_selection.groups import groups_option, read_groups
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import Run, progress
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import by_rows
from lowfold.preprocessing.outliers import winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import read_response
from lowfold.state import saved
from lowfold.supervised.base import MIN_ROWS, SupervisedReducer
from lowfold.supervised.gradient.rkhs_gradients import Settings
from lowfold.supervised.multi_task.analysis import TaskAnalysis, analyse_tasks
from lowfold.supervised.multi_task.plain import learn_task_gradients
from lowfold.supervised.multi_task.results import TaskResults
from lowfold.supervised.multi_task.tasks import (
    check_tasks,
    dealt_rows,
    read_task_response,
    split_tasks,
    without_column,
    without_task_traits,
)
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_columns,
    check_features,
    check_positive,
    column_names,
    paired_in_memory,
    require_rows,
    take_rows,
)


@saved(
    "MultiTaskGradientLearning",
    fitted="bandwidth_ converged_ feature_importances_ kernel_bandwidth_ n_iter_ penalty_ "
    "ranking_ task_classes_ task_components_ task_importances_ task_penalty_ task_shares_ tasks_",
    stored_as={"_results": "functions", "_task_column": "task_column"},
)
class MultiTaskGradientLearning(SupervisedReducer):
    """Find the directions of X that predict y in several related tasks, and each task's own.

    Task t's regression function is f₀ + fₜ, a shared function plus its own. Their gradients give
    T + 1 outer products Γ₀, Γ₁, …, whose leading eigenvectors are the shared and the task-specific
    directions. Numbers are standardised within each task, unless the tasks evidently share their
    units. By default

        f₀(x) = g(Bᵀx),    fₜ(x) = cₜ + gₜ(Bᵀx) + βₜ·x + hₜ(Bₜᵀx),

    with Gaussian-process links, and random effects cₜ, gₜ and βₜ whose variances are learnt.
    With ``refine=False`` the gradients instead follow Guinney, Wu and Mukherjee (2011). They are
    the fields G₀ and Gₜ that minimise

        Σₜ Σᵢⱼ wᵢⱼ (yᵢ − yⱼ − (G₀ + Gₜ)(xⱼ)·(xᵢ − xⱼ))² + penalty |G₀|² + task_penalty Σₜ |Gₜ|²,

    over pairs of rows in the same task, whose Gaussian weights sum to its share of the rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of shared directions. "auto" adds them while that fits better than it would to
        leave them to the tasks.
    target, refine, scale, kernel, degree, bandwidth, kernel_bandwidth, penalty, winsorize
        As for `GradientLearning`.
    task_penalty : float or "auto", default="auto"
        The weight of the norm of each task's own field, if ``refine=False``.
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads, which never changes the result.

    Attributes
    ----------
    components_, loadings_ : ndarray of shape (n_components_, n_features)
        The shared directions, in the units of X and for standardised columns.
    n_components_ : int
    mean_, n_clipped_ : ndarray of shape (n_features,)
        The mean of the fitted rows, and each column's clipped cells, as for `GradientLearning`.
    eigenvalues_, feature_importances_, ranking_ : ndarray
        The spectrum of Γ₀, each standardised column's share of its trace, and their ranks.
    tasks_ : list
        The tasks' labels, which are the keys of the dictionaries below. At most 500 are allowed.
    task_components_ : dict of ndarray of shape (n_directions, n_features)
        The directions of Γₜ that hold at least 2% of the task's squared gradient: perhaps none.
    task_importances_ : dict of ndarray of shape (n_features,)
        Each standardised column's share of the trace of Γₜ.
    task_shares_ : dict of float
        tr Γₜ / (tr Γ₀ + tr Γₜ), from 0 for a task that follows the shared function towards 1.
    task_classes_ : dict of ndarray, or None
        The labels to which a task's results refer. Of two, results are for the second. Where tasks
        have different pairs of labels, the label that is in most tasks comes second.
    structure_found_ : bool
        False if y shows no relation to X within the tasks.
    target_type_ : {"continuous", "classes"}
    bandwidth_, kernel_bandwidth_, penalty_, task_penalty_ : float or None
        The settings used, if ``refine=False``.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> site = np.repeat(["north", "south"], 100)
    >>> y = np.sin(X[:, 0]) + np.where(site == "north", X[:, 1] ** 2 / 2, 0)
    >>> reducer = MultiTaskGradientLearning().fit(X, y, tasks=site)
    >>> int(reducer.feature_importances_.argmax()), int(reducer.task_importances_["north"].argmax())
    (0, 1)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target: str = "auto",
        refine: bool = True,
        scale: bool = True,
        kernel: str = "gaussian",
        degree: int = 2,
        bandwidth: float | str = "auto",
        kernel_bandwidth: float | str = "auto",
        penalty: float | str = "auto",
        task_penalty: float | str = "auto",
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.refine = refine
        self.scale = scale
        self.kernel = kernel
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel_bandwidth = kernel_bandwidth
        self.penalty = penalty
        self.task_penalty = task_penalty
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, tasks: Any = None, *, groups: Any = None) -> Self:
        """Learn the shared and the task-specific functions, gradients and directions.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Numbers or class labels.
        tasks : array of shape (n_samples,), or the name of a column of X, optional
            Each row's task. A named column is not a feature. By default there is one task, 0.
        groups : array of shape (n_samples,), optional
            Labels of independent units, such as patients or blocks of time. Tests and choices then
            count a unit's rows for what they are worth, and hold out whole units.
        """
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        settings = Settings.checked(self.get_params())
        X, y, tasks = paired_in_memory(X, y, tasks)
        X, tasks, self._task_column = split_tasks(X, tasks)
        X = check_features(self, X, reset=True)
        labels, codes = check_tasks(tasks, len(X))
        response = read_task_response(X, y, codes, self.target)
        require_rows(len(X), MIN_ROWS, "MultiTaskGradientLearning")
        X = without_task_traits(X, codes)
        X, clipping = winsorized(X, self.refine and self.winsorize)
        rng = generator(self.random_state)
        order = dealt_rows(X, response, codes, rng)
        require_rows(len(order), MIN_ROWS, "Counting only tasks in which y varies, the fit")
        # Tasks are numbered as they are dealt, so that their names cannot affect the result.
        fitted = codes[order[: len(np.unique(codes[order]))]]
        numbers = np.argsort(fitted)[np.searchsorted(np.sort(fitted), codes[order])]
        coordinates = PrincipalCoordinates.of(X[order], standardise=self.scale)
        coordinates.require_rank(dimension or 1)
        rank = len(coordinates.variances)

        with threads(self.n_jobs), progress("Learning gradients"):
            common = response.common
            groups = read_groups(groups, len(X))
            rows = (order, numbers, groups)
            analysis = analyse_tasks(X, coordinates, common, *rows, dimension)
            residuals = analysis.residuals(X, common.outputs, order, numbers)
            if self.refine and (rescaled := response.on_one_scale(residuals, order, codes)):
                response, common = rescaled, rescaled.common
                analysis = analyse_tasks(X, coordinates, common, *rows, dimension)
            fields: tuple[Any, Any] = (analysis.shared_field, analysis.own)
            frames = (analysis.field_coordinates, analysis.coordinates)
            solved: TaskAnalysis | Run = analysis
            used: tuple[Any, ...] = (None,) * 4
            if not self.refine:
                clustering = of_rows(Clustering.among(groups, X, common.outputs, order), order)
                shared, own, solved, used = learn_task_gradients(
                    coordinates(X, order),
                    common.outputs[order],
                    numbers,
                    settings,
                    clustering and clustering.given(residuals),
                )
                fields, frames = (shared, own), (coordinates, coordinates)
            results = TaskResults.of(analysis, fields, frames, response, X, order, codes, fitted)

        spectrum, components = results.shared.eigenpairs(analysis.dimension, standard=True)
        self._set_fit(components, coordinates, clipping)
        self.eigenvalues_ = np.pad(spectrum, (0, rank))[:rank]
        self.feature_importances_, self.ranking_ = results.shared.ranked_importances()
        self._results, self.tasks_ = results, labels
        self.task_components_, self.task_importances_, self.task_shares_ = {}, {}, {}
        for t, label in enumerate(labels):
            self.task_components_[label], self.task_shares_[label] = results.own_directions(t)
            self.task_importances_[label] = results.own[t].importances()
        self.task_classes_ = response.classes and dict(zip(labels, response.classes, strict=True))
        self.structure_found_, self.target_type_ = analysis.structure_found, common.kind
        self.bandwidth_, self.kernel_bandwidth_, self.penalty_, self.task_penalty_ = used
        self.n_iter_, self.converged_ = solved.n_iter, solved.converged
        return self

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """Project the rows of `X` onto the shared directions. Their tasks play no part."""
        check_is_fitted(self)
        return super().transform(without_column(X, self._task_column))

    def predict(self, X: Any, tasks: Any = None) -> np.ndarray:
        """Predict each row by its task's function, or by the shared one if the task is new.

        A new task has the level and scale of an average task, and the labels that most tasks have.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        tasks : array of shape (n_samples,), the name of a column of X, or one label, optional
            By default the column that named the tasks in `fit`, if X has it, or else the only
            fitted task. Failing both, every row is of a new task.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Numbers in each task's units, or its most probable class.
        """
        check_is_fitted(self)
        X, tasks = paired_in_memory(X, tasks)
        if tasks is None and self._task_column in (column_names(X) or []):
            tasks = self._task_column
        elif tasks is None and len(self.tasks_) == 1:
            tasks = self.tasks_[0]
        X, tasks = self._rows_and_tasks(X, tasks)
        if tasks is None:
            return self._predict_task(X, None)
        labels, codes = check_tasks(tasks, len(X))
        parts = [self._predict_task(X[codes == t], label) for t, label in enumerate(labels)]
        return np.concatenate(parts)[np.argsort(np.argsort(codes, kind="stable"))]

    def fit_and_hold_out(
        self, X: Any, y: Any, tasks: Any = None, *, groups: Any = None, cv: Any = N_FOLDS
    ) -> HeldOut:
        """Do `fit`, and predict each row by a copy that was fitted without its fold.

        `cv` is a number of folds, a splitter or a list of splits. For a number, groups stay whole,
        and each task, and each class within it, is dealt evenly.

        Returns
        -------
        predictions : ndarray of the shape of y
            NaN, or for classes None, in any row that `cv` never held out.
        refits : list of (estimator, ndarray)
            Each fold's fit, and a mask of the rows that it held out.
        """
        X, y, tasks, groups = paired_in_memory(X, y, tasks, groups)
        self.fit(X, y, tasks, groups=groups)
        values, tasks = self._rows_and_tasks(X, tasks)
        labels, codes = check_tasks(tasks, len(values))
        X = without_column(X, self._task_column) if column_names(X) else values
        y, tasks, groups = np.asarray(y), np.array(labels)[codes], read_groups(groups, len(codes))
        response = read_response(y, len(y), self.target_type_)
        strata = np.unique(tasks, return_inverse=True)[1]
        if response.classes is not None:
            strata = strata * len(response.classes) + response.values
        shuffle = Shuffle.of(values, response.values, generator(self.random_state))
        folds = deal_folds(cv, values, strata=strata, groups=groups, shuffle=shuffle)

        def fit_fold(fold: Fold) -> tuple[Any, np.ndarray]:
            rows = np.sort(fold.training)
            options = groups_option(self, groups, rows)
            fit = clone(self).fit(take_rows(X, rows), y[rows], tasks[rows], **options)
            fit._task_column = self._task_column
            predicted = fit.predict(take_rows(X, fold.held), tasks[fold.held])
            return fit, predicted.reshape(-1, *y.shape[1:])

        if self.task_classes_ is None:
            return hold_out(fit_fold, folds, len(y), self.n_jobs)
        found = hold_out(fit_fold, folds, len(y), self.n_jobs, missing=None)
        is_whole = found.is_held.all()
        return HeldOut(found.predictions.astype(y.dtype), found.refits) if is_whole else found

    def functions(self, X: Any, tasks: Any = None, *, part: str = "both") -> np.ndarray:
        """The estimate of E[y | x] at each row, or a part of it.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        tasks : array of shape (n_samples,), the name of a column of X, or one label, optional
            Without it the result is the shared function, at the level and scale of an average task.
        part : {"both", "shared", "own"}, default="both"
            f₀ + fₜ, f₀ or fₜ, in the units of the task's y. Its level belongs to fₜ.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            For classes, least-squares estimates of probabilities, which can stray outside [0, 1].
        """
        X, tasks = paired_in_memory(X, tasks)
        X, codes = self._checked_rows(X, tasks, part)
        return self._results.functions(X, codes, part)

    def gradients(self, X: Any, tasks: Any = None, *, part: str = "both") -> np.ndarray:
        """The gradients of `functions`, with a last axis for the columns, in their units."""
        X, tasks = paired_in_memory(X, tasks)
        X, codes = self._checked_rows(X, tasks, part)
        return self._results.gradients(X, codes, part)

    def gradient_outer_product(
        self, features: Any = None, kind: str = "empirical", *, task: Any = None
    ) -> np.ndarray:
        """Γ₀ over all the rows, or one `task`'s Γₜ over its rows, in the units of `gradients`.

        `features` and `kind` are as for `GradientLearning`, but a task's ``kind="rkhs"`` needs
        ``refine=False``.
        """
        check_choice("kind", kind, ["empirical", "rkhs"])
        check_is_fitted(self)
        results = self._results
        summary = results.shared if task is None else results.own[self._position(task)]
        return summary.outer_product(check_columns(self, features), kind)

    def _checked_rows(self, X: Any, tasks: Any, part: str) -> tuple[np.ndarray, np.ndarray | None]:
        check_choice("part", part, ["both", "shared", "own"])
        check_is_fitted(self)
        if tasks is None and part == "own":
            raise ValueError("part='own' needs each row's task. Pass tasks=.")
        X, tasks = self._rows_and_tasks(X, tasks)
        if tasks is None:
            return X, None
        labels, codes = check_tasks(tasks, len(X))
        return X, np.array([self._position(label) for label in labels])[codes]

    def _rows_and_tasks(self, X: Any, tasks: Any) -> tuple[np.ndarray, Any]:
        if np.ndim(tasks) == 0 and tasks in self.tasks_:
            tasks = [tasks] * len(X)
        elif tasks is not None and np.ndim(tasks) == 0 and tasks not in (column_names(X) or []):
            self._position(tasks)
        X, tasks, _ = split_tasks(X, tasks)
        return check_features(self, without_column(X, self._task_column), reset=False), tasks

    def _predict_task(self, X: np.ndarray, task: Any) -> np.ndarray:
        is_known, classes = task in self.tasks_, self.task_classes_
        codes = np.full(len(X), self._position(task)) if is_known else None
        values = self._results.functions(X, codes, "both")
        if not classes:
            return values
        usual = Counter(map(tuple, classes.values())).most_common(1)[0][0]
        kind = np.concatenate(list(classes.values())).dtype
        own = np.asarray(classes[task] if is_known else usual, kind)
        # A single output is the probability of the last label. Indices 0 and -1 also suit a task
        # that has only one label.
        return own[values.argmax(axis=1) if values.ndim > 1 else np.where(values > 0.5, -1, 0)]

    def _position(self, task: Any) -> int:
        if task not in self.tasks_:
            raise ValueError(
                f"The task {task!r} is not among the fitted tasks_. Leave tasks out to get the "
                "shared function, which is all that is known of a new task."
            )
        return self.tasks_.index(task)
