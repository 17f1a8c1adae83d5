"""The additive index model for classes."""

from typing import Any, Self

import numpy as np

from lowfold.arrays import beside
from lowfold.numerics.parallel import threads
from lowfold.partitions import ClassifierMixin, by_rows
from lowfold.state import saved
from lowfold.supervised.additive.base import AdditiveIndex
from lowfold.supervised.additive.table import read_table
from lowfold.supervised.index_model.targets import for_classes
from lowfold.validation import (
    all_or_nothing,
)


@saved("AdditiveIndexClassifier", fitted="classes_")
class AdditiveIndexClassifier(ClassifierMixin, AdditiveIndex):
    """Predict classes by an additive multi-index model: sufficient dimension reduction by curves.

    This is `AdditiveIndexRegressor` with a logistic or softmax likelihood. Its probabilities are
    averaged over the posterior, and need no further calibration. With a straight
    link, K classes have up to K − 1 directions. There may be at most 200 classes.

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
    classes_ : ndarray of shape (n_classes,)
        The other attributes are those of `AdditiveIndexRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AdditiveIndexClassifier().fit(X[::2], y[::2])
    >>> model.n_components_, model.score(X[1::2], y[1::2]) > 0.9
    (2, True)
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
        """Fit as `AdditiveIndexRegressor.fit` does. `y` holds one label for each row."""
        with threads(self.n_jobs):
            encoder, training = read_table(
                X, y, sample_weight, groups, has_classes=True, random_state=self.random_state
            )
            assert training.classes is not None
            likelihoods = for_classes(len(training.classes))
            self._fit(encoder, training, likelihoods, [getattr(y, "name", None)])
        self.classes_ = training.classes
        return self

    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, with one column for each of `classes_`."""
        return beside(self._means(X).T, X)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self._means(X).argmax(axis=0)
        labels = self.classes_[best]
        return beside(labels, X) if labels.dtype.kind in "biuf" else labels
