"""Choose the solver by the family and the number of groupings."""

from lowfold.variational.mixed import crossed, independent, plain
from lowfold.variational.mixed.families import Gaussian
from lowfold.variational.mixed.problem import MixedProblem, Solution


def solve(
    problem: MixedProblem,
    *,
    reml: bool = False,
    refine: bool = True,
    tol: float = 1e-6,
    max_iter: int = 200,
) -> Solution:
    """Fit to within `tol` nats. Only a Gaussian model has a restricted likelihood."""
    n_terms = len(problem.terms)
    if not isinstance(problem.family, Gaussian):
        solver = plain if n_terms == 0 else independent if n_terms == 1 else crossed
        return solver.solve(problem, refine=refine, tol=tol, max_iter=max_iter)
    if n_terms > 1:
        return crossed.solve_gaussian(problem, reml=reml, refine=refine, tol=tol, max_iter=max_iter)
    solver = independent if n_terms else plain
    return solver.solve_gaussian(problem, reml=reml, tol=tol, max_iter=max_iter)
