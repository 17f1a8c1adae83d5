"""The Bayesian mixture of inverses."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lowfold.messages import N_COMPONENTS, slot
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.iteration import progress, warn_unconverged
from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import by_rows
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import read_response
from lowfold.state import saved
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.mixture import prediction
from lowfold.supervised.mixture.analysis import Settings, analyse
from lowfold.supervised.mixture.grouped import judge_groups
from lowfold.supervised.mixture.summaries import PosteriorSummaries
from lowfold.supervised.mixture.target import MixtureTarget
from lowfold.validation import (
    all_or_nothing,
    check_features,
    check_positive,
    paired_in_memory,
    require_finite,
    require_rows,
    require_same_length,
)

MIN_DRAWS = 4


def _may_be(kind: str) -> Any:
    return available_if(lambda self: getattr(self, "target_type_", self.target) in (kind, "auto"))


@saved(
    "BayesianMixtureOfInverses",
    fitted="classes_ clusters_ converged_ distances_ effective_sample_size_ inverse_loadings_ "
    "is_narrowed_ n_guarded_ n_iter_ narrowing_variance_ outliers_ r_hat_ "
    "structure_components_ structure_found_ target_type_ variance_",
    stored_as={
        "_bases": "bases",
        "_mixtures": "mixtures",
        "_scale": "target_scale",
        "_signs": "signs",
        "_space": "whitening",
    },
)
class BayesianMixtureOfInverses(PosteriorSummaries):
    """A posterior distribution over the subspace of X that predicts y.

    In the model of Mao, Liang and Mukherjee (2010), x given y is N(μ + Aν, Δ), where ν in d
    dimensions follows a Dirichlet-process mixture that depends on y, so y depends on x only through
    the span of B = Δ⁻¹A. Here each class has its own mixture, and a continuous y shares one with ν.
    The priors are set on whitened rows, so the posterior follows any linear change of the columns.

    That likelihood rewards every non-Gaussian direction, whether or not it bears on y. So the
    chains start where y is best predicted, and along directions in which X departs from the model
    they follow p(y | x) alone. The draws are then approximate; where X fits the model they are
    exact Gibbs draws. With more than n/2 or 200 columns, some dozens of directions are first
    chosen with the help of y, and the posterior is conditional on that choice.

    A sweep takes time linear in the number of rows. Distances are 2-norms of the principal angles
    between the spans of the scores, in radians, so that the columns' units do not matter.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of directions. "auto" takes the fewest, up to 20, whose five-fold held-out
        log p(y | x) is within one standard error of the best.
    target : {"auto", "continuous", "classes"}, default="auto"
        How to read y, as in `GradientLearning`.
    n_structure_components : int or "auto", default="auto"
        The number of directions in which to look for clusters, if more than `n_components_`.
        "auto" is one more.
    n_chains : int, default=4
    n_draws : int, default=250
        Draws kept from each chain, at first one in four sweeps.
    max_r_hat : float or None, default=1.05
        Above this the chains warn. With at most five directions they first run up to 7 times as
        long, or 31 times on a few hundred rows. They also run on while the draws are worth under
        40% of their number. None does none of this.
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.
        Under ``joblib.parallel_config`` the chains go to that backend's workers.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The Karcher mean of the draws, in the units of X. Its scores are white.
    loadings_ : ndarray of shape (n_components_, n_features)
        The same directions for standardised columns, at unit length.
    n_components_ : int
    encoded_names_ : ndarray of shape (n_features,)
        The columns that the other attributes refer to: a frame's numbers, and then an indicator
        for each of its labels.
    draws_ : ndarray of shape (n_chains * n_draws, n_features, n_components_)
        Each draw's basis that is nearest to ``components_.T``, chain by chain.
    distances_ : ndarray of shape (n_chains, n_draws)
        From each draw to the mean.
    variance_ : float
        The mean of their squares.
    structure_components_ : ndarray of shape (n_structure_components, n_features)
        The wider subspace in which the rows form clusters, led by `components_`.
    clusters_ : ndarray of shape (n_samples,)
        Each training row's cluster in that subspace. No cluster spans two classes.
    mean_ : ndarray of shape (n_features,)
        The model's μ.
    inverse_loadings_ : ndarray of shape (n_features, n_components_)
        The model's A: the covariance of each column with each score.
    structure_found_ : bool
        False if y shows no relation to X. The directions then mean nothing.
    r_hat_, effective_sample_size_ : float
        The worse of the figures for the distance to the mean and for that to the first draw.
    n_guarded_ : int
        The number of directions along which the chains followed p(y | x) alone.
    is_narrowed_ : bool
        Whether directions were chosen before sampling.
    narrowing_variance_ : float
        What that choice, or the clustering of rows in `groups`, adds to `variance_`, by the
        jackknife. `credible_radius` includes it.
    outliers_ : ndarray
        The positions of the rows that were left out for dominating some direction.
    target_type_ : {"continuous", "classes"}
    classes_ : ndarray or None
    n_iter_ : int
        Sweeps of each chain.
    converged_ : bool
        Whether `r_hat_` is at most `max_r_hat`, or 1.05 if that is None.

    Examples
    --------
    >>> from lowfold.datasets import make_swiss_roll
    >>> X, y, truth = make_swiss_roll(200)
    >>> posterior = BayesianMixtureOfInverses(3).fit(X, y)
    >>> posterior.draws_.shape
    (1000, 10, 3)
    >>> posterior.distance_to(truth) < posterior.credible_radius(0.95) < 0.5
    True
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target: str = "auto",
        n_structure_components: int | str = "auto",
        n_chains: int = 4,
        n_draws: int = 250,
        max_r_hat: float | None = 1.05,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.n_structure_components = n_structure_components
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.max_r_hat = max_r_hat
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Numbers or class labels.
        groups : array of shape (n_samples,), optional
            Labels of independent units, such as patients or blocks of time. Tests and choices then
            count a unit's rows for what they are worth, and hold out whole units.
            The chains see only as many of a unit's rows as it is worth.
        """
        settings = self._checked_settings()
        X, y = paired_in_memory(X, y)
        X = check_features(self, X, reset=True)
        response = read_response(y, len(X), self.target)
        if response.classes is None and len(response.mean) > 1:
            raise ValueError(
                f"y has {len(response.mean)} columns, but this model takes one. Fit them one at a "
                "time, or use GradientLearning."
            )
        require_rows(len(X), MIN_ROWS, "BayesianMixtureOfInverses")
        rng = generator(self.random_state)
        target, self._scale = MixtureTarget.of(response)
        shuffle = Shuffle.of(X, response.values, rng)
        with threads(self.n_jobs), progress("Sampling subspaces"):
            grouped = judge_groups(read_groups(groups, len(X)), X, response, shuffle)
            analysis = analyse(X, target, shuffle, settings, rng, grouped)

        space, posterior = analysis.space, analysis.posterior
        self._space, self._bases, self._mixtures = space, posterior.bases, posterior.mixtures
        components = (space.whitening @ posterior.mean).T
        self._set_directions(components, space.mean, space.deviations)
        self._signs = np.sign(np.vecdot(components, self.components_))
        self.inverse_loadings_ = space.covariances @ posterior.mean * self._signs
        wide = analysis.structure_components
        self.structure_components_ = wide * leading_signs(wide * space.deviations)[:, None]
        self.distances_ = posterior.distances
        self.variance_ = float(np.mean(posterior.distances**2))
        self.narrowing_variance_ = analysis.narrowing_variance
        self.r_hat_, self.effective_sample_size_ = posterior.r_hat, posterior.effective_sample_size
        self.clusters_, self.outliers_ = analysis.clusters, analysis.outliers
        self.structure_found_ = analysis.structure_found
        self.n_guarded_, self.is_narrowed_ = analysis.n_guarded, space.is_narrowed
        self.target_type_, self.classes_ = response.kind, response.classes
        self.n_iter_ = posterior.n_sweeps
        self.converged_ = bool(self.r_hat_ <= (self.max_r_hat or 1.05))
        if self.structure_found_ and self.r_hat_ > settings.max_r_hat:
            remedy = (
                f"R-hat is {self.r_hat_:.2f}, so predictions stand but radii and intervals may "
                "not. Lower " + N_COMPONENTS + slot("iteration_limits", ", or raise n_draws") + "."
            )
            warn_unconverged("The sampler", self.n_iter_, remedy)
        return self

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, or the posterior predictive mean of its y."""
        z, draws = self._whiten(X), self._mixtures
        with threads(self.n_jobs):
            if self._scale is not None:
                return prediction.means(draws, z, self._scale)
            return np.asarray(self.classes_)[prediction.probabilities(draws, z).argmax(axis=1)]

    def score(self, X: Any, y: Any) -> float:
        """The accuracy of `predict` for classes, or its R² for numbers."""
        predictions, y = paired_in_memory(self.predict(X), y)
        return float((accuracy_score if self._scale is None else r2_score)(y, predictions))

    @_may_be("classes")
    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior predictive probability of each of `classes_`, for each row."""
        z = self._whiten(X)
        with threads(self.n_jobs):
            return prediction.probabilities(self._mixtures, z)

    @_may_be("continuous")
    def predict_density(self, X: Any, y: Any) -> np.ndarray:
        """The posterior predictive density p(y | x), with one row for each row of `X`.

        `y` has shape (n_samples,) for a value at each row, (n_samples, m) for several, or (1, m)
        for one grid that serves every row.
        """
        X, y = paired_in_memory(X, y)
        z, values = self._whiten(X), np.atleast_1d(np.asarray(y, dtype=np.float64))
        require_finite(values, "y")
        if values.shape[:-1] != (1,):
            require_same_length(len(z), len(values))
        table = values.reshape(len(values), -1)
        table = np.broadcast_to(table, (len(z), table.shape[1]))
        assert self._scale is not None
        with threads(self.n_jobs):
            result = prediction.densities(self._mixtures, z, table, self._scale)
        return result.reshape(len(z), *values.shape[1:])

    def _whiten(self, X: Any) -> np.ndarray:
        X = check_features(self, X, reset=False)
        return self._space(X)

    def _checked_settings(self) -> Settings:
        if check_positive("n_draws", self.n_draws, whole=True) < MIN_DRAWS:
            raise ValueError(f"n_draws must be at least {MIN_DRAWS}, but got {self.n_draws}.")
        if self.max_r_hat is not None and check_positive("max_r_hat", self.max_r_hat) <= 1:
            raise ValueError(f"max_r_hat must be above 1, or None, but got {self.max_r_hat}.")
        width = self.n_structure_components
        return Settings(
            check_positive("n_components", self.n_components, whole=True, auto=True),
            check_positive("n_structure_components", width, whole=True, auto=True),
            check_positive("n_chains", self.n_chains, whole=True),
            self.n_draws,
            self.max_r_hat or np.inf,
            self.n_jobs,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
