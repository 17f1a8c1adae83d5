"""The gradient-learning estimator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import beside, is_on_device
from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import by_rows
from lowfold.preprocessing.outliers import winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response, read_response, response_of_modes
from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.base import MIN_ROWS, SupervisedReducer
from lowfold.supervised.gradient.analysis import analyse_columns, link_gradients
from lowfold.supervised.gradient.large_tables import Sample
from lowfold.supervised.gradient.outer_product import GradientSummary
from lowfold.supervised.gradient.rkhs_gradients import GradientField, Settings, learn_gradients
from lowfold.supervised.index_model.function import IndexFunction
from lowfold.supervised.index_model.training import search_generator
from lowfold.supervised.objects.columns import response_columns
from lowfold.supervised.screening import Screen, ScreeningMixin, takes_sparse
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_columns,
    check_device_features,
    check_features,
    check_positive,
    require_rows,
)


@saved(
    "GradientLearning",
    fitted="bandwidth_ classes_ converged_ feature_importances_ kernel_bandwidth_ n_iter_ "
    "dimension_table_ n_outliers_ penalty_ ranking_",
    stored_as={"_summary": "gradients"},
    added={"dimension_table_": None, "n_outliers_": None},
)
class GradientLearning(ScreeningMixin, SupervisedReducer):
    """Find the directions of X that predict y, from the gradient of the regression function.

    If E[y | x] = g(Bᵀx), its gradient always lies in the span of B, so the leading eigenvectors of
    the gradient outer product Γ = E[∇f ∇fᵀ] recover that span. With ``refine=False`` the gradient
    is the estimate of Mukherjee and Zhou (2006), the field f that minimises

        Σᵢⱼ wᵢⱼ (yᵢ − yⱼ − f(xⱼ)·(xᵢ − xⱼ))² + penalty · |f|²

    in a kernel's Hilbert space, where wᵢⱼ ∝ exp(−|xᵢ − xⱼ|² / 2 bandwidth²) sums to 1 over i ≠ j.
    By default such fields only start a Gaussian-process multi-index model: that of
    `AdditiveIndexRegressor`, with straight columns. The gradients are then those of its mean. For
    classes they are those of the probabilities.

    Time is linear in the longer side of X, and cubic in the shorter, which may be at most 10,000.

    A Dask collection, a large memory map or a device's array is searched on a sample of up to
    60,000 rows. The directions and the link are then fitted to all the rows, in up to five more
    passes. With ``refine=False`` or a `space`, the sample alone gives the fit.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of directions. "auto" adds them while the fit gains more than they cost.
    target : {"auto", "continuous", "classes"}, default="auto"
        How to read y. "auto" reads strings, booleans, categoricals and whole numbers with few
        distinct values as classes.
    space : Space, optional
        Where y lives, if it is a stack of distributions, matrices or other points. They are read
        as the few principal modes of their variation that are large, or that move with X.
    refine : bool, default=True
        Whether to fit the multi-index model, or to give the plain estimate.
    scale : bool, default=True
        Whether to standardise the columns, which makes the result independent of their units.
    kernel : {"gaussian", "linear", "polynomial"}, default="gaussian"
        exp(−|a − b|² / 2ℓ²), 1 + a·b / ℓ² or (1 + a·b / ℓ²)^degree, on centred columns. This
        and the next four settings apply only with ``refine=False``.
    degree : int, default=2
    bandwidth, kernel_bandwidth, penalty : float or "auto", default="auto"
        The width of the weights, the kernel's ℓ, and the weight of the norm. Widths are in
        standard deviations if `scale`, and otherwise in the units of X. "auto" minimises the
        error on held-out rows.
    winsorize : bool, default=True
        Whether the fit clips the far-out cells of any column that has most of its spread in them.
        With ``refine=False`` no cell is clipped.
    random_state : int, generator or None, default=0
        Draws the samples of over 5,000 rows, and the rows that ``refine=False`` holds out.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The directions in the units of X, from the steepest down.
    loadings_ : ndarray of shape (n_components_, n_features)
        The same directions for standardised columns, at unit length.
    n_components_ : int
    dimension_table_ : DataFrame
        The models that were tried, as for `AdditiveIndexRegressor`.
    encoded_names_ : ndarray of shape (n_features,)
        The columns that the other attributes refer to: a frame's numbers, and then an indicator
        for each of its labels.
    mean_ : ndarray of shape (n_features,)
        The mean of each column as given. Where clipped cells would move it by 1,000 deviations,
        and so swamp the scores, it is that of the clipped column.
    n_clipped_ : ndarray of shape (n_features,)
        The number of cells that `winsorize` clipped in each column. `summary` names them.
    n_outliers_ : int
        The number of a `space`'s far-out points that `winsorize` pulled in.
    eigenvalues_ : ndarray of shape (rank of X,)
        The spectrum of Γ, for standardised X and y if `scale`. With `refine`, all after the first
        `n_components_` are zero.
    feature_importances_ : ndarray of shape (n_features,)
        Each standardised column's share of the mean squared gradient. For a column with two values,
        the default fit's gradient is replaced by the slope from one value to the other.
    ranking_ : ndarray of shape (n_features,)
        Each column's rank by importance; the most important has rank 1.
    structure_found_ : bool
        False if y shows no relation to X. "auto" then keeps one direction, which means nothing.
    target_type_ : {"continuous", "classes"}
    classes_ : ndarray or None
        The labels, if y was read as classes.
    bandwidth_, kernel_bandwidth_, penalty_ : float or None
        The settings used, if ``refine=False``.
    n_iter_ : int
        Sweeps of the chosen model, or steps of the solver if ``refine=False``.
    converged_ : bool

    Examples
    --------
    >>> from lowfold.datasets import make_swiss_roll
    >>> X, y, _ = make_swiss_roll(400)
    >>> reducer = GradientLearning().fit(X, y)
    >>> reducer.n_components_
    3
    >>> np.flatnonzero(reducer.ranking_ <= 3)
    array([0, 1, 2])
    """

    bandwidth_: float | None
    kernel_bandwidth_: float | None
    penalty_: float | None

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target: str = "auto",
        space: Space | None = None,
        refine: bool = True,
        scale: bool = True,
        kernel: str = "gaussian",
        degree: int = 2,
        bandwidth: float | str = "auto",
        kernel_bandwidth: float | str = "auto",
        penalty: float | str = "auto",
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.space = space
        self.refine = refine
        self.scale = scale
        self.kernel = kernel
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel_bandwidth = kernel_bandwidth
        self.penalty = penalty
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    @takes_sparse
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn the gradients and their directions.

        Parameters
        ----------
        X : array, frame, sparse matrix or AnnData of shape (n_samples, n_features)
            In memory, in a memory map, in Dask or on a device.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Numbers or class labels. With a `space`, a stack of its points.
        groups : array of shape (n_samples,), optional
            Labels of independent units, such as patients or blocks of time. Tests and choices then
            count a unit's rows for what they are worth, and hold out whole units.
        """
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        settings = Settings.checked(self.get_params())
        with threads(self.n_jobs):
            target = self.target if self.space is None else None
            sample = Sample.of(X, y, groups, target, self.random_state)
        X = check_features(self, sample.X, reset=True)
        groups = read_groups(sample.groups, len(X))
        read, self.n_outliers_ = self._response_reader(X, sample.y, groups)
        response = read()
        require_rows(len(X), MIN_ROWS, "GradientLearning")
        winsorize = self.refine and self.winsorize
        X, clipping = winsorized(X, winsorize)
        seed = self.random_state
        rng = search_generator(len(X), seed) if self.refine else generator(seed)
        shuffle = Shuffle.of(X, response.values, rng)
        # On rough data the search magnifies rounding, so even the sums follow the shuffled order.
        response = read(shuffle.order)
        coordinates = PrincipalCoordinates.of(X[shuffle.order], standardise=self.scale)
        coordinates.require_rank(dimension or 1)

        with threads(self.n_jobs), progress("Learning gradients"):
            clipping = sample.clipping(clipping, X, winsorize)
            has_passes = self.space is None and self.refine
            whole = (sample.table, y) if has_passes and sample.table is not None else None
            analysis, directions = analyse_columns(
                X, coordinates, response, shuffle, groups, dimension, whole
            )
            if self.refine:
                may_grow = dimension is None and analysis.structure_found
                self._summary, count = link_gradients(
                    analysis, directions, X, shuffle.order, coordinates.scaling, response, may_grow
                )
                self.n_iter_, self.converged_ = len(analysis.fit.history), analysis.fit.converged
                self.bandwidth_ = self.kernel_bandwidth_ = self.penalty_ = None
            else:
                self._fit_plain(X, coordinates, response, shuffle, groups, settings)
                count = analysis.dimension

        spectrum, components = self._summary.eigenpairs(count, self.scale)
        self._set_fit(components, coordinates, clipping)
        rank = len(coordinates.variances)
        self.eigenvalues_ = np.pad(spectrum[: count if self.refine else rank], (0, rank))[:rank]
        self.feature_importances_, self.ranking_ = self._summary.ranked_importances()
        self.structure_found_, self.dimension_table_ = analysis.structure_found, analysis.table
        self.target_type_, self.classes_ = response.kind, response.classes
        return self

    def _fit_plain(
        self,
        X: np.ndarray,
        coordinates: PrincipalCoordinates,
        response: Response,
        shuffle: Shuffle,
        groups: np.ndarray | None,
        settings: Settings,
    ) -> None:
        rows, outputs = coordinates(X, shuffle.order), response.outputs[shuffle.order]
        clustering = Clustering.among(groups, X, response.outputs, shuffle.distinct)
        field, run, used = learn_gradients(
            rows, outputs, settings, shuffle.n_distinct, None, of_rows(clustering, shuffle.order)
        )
        self._summary = GradientSummary.of(field, rows, coordinates, response)
        self.bandwidth_, self.kernel_bandwidth_, self.penalty_ = used
        self.n_iter_, self.converged_ = run.n_iter, run.converged

    @by_rows
    def gradients(self, X: Any) -> np.ndarray:
        """The estimated gradient at each row of `X`, in units of y per unit of each column.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_targets, n_features)
            The first shape is for a one-dimensional y. For two classes it holds the gradient of
            the probability of ``classes_[1]``; more classes give one gradient each. With a `space`
            the targets are the modes that were kept, in units of its distance.
        """
        check_is_fitted(self)
        if is_on_device(X) and isinstance(self._summary.field, IndexFunction):
            return self._summary.gradients(check_device_features(self, X))
        given, X = X, check_features(self, X, reset=False)
        gradients, field = self._summary.gradients(X), self._summary.field
        if isinstance(field, GradientField) and field.features.kernel.name == "gaussian":
            # The field lives on the span of the training rows, and this kernel fades away from it.
            offsets = self._summary.coordinates.squared_offsets(X)
            gradients.T[...] *= np.exp(-offsets / (2 * field.features.kernel.bandwidth**2))
        return beside(gradients, given)

    def gradient_outer_product(self, features: Any = None, kind: str = "empirical") -> np.ndarray:
        """The gradient outer product in the units of X and y, summed over targets or classes.

        Parameters
        ----------
        features : sequence of names or positions, or a boolean mask, optional
            The columns to give. Only their block is computed. By default, all of them.
        kind : {"empirical", "rkhs"}, default="empirical"
            The mean of ∇f ∇fᵀ over the training rows, or the inner products of the partial
            derivatives in the kernel's Hilbert space.

        Returns
        -------
        ndarray of shape (n_selected, n_selected)
        """
        check_choice("kind", kind, ["empirical", "rkhs"])
        check_is_fitted(self)
        columns = check_columns(self, features)
        return self._summary.outer_product(columns, kind)

    def _widen(self, screen: Screen) -> None:
        super()._widen(screen)
        own = self._summary.coordinates
        mean, axes = screen.widened_mean(own.mean), screen.in_columns(own.axes.T / own.scale).T
        wide = PrincipalCoordinates(mean, screen.deviations, mean**0, axes, own.variances)
        self._summary = replace(self._summary, coordinates=wide)
        self.feature_importances_, self.ranking_ = self._summary.ranked_importances()

    def _response_reader(
        self, X: np.ndarray, y: Any, groups: np.ndarray | None
    ) -> tuple[Callable[..., Response], int]:
        """A function that encodes `y`, with its sums taken in any order, and `n_outliers_`."""
        if self.space is None:
            return partial(read_response, y, len(X), self.target), 0
        with threads(self.n_jobs):
            modes, count = response_columns(self.space, X, y, self.target, groups, self.winsorize)
        return partial(response_of_modes, modes), count
