"""Mixed models with one grouping column, whose likelihood is a product over groups."""

from lowfold.variational.mixed.independent.gaussian import solve_gaussian
from lowfold.variational.mixed.independent.solver import solve

__all__ = ["solve", "solve_gaussian"]
