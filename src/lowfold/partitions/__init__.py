"""Passes over the rows of a table, whether it is in memory, in a map, in Dask or on a device."""

from lowfold.partitions.limits import is_partitioned, is_small, is_streamed, max_sample_rows
from lowfold.partitions.mixins import ClassifierMixin, RegressorMixin, TransformerMixin
from lowfold.partitions.outputs import by_rows
from lowfold.partitions.sampling import sample_rows
from lowfold.partitions.table import Partitions

__all__ = [
    "ClassifierMixin",
    "Partitions",
    "RegressorMixin",
    "TransformerMixin",
    "by_rows",
    "is_partitioned",
    "is_small",
    "is_streamed",
    "max_sample_rows",
    "sample_rows",
]
