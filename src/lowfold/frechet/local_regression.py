"""Local Fréchet regression."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from lowfold.arrays import beside, is_on_device, namespace, to_host
from lowfold.frechet.bandwidth import with_best_bandwidths
from lowfold.frechet.base import FrechetRegressor, batches, means_in_batches
from lowfold.frechet.local_weights import KERNEL_NAMES, EmptyWindowError, LocalLinear
from lowfold.numerics import Array
from lowfold.numerics.parallel import map_rows, threads
from lowfold.numerics.sampling import generator
from lowfold.spaces import EmbeddedSpace, Means, Space
from lowfold.state import saved
from lowfold.validation import all_or_nothing, check_choice, check_columns, check_positive


@saved(
    "LocalFrechetRegression",
    fitted="bandwidth_",
    stored_as={
        "_averager": "averager",
        "_columns": "columns",
        "_embedded": "embedded",
        "_fit": "local_linear",
    },
    one_of=["_embedded", "_averager"],
)
class LocalFrechetRegression(FrechetRegressor):
    """Local linear regression for responses in a metric space (Petersen and Müller, 2019).

    The prediction at x is the point m that minimises Σᵢ wᵢ(x) d²(m, yᵢ), where the weights are
    those of a linear fit to the rows near x. Nearness is a product of kernels in the `smooth`
    columns. The fit is linear in the other columns, with slopes that vary with the smooth ones.

    Where a query's window holds too few rows to determine that fit, its bandwidth is doubled until
    they do. An automatic bandwidth also widens gradually wherever the fit would be too noisy:
    in gaps, for rare levels and beyond the data. An empty Epanechnikov window is an error, unless
    its bandwidth is automatic and it lies amid the data. With an automatic Gaussian bandwidth, a
    column whose effect levels off in its tails is held constant from one bandwidth beyond the data.

    The fit is made in memory. For queries on a device, the weighted means are found there.

    Parameters
    ----------
    space : Space, optional
        Where the responses live; by default `Euclidean`.
    bandwidth : "auto", float or sequence of float, default="auto"
        In the predictors' units: one for all the smooth columns, or one for each in the order of
        `smooth`. "auto" minimises the leave-one-out error, with one bandwidth for each column up
        to 20 of them, and beyond that with one common multiple of their standard deviations.
    kernel : {"gaussian", "epanechnikov"}, default="gaussian"
        The bandwidth is the first's standard deviation, and the second's half-width.
    smooth : sequence of names or positions, optional
        The columns in which the fit is local. By default, all but the categorical and boolean ones.
    period : mapping from name or position to float, optional
        Smooth columns that wrap around, such as ``{"month": 12}``.
    random_state : int, generator or None, default=0
        Chooses the rows that select the bandwidth, if there are more than 3,000.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_smooth,)
        The bandwidths used. They are infinite for a constant or repeated column, and where the
        distinct rows are too few for anything but a global fit.
    space_ : Space
        The copy of `space` that was fitted.

    Examples
    --------
    >>> from lowfold.spaces import LogEuclidean
    >>> x = np.linspace(0, 3, 60)[:, None]
    >>> covariances = np.exp(np.sin(x))[:, :, None] * np.eye(2)
    >>> LocalFrechetRegression(LogEuclidean()).fit(x, covariances).predict([[np.pi / 2]]).round(2)
    array([[[2.72, 0.  ],
            [0.  , 2.72]]])
    """

    def __init__(
        self,
        space: Space | None = None,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        *,
        smooth: Any = None,
        period: Mapping[Any, float] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.space = space
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.smooth = smooth
        self.period = period
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Keep the rows, and choose the bandwidth if it is "auto".

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's text and categorical columns become indicators.
        y : array of shape (n_samples, ...)
            A stack of the space's points.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            The unit, such as a patient, that each row belongs to. The bandwidth is then chosen by
            leaving out whole units; otherwise a unit's other rows would argue for too narrow a one.
        """
        check_choice("kernel", self.kernel, KERNEL_NAMES)
        X, points, weights, groups = self._read(X, y, sample_weight, groups)
        smooth, periods = self.smooth_columns()
        given = self._given_bandwidths(len(smooth))

        varies = np.ptp(X, axis=0) > 0
        if given is None:
            varies &= ~_repeated_columns(X)
        self.bandwidth_ = np.where(varies[smooth], 1.0 if given is None else given, np.inf)
        is_local = np.isfinite(self.bandwidth_)
        linear = np.setdiff1d(np.flatnonzero(varies), smooth[is_local])
        self._columns = np.concatenate([smooth[is_local], linear])
        X = self._design(X)
        order = np.argsort(X[:, 0]) if len(np.unique(X[:, 0])) == len(X) else np.lexsort(X.T[::-1])
        points, groups = points[order], groups[order]
        widths, periods = self.bandwidth_[is_local], periods[is_local]
        self._fit = LocalLinear(X[order], weights[order], self.kernel, widths, periods)

        with threads(self.n_jobs):
            if given is None and is_local.any():
                rng = generator(self.random_state)
                self._fit = with_best_bandwidths(self._fit, self.space_, points, groups, rng)
                self.bandwidth_[is_local] = self._fit.bandwidths
            if isinstance(self.space_, EmbeddedSpace):
                self._embedded = map_rows(self.space_.embed, points)
            else:
                self._averager = self.space_.averager(points)
        return self

    def window(
        self, rows: np.ndarray, query: np.ndarray, widening: float | np.ndarray = 1.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How encoded `rows` look from one encoded `query`, at `widening` times the bandwidth.

        Returns their kernel weights, and their offsets in the smooth and in the linear columns.
        """
        widths = widening * self._fit.bandwidths
        fit = replace(
            self._fit, X=self._design(rows), sample_weight=np.ones(len(rows)), bandwidths=widths
        )
        kernel, offsets = fit.kernel_and_offsets(self._design(query[None]), slice(None))
        return kernel[0], offsets[0, : len(widths)].T, offsets[0, len(widths) :].T

    def smooth_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The smooth columns' positions in the encoded predictors, and their periods."""
        is_number = ~self._encoding.is_categorical
        smooth = (
            np.flatnonzero(is_number) if self.smooth is None else check_columns(self, self.smooth)
        )
        if not is_number[smooth].all() or len(set(smooth)) < len(smooth):
            raise ValueError(
                f"smooth must list numeric columns, once each, but is {self.smooth!r}."
            )
        periods = np.full(len(is_number), np.inf)
        if not isinstance(self.period, Mapping | None):
            raise ValueError(
                f"period must be like {{'month': 12}} or {{0: 12}}, not {self.period!r}."
            )
        for name, period in (self.period or {}).items():
            if (column := check_columns(self, name)[0]) not in smooth:
                raise ValueError(f"Column {name!r} has a period, so it must be a smooth column.")
            periods[column] = check_positive(f"The period of {name!r}", period)
        return np.cumsum(is_number)[smooth] - 1, periods[smooth]

    def _given_bandwidths(self, count: int) -> np.ndarray | None:
        if np.ndim(self.bandwidth) == 0:
            width = check_positive("bandwidth", self.bandwidth, auto=True)
            return None if width is None else np.full(count, float(width))
        widths = np.asarray(self.bandwidth, dtype=float)
        if widths.shape != (count,) or not np.all(widths > 0):
            raise ValueError(
                f"bandwidth must be a positive number, or one for each of the {count} smooth "
                f"columns, but got {self.bandwidth!r}."
            )
        return widths

    def _design(self, X: np.ndarray) -> np.ndarray:
        """The varying columns with the smooth ones first, or one column of zeros if none varies."""
        return (
            X[:, self._columns].astype(np.float64) if len(self._columns) else np.zeros((len(X), 1))
        )

    def _averages(self, queries: Array) -> Array:
        design, xp = self._design(to_host(queries)), namespace(queries)
        table = beside(self._embedded.reshape(len(self._embedded), -1), queries)
        if is_on_device(queries):  # a few large products suit a device better than many windows
            runs = batches(np.arange(len(design)), len(self._fit.X), queries)
            averages = xp.concat([beside(self._weights(design, r), table) @ table for r in runs])
        else:
            averages = self._fit.average(design, table)
        return xp.reshape(averages, (-1, *self._embedded.shape[1:]))

    def _searched_means(self, queries: Array, chosen: np.ndarray) -> Means:
        weights_of = partial(self._weights, self._design(to_host(queries)))
        return means_in_batches(self._averager, weights_of, chosen, len(self._fit.X), queries)

    def _weights(self, design: np.ndarray, batch: np.ndarray) -> np.ndarray:
        try:
            return self._fit.weights(design[batch])
        except EmptyWindowError as error:
            raise EmptyWindowError(int(batch[error.query])) from None


def _repeated_columns(X: np.ndarray) -> np.ndarray:
    """Which columns are duplicates of an earlier one."""
    candidates = (
        np.flatnonzero(np.all(X[:20, :j] == X[:20, [j]], axis=0)) for j in range(X.shape[1])
    )
    return np.array(
        [
            any(np.array_equal(X[:, i], X[:, j]) for i in earlier)
            for j, earlier in enumerate(candidates)
        ],
        dtype=bool,
    )
