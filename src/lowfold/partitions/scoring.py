"""scikit-learn's mixins, with a `score` that keeps Dask's predictions paired with y.

They also take a device's arrays. The metrics are slow to import, so they load on first use.
"""

from typing import Any

from sklearn import base

from lowfold.validation import paired_in_memory


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        from sklearn.metrics import r2_score

        predictions, y, weights = paired_in_memory(self.predict(X), y, sample_weight)
        return float(r2_score(y, predictions, sample_weight=weights))


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        from sklearn.metrics import accuracy_score

        predictions, y, weights = paired_in_memory(self.predict(X), y, sample_weight)
        return float(accuracy_score(y, predictions, sample_weight=weights))
