"""Fréchet regression with the weights of a forest."""

from typing import Any, Self

import numpy as np
import pandas as pd

from lowfold.frechet.base import FrechetRegressor, means_in_batches
from lowfold.frechet.forest_growth import Grower
from lowfold.frechet.forest_sample import ForestSample
from lowfold.frechet.forest_trees import Trees
from lowfold.numerics.parallel import map_rows, threads
from lowfold.numerics.sampling import generator
from lowfold.spaces import CurvedSpace, EmbeddedSpace, Means, Space
from lowfold.state import is_array, saved
from lowfold.validation import all_or_nothing, check_choice, check_positive, fitted_columns

# Rows times trees. The leaves' members then take 4 GB, and the nodes of full-depth trees 16 GB.
MAX_SIZE = 200_000_000


@saved(
    "FrechetForest",
    fitted="feature_importances_ importances_ max_features_ min_samples_split_ oob_error_ "
    "oob_score_ splitter_",
    stored_as={
        "_averager": "averager",
        "_columns": "columns",
        "_embedded": "embedded",
        "_trees": "trees",
    },
    one_of=["_embedded", "_averager"],
)
class FrechetForest(FrechetRegressor):
    """A random forest for responses in a flat or curved space.

    The prediction at x is the point m that minimises Σᵢ wᵢ(x) d²(m, yᵢ), where wᵢ(x) is row i's
    share of the leaf that holds x, averaged over the trees. The weights are never negative, so a
    forest does not extrapolate.

    Each tree is one of scikit-learn's, grown on two thirds of the rows, or of the groups. It splits
    the predictors' ranks so as to lower the variance of the responses' leading coordinates: their
    embedding in a flat space, and their tangents at a central point in a curved one.

    Parameters
    ----------
    space : Space, optional
        Where the responses live; by default `Euclidean`. It needs an embedding or a `log` map.
    n_estimators : int, default=200
        The number of trees.
    min_samples_split : "auto" or int, default="auto"
        A node with fewer rows is a leaf. "auto" minimises the out-of-bag error of small forests.
    max_features : "auto" or float, default="auto"
        The share of the columns that compete at each split. "auto" is all or a third, likewise.
    splitter : {"auto", "best", "random"}, default="auto"
        Whether a column competes with its best threshold, or with a random one (Geurts, Ernst and
        Wehenkel, 2006), which gives smoother fits. "auto" chooses likewise.
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    oob_error_ : float
        The mean squared distance from each response to its prediction by the trees that left it
        out. It is measured in the coordinates, and so is approximate in a curved space.
    oob_score_ : float
        The out-of-bag R²: one minus `oob_error_` over the variance of the coordinates.
    importances_ : Series of shape (n_features,)
        By column name, how much a tree's out-of-bag error rises when that column is permuted, as
        a share of the responses' variance. It is near zero, of either sign, for a useless column.
    feature_importances_ : ndarray of shape (n_features,)
        The positive parts of `importances_`, scaled to sum to 1.
    min_samples_split_ : int
    max_features_ : float
    splitter_ : str
        The settings used.
    space_ : Space
        The copy of `space` that was fitted.

    Examples
    --------
    >>> from lowfold.spaces import Sphere
    >>> X = np.random.default_rng(0).uniform(size=(200, 3))
    >>> angles = np.abs(2 * X[:, 1] - 1)
    >>> forest = FrechetForest(Sphere()).fit(X, np.column_stack([np.cos(angles), np.sin(angles)]))
    >>> forest.predict([[0.5, 0.2, 0.5]]).round(1)
    array([[0.8, 0.6]])
    >>> int(forest.importances_.idxmax()), forest.oob_score_ > 0.99
    (1, True)
    """

    _takes_device_queries = False

    def __init__(
        self,
        space: Space | None = None,
        n_estimators: int = 200,
        *,
        min_samples_split: int | str = "auto",
        max_features: float | str = "auto",
        splitter: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.space = space
        self.n_estimators = n_estimators
        self.min_samples_split = min_samples_split
        self.max_features = max_features
        self.splitter = splitter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's text and categorical columns become indicators.
        y : array of shape (n_samples, ...)
            A stack of the space's points.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            The unit, such as a patient, that each row belongs to. Trees then leave out whole
            units, so that the out-of-bag figures and the automatic settings are for new units.
        """
        given = self._given_settings()
        X, points, weights, groups = self._read(X, y, sample_weight, groups)
        if len(X) * self.n_estimators > MAX_SIZE:
            raise ValueError(
                f"Rows times trees may be at most {MAX_SIZE:,}, but there are {len(X):,} rows and "
                f"{self.n_estimators:,} trees. Lower n_estimators, or fit on a sample of the rows."
            )
        X, sources = _with_first_levels(X, self._encoding.sources)
        rng = generator(self.random_state)
        with threads(self.n_jobs):
            sample = ForestSample.of(X, self.space_, points, weights, groups)
            grower = Grower(sample, sources[sample.columns])
            settings = grower.best_settings(*given, rng)
            forest = grower.forest(settings, rng.integers(2**31, size=self.n_estimators))
            if isinstance(self.space_, EmbeddedSpace):
                self._embedded = map_rows(self.space_.embed, points[sample.rows])
            else:
                self._averager = self.space_.averager(points[sample.rows])
        self._trees, self._columns = forest.trees, sample.columns
        self.min_samples_split_ = settings.min_samples_split
        self.max_features_, self.splitter_ = settings.max_features, settings.splitter

        centred = sample.table - np.average(sample.table, axis=0, weights=sample.weights)
        variance = float(np.average(np.vecdot(centred, centred), weights=sample.weights)) or 1.0
        self.oob_error_, self.oob_score_ = forest.error, 1 - forest.error / variance
        relative = forest.losses / variance
        losses = _shared_among_duplicates(relative, sample, sources, self.n_features_in_)
        self.importances_ = pd.Series(losses, fitted_columns(self), name="importance")
        self.feature_importances_ = losses.clip(0) / (losses.clip(0).sum() or 1)
        return self

    def _given_settings(self) -> tuple[int | None, float | None, str | None]:
        if isinstance(self.space, Space) and not isinstance(
            self.space, EmbeddedSpace | CurvedSpace
        ):
            raise ValueError(
                f"A forest splits on coordinates, but {type(self.space).__name__} has neither an "
                "embedding nor a log map. Subclass EmbeddedSpace or CurvedSpace, or use "
                "GlobalFrechetRegression or LocalFrechetRegression, which need only distances."
            )
        check_positive("n_estimators", self.n_estimators, whole=True)
        size = check_positive("min_samples_split", self.min_samples_split, whole=True, auto=True)
        share = check_positive("max_features", self.max_features, auto=True)
        if size == 1:
            raise ValueError("min_samples_split must be at least 2, since one row cannot be split.")
        if share is not None and share > 1:
            raise ValueError(f"max_features is a share of the columns, at most 1, but got {share}.")
        check_choice("splitter", self.splitter, ["auto", "best", "random"])
        return size, share and float(share), None if self.splitter == "auto" else self.splitter

    def _design(self, X: np.ndarray) -> np.ndarray:
        X = _with_first_levels(X, self._encoding.sources)[0]
        return np.ascontiguousarray(X[:, self._columns], np.float64)

    def _averages(self, queries: np.ndarray) -> np.ndarray:
        table = self._embedded.reshape(len(self._embedded), -1)
        averages = self._trees.average(self._design(queries), table)
        return averages.reshape(-1, *self._embedded.shape[1:])

    def _searched_means(self, queries: np.ndarray, chosen: np.ndarray) -> Means:
        design, trees = self._design(queries), self._trees
        return means_in_batches(
            self._averager, lambda rows: trees.weights(design[rows]).toarray(), chosen, trees.n_rows
        )

    def _check_loaded(self) -> None:
        if hasattr(self, "_trees") and not (
            isinstance(self._trees, Trees)
            and is_array(self._columns, "i", (len(self._columns),))
            and self._trees.n_columns <= len(self._columns)
        ):
            raise ValueError("the arrays do not form trees on the forest's columns")


def _with_first_levels(X: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encoded columns and their sources, with an indicator of each factor's first level too.

    Without one, a tree could set that level apart only by splitting off all of the others.
    """
    factors = np.flatnonzero(np.bincount(sources) > 1)
    if not len(factors):
        return X, sources
    firsts = [~X[:, sources == factor].any(axis=1) for factor in factors]
    return np.column_stack([X, *firsts]), np.append(sources, factors)


def _shared_among_duplicates(
    losses: np.ndarray, sample: ForestSample, sources: np.ndarray, n_features: int
) -> np.ndarray:
    """Columns that order the rows alike are one to a tree, and share its importance equally."""
    used, varies = sources[sample.columns], sample.representatives >= 0
    representatives = sample.representatives[varies]
    shares = losses[used] / np.bincount(used)[used] / np.bincount(representatives)
    return np.bincount(sources[varies], shares[representatives], n_features)
