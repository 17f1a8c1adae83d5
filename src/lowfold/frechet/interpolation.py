"""Polynomial interpolation of the Fréchet means of many queries in few predictors.

A global fit's mean is an analytic function of the query, so polynomials reach it to the search's
own precision. Their nodes are queries, and so no search is wasted if they do not.
"""

from collections.abc import Callable, Iterator
from math import comb

import numpy as np
from scipy.linalg import lu, qr, solve_triangular

from lowfold.numerics.parallel import map_rows
from lowfold.spaces import CurvedSpace, Means
from lowfold.spaces.stacks import averages, lengths

# Two successive degrees must predict their new nodes to this share of the means' spread. The
# polynomial that is then used is of two degrees more.
_TOLERANCE = 1e-8
# By the least degree, any outlying query at which the mean bends sharply has become a node.
_LEAST_DEGREE, _USUAL_DEGREE, _MAX_DEGREE = 5, 8, 30
_MAX_NODES, _MAX_QUERIES = 600, 4096

# From the numbers of some queries to their means.
MeanSolver = Callable[[np.ndarray], Means]


def interpolated_means(
    space: CurvedSpace, search: MeanSolver, queries: np.ndarray, chosen: np.ndarray
) -> Means:
    """The same as ``search(chosen)``, for means that depend smoothly on the rows of `queries`."""
    usual = comb(queries.shape[1] + _USUAL_DEGREE, _USUAL_DEGREE)
    # With positive curvature, a mean may leap from one minimum to another between two nodes.
    if np.isfinite(space.cut_distance) or not 1 < usual <= min(len(chosen) / 4, _MAX_NODES):
        return search(chosen)
    runs = np.array_split(chosen, -(-len(chosen) // _MAX_QUERIES))
    return Means.joined([_of_run(space, search, queries[run], run) for run in runs])


def _of_run(
    space: CurvedSpace, search: MeanSolver, queries: np.ndarray, chosen: np.ndarray
) -> Means:
    parts: list[Means] = []
    errors, n_known = [], 0
    for degree, (nodes, basis) in enumerate(_newton_bases(queries)):
        parts.append(search(chosen[nodes[n_known:]]))
        if not (parts[-1].converged.all() and parts[-1].unique.all()):
            break
        lifted = space.lift(Means.joined(parts).points)
        tangents = space.log(lifted[:1], lifted)
        inverse = solve_triangular(basis[nodes], np.eye(len(nodes)), lower=True)
        coefficients = averages(inverse, tangents)
        # A coefficient is what the earlier polynomials missed at its node.
        errors.append(lengths(coefficients[n_known:]).max())
        n_known = len(nodes)
        if degree >= _LEAST_DEGREE and max(errors[-2:]) <= _TOLERANCE * lengths(tangents).max():
            return Means.exact(_exp_from(space, lifted[:1], averages(basis, coefficients)))
    others = np.setdiff1d(np.arange(len(chosen)), nodes)
    parts += [search(chosen[others])] if others.size else []
    return Means.joined(parts).take(np.argsort(np.append(nodes, others)))


def _exp_from(space: CurvedSpace, centre: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """The points to which the `tangents` lead from a stack of one lifted `centre`."""
    return map_rows(
        lambda steps: space.lower(space.exp(centre.repeat(len(steps), 0), steps), centre[0]),
        tangents,
    )


def _newton_bases(queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each degree, the queries that are nodes, and a basis of polynomials at all the queries.

    Each polynomial is 0 at the earlier nodes, and its own node is where it is largest (a discrete
    Leja point). So a new node is where the polynomials so far are least to be trusted.
    """
    centred = queries - queries.mean(axis=0)
    nodes = np.array([lengths(centred).argmin()])
    basis = newest = np.ones((len(queries), 1))
    for _ in range(_MAX_DEGREE):
        yield nodes, basis
        products = (newest[:, :, None] * centred[:, None]).reshape(len(queries), -1)
        products /= np.maximum(np.abs(products).max(axis=0), np.finfo(float).tiny)
        products -= basis @ solve_triangular(basis[nodes], products[nodes], lower=True)
        products[nodes] = 0
        # Products repeat each other, and an indicator's square is nothing new.
        axes, triangle, _ = qr(products, mode="economic", pivoting=True)
        count = np.count_nonzero(np.abs(np.diag(triangle)) > 1e-7)
        if count == 0 or len(nodes) + count > min(len(queries) / 2, _MAX_NODES):
            return
        places, lower, _ = lu(axes[:, :count], p_indices=True)
        newest = lower[places]
        nodes, basis = np.append(nodes, np.argsort(places)[:count]), np.hstack([basis, newest])
