"""Tables that are read a part at a time: from Dask, from a memory map, or on a device."""

from lowfold.partitions.mixins import ClassifierMixin, RegressorMixin, TransformerMixin
from lowfold.partitions.outputs import by_rows
from lowfold.partitions.table import Partitions, is_partitioned

__all__ = [
    "ClassifierMixin",
    "Partitions",
    "RegressorMixin",
    "TransformerMixin",
    "by_rows",
    "is_partitioned",
]
