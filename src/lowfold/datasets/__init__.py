"""A small real table and a generator with a known answer, for examples and tests."""

from lowfold.datasets.concrete import load_concrete
from lowfold.datasets.swiss_roll import make_swiss_roll

__all__ = ["load_concrete", "make_swiss_roll"]
