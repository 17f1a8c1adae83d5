"""scikit-learn's mixins, made fit for Dask's collections and devices' arrays.

Its `score` computes the predictions and y apart, and its `set_output` collects a lazy result. The
metrics are slow to import, so they load on first use.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from sklearn import base, get_config

from lowfold.arrays import is_lazy
from lowfold.validation import from_obs, paired_in_memory


def _kept_lazy(plain: Callable[..., Any], wrapped: Callable[..., Any]) -> Callable[..., Any]:
    """A method as scikit-learn `wrapped` it, but a Dask collection goes to the `plain` one."""

    @wraps(wrapped)
    def method(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return wrapped(self, X, *arguments, **options)
        result = plain(self, X, *arguments, **options)
        settings = getattr(self, "_sklearn_output_config", {})
        container = settings.get("transform", get_config()["transform_output"])
        if container == "default" or not hasattr(result, "chunks"):
            return result
        return result.to_dask_dataframe(columns=list(self.get_feature_names_out()))

    return method


class TransformerMixin(base.TransformerMixin, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """If `set_output` asks for a frame of any library, a Dask collection gives a Dask frame."""

    fit_transform = _kept_lazy(
        base.TransformerMixin.fit_transform.__wrapped__, base.TransformerMixin.fit_transform
    )

    def __init_subclass__(cls, **options: Any) -> None:
        own = {name: vars(cls)[name] for name in vars(cls).keys() & {"transform", "fit_transform"}}
        super().__init_subclass__(**options)
        for name, plain in own.items():
            setattr(cls, name, _kept_lazy(plain, getattr(cls, name)))


def _scored(model: Any, X: Any, y: Any, weights: Any) -> list[Any]:
    y, weights = from_obs(X, y), from_obs(X, weights)
    return paired_in_memory(model.predict(X), y, weights)


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        from sklearn.metrics import r2_score

        predictions, y, weights = _scored(self, X, y, sample_weight)
        return float(r2_score(y, predictions, sample_weight=weights))


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        from sklearn.metrics import accuracy_score

        predictions, y, weights = _scored(self, X, y, sample_weight)
        return float(accuracy_score(y, predictions, sample_weight=weights))
