"""Mixed models with several grouping columns, nested or crossed."""

from lowfold.variational.mixed.crossed.gaussian import solve_gaussian
from lowfold.variational.mixed.crossed.solver import solve

__all__ = ["solve", "solve_gaussian"]
