"""Principal fitted components: a basis of y, the regression of X on it, and the likelihood."""

from typing import Any, Self

import numpy as np

from lowfold.messages import RAISE_LIMITS
from lowfold.numerics.iteration import progress, warn_unconverged
from lowfold.numerics.parallel import threads
from lowfold.preprocessing.outliers import Clipping
from lowfold.preprocessing.target import Target
from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.base import SupervisedReducer
from lowfold.supervised.fitted_components.basis import Basis
from lowfold.supervised.fitted_components.dimension import CRITERIA, choose_dimension
from lowfold.supervised.fitted_components.models import NOISES, Models
from lowfold.supervised.fitted_components.regression import BasisRegression
from lowfold.supervised.inverse.training import Table
from lowfold.supervised.inverse.whitening import check_shrinkage
from lowfold.validation import all_or_nothing, check_choice, check_positive, require_rows


@saved(
    "PrincipalFittedComponents",
    fitted="classes_ converged_ dimension_table_ log_likelihood_ mean_directions_ n_iter_ "
    "n_outliers_ noise_variance_ shrinkage_",
    added={"n_outliers_": None},
)
class PrincipalFittedComponents(SupervisedReducer):
    """Principal fitted components (Cook 2007; Cook and Forzani 2008).

    Maximises the likelihood of X | y ~ N(μ + Γ β f(y), Δ), where f is a fixed basis of r functions
    and Γ has d columns. The span of Δ⁻¹Γ then holds all that X says about y. The fit costs one
    Gram product of X, over its shorter side. A tall Dask collection or memory map is read part by
    part, in one pass, unless there is a `space`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The dimension d, which is at most r.
    noise : {"unstructured", "diagonal", "isotropic"}, default="unstructured"
        The form of Δ. Only the last depends on the columns' units.
    basis : {"auto", "polynomial", "ranks", "slices"}, default="auto"
        Polynomials of each column of y, polynomials of its ranks, or indicators of its slices.
        "auto" takes polynomials of y if `degree` is given, slices if `n_slices` is, and otherwise
        ranks, which heavy tails cannot upset. Classes always use their indicators.
    degree : int or "auto", default="auto"
        "auto" is 3, or less where that would leave under four rows for each function.
    n_slices : int or "auto", default="auto"
        "auto" is 10, or fewer by the same rule. Ties are never split.
    criterion : {"score", "lrt", "aic", "bic"}, default="score"
        How d is chosen: by score or likelihood-ratio tests in sequence, at the 1% level, or by an
        information criterion. Only the score test allows for many columns and for a wrong `noise`.
    shrinkage : float or "auto", default="auto"
        For unstructured noise, s in [0, 1) adds s / (1 − s) times the mean principal variance to
        the diagonal of the standardised columns' covariance. "auto" is 0, which gives exact maximum
        likelihood, with ten rows for each column, and otherwise maximises a marginal likelihood.
    target : {"auto", "continuous", "classes"}, default="auto"
        "auto" reads strings, booleans, categoricals and whole numbers with few distinct values as
        classes.
    space : Space, optional
        Where y lives, if it is a stack of distributions, matrices or other points. They are read
        as the few principal modes of their variation that are large, or that move with X.
    winsorize : bool, default=True
        Whether the fit clips the outlying cells of any column that has most of its spread in them.
        With scarce rows it also sets aside a column that varies in only one or two of them.
    tol : float, default=1e-9
        The relative change in diagonal noise at which its iteration stops.
    max_iter : int, default=1000
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    components_, loadings_ : ndarray of shape (n_components_, n_features)
        The directions Δ⁻¹Γ in the units of X, scaled to give scores of unit variance, and the
        same for standardised columns, at unit length.
    mean_directions_ : ndarray of shape (n_components_, n_features)
        A basis for Γ: how X moves for one standard deviation of each fitted function of y.
    noise_variance_ : ndarray of shape (n_features,)
        The diagonal of Δ.
    eigenvalues_ : ndarray of shape (min(r, rank),)
        Those of the covariance of the fitted values: relative to the residual covariance
        (unstructured), or with divisor n − 1 and relative to Δ (diagonal) or to I (isotropic).
    log_likelihood_ : float
        Summed over the rows, with all constants. Constant columns are left out, X is as winsorized,
        and shrinkage acts as a penalty. With `groups` it is divided by their design effect.
    dimension_table_ : DataFrame
        The log-likelihood, AIC, BIC and tests of each dimension from 0.
    structure_found_ : bool
        Whether `criterion` prefers some dimension to 0. If not, "auto" keeps one direction.
    shrinkage_ : float
    encoded_names_ : ndarray of shape (n_features,)
        The columns that the other attributes refer to: a frame's numbers, and then an indicator
        for each of its labels.
    target_type_ : {"continuous", "classes"}
    classes_ : ndarray or None
    mean_, n_clipped_ : ndarray of shape (n_features,)
        As for `SIR`. The odd cells of a column that was set aside count as clipped.
    n_components_, n_outliers_, n_iter_, converged_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, X = rng.normal(size=500), rng.normal(size=(500, 6))
    >>> X[:, 0] += 2 * y
    >>> X[:, 3] += y**2
    >>> model = PrincipalFittedComponents().fit(X, y)
    >>> np.abs(model.loadings_).argmax(axis=1)
    array([0, 3])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        noise: str = "unstructured",
        basis: str = "auto",
        degree: int | str = "auto",
        n_slices: int | str = "auto",
        criterion: str = "score",
        shrinkage: float | str = "auto",
        target: str = "auto",
        space: Space | None = None,
        winsorize: bool = True,
        tol: float = 1e-9,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.basis = basis
        self.degree = degree
        self.n_slices = n_slices
        self.criterion = criterion
        self.shrinkage = shrinkage
        self.target = target
        self.space = space
        self.winsorize = winsorize
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit the model. `y` holds classes, columns of numbers, or points of `space`.

        `groups` label the independent units, as for `SIR`.
        """
        self._check_settings()
        with threads(self.n_jobs), progress("Fitting components"):
            table = Table.read(
                self, X, y, groups, self.target, self.space, winsorize=self.winsorize
            )
            require_rows(len(table.X), 3, type(self).__name__)
            self.target_type_, self.classes_ = table.targets.kind, table.targets.classes
            self.n_outliers_ = table.targets.n_outliers
            drop_rare = self.winsorize and self.noise == "unstructured" and self.shrinkage != 0
            regression, clipping = BasisRegression.of(
                table, self._basis(table.targets), winsorize=self.winsorize, drop_rare=drop_rare
            )
            return self._fit_regression(regression, clipping)

    def _basis(self, targets: Target) -> Basis:
        if targets.classes is not None:
            return Basis.of_classes(len(targets.classes))
        return Basis.of_numbers(targets.columns, *self._basis_settings())

    def _fit_regression(self, regression: BasisRegression, clipping: Clipping) -> Self:
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        regression.require_dimension(dimension or 1)
        shrinkage = check_shrinkage(self.shrinkage)
        models = Models.of(regression, self.noise, shrinkage, self.tol, self.max_iter)
        self.dimension_table_ = models.table()
        supported = choose_dimension(self.dimension_table_, self.criterion)
        dimension = dimension or max(supported, 1)
        fit, deviations = models.fits[dimension], regression.coordinates.deviations
        if not fit.converged:
            warn_unconverged("The diagonal noise", fit.n_iter, RAISE_LIMITS)

        directions, mean_directions = models.directions(dimension)
        self._set_fit(directions, regression.coordinates, clipping)
        signs = np.sign(np.vecdot(self.components_, directions))
        self.mean_directions_ = mean_directions * signs[:, None]
        self.noise_variance_ = np.zeros(len(deviations))
        self.noise_variance_[deviations > 0] = fit.noise * deviations[deviations > 0] ** 2
        self.eigenvalues_ = fit.eigenvalues[: len(models.fits) - 1]
        self.log_likelihood_ = float(self.dimension_table_["log_likelihood"][dimension])
        self.structure_found_, self.shrinkage_ = supported > 0, models.shrinkage
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        return self

    def _basis_settings(self) -> tuple[str, int | None]:
        """The kind of basis, and its number of functions for each column if that is given."""
        check_choice("basis", self.basis, ["auto", "polynomial", "ranks", "slices"])
        degree = check_positive("degree", self.degree, whole=True, auto=True)
        n_slices = check_positive("n_slices", self.n_slices, whole=True, auto=True)
        if n_slices == 1:
            raise ValueError("n_slices must be at least 2, since one slice says nothing about y.")
        kind = self.basis
        if kind == "auto":
            if degree and n_slices:
                raise ValueError("Both degree and n_slices are given. Drop one, or name the basis.")
            kind = "polynomial" if degree else "slices" if n_slices else "ranks"
        return kind, (n_slices and n_slices - 1) if kind == "slices" else degree

    def _check_settings(self) -> None:
        check_positive("n_components", self.n_components, whole=True, auto=True)
        check_choice("noise", self.noise, NOISES)
        check_choice("criterion", self.criterion, CRITERIA)
        check_shrinkage(self.shrinkage)
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)
        self._basis_settings()
