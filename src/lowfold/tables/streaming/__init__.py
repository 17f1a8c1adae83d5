"""A table larger than memory: its parts in temporary files, a sample of them, and Dask's tasks."""

from lowfold.tables.streaming.spill import Spill, Spilled
from lowfold.tables.streaming.survey import draw_sample
from lowfold.tables.streaming.tasks import collection, each

__all__ = ["Spill", "Spilled", "collection", "draw_sample", "each"]
