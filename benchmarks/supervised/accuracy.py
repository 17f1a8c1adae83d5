"""How well gradient learning recovers directions, their number, and gradients."""

import json

import numpy as np

from benchmarks.harness import Unavailable, benchmark, row, shared_file, simulate
from benchmarks.supervised import problems
from benchmarks.supervised.peers import mave
from benchmarks.supervised.problems import reference_problem, subspace_error, unseen_problem
from lowfold import GradientLearning


def our_error(draw, name, n, seed):
    X, y, truth = draw(name, n, seed)
    return subspace_error(GradientLearning(truth.shape[1]).fit(X, y).components_.T, truth)


def mave_error(draw, name, n, seed):
    X, y, truth = draw(name, n, seed)
    return subspace_error(mave(X, y, truth.shape[1], repeats=0).answer, truth)


def error_table(draw, names, recorded=None):
    row("problem", "lowfold", "MAVE", "ratio")
    ratios = []
    for name in names:
        cases = [(draw, name, 400, seed) for seed in range(10)]
        try:
            theirs = recorded[name] if recorded else np.mean(simulate(mave_error, cases))
        except Unavailable:
            theirs = np.nan
        ours = np.mean(simulate(our_error, cases))
        ratios.append(ours / theirs)
        row(name, ours, theirs, ratios[-1])
    row("geometric mean", "", "", np.exp(np.mean(np.log(ratios))))
    if np.isnan(ratios).any():
        print("MAVE is not installed")


@benchmark("gradient-reference")
def reference_errors():
    """Subspace error at n = 400 over ten draws. Goal: at most 0.55 of MAVE's, and none above 1."""
    recorded = json.loads(shared_file("reference/subspace_errors.json").read_text())
    error_table(reference_problem, problems.reference_names(), recorded["errors"]["meanMAVE"])
    for n, goal in [(200, 0.95), (400, 0.99)]:
        errors = simulate(our_error, [(reference_problem, "roll", n, seed) for seed in range(10)])
        print(f"Swiss-roll accuracy at n = {n}: {1 - np.mean(errors):.4f} (goal {goal})")


@benchmark("gradient-unseen")
def unseen_errors():
    """The same on problems that played no part in the design. Goal: at most 0.7 of MAVE's."""
    error_table(unseen_problem, problems.UNSEEN)


@benchmark("gradient-further")
def further_errors():
    """The same on eight more problems that were used in the design."""
    error_table(unseen_problem, problems.FURTHER)


def dimension_outcome(draw, name, seed):
    X, y, truth = draw(name, 400, seed)
    reducer = GradientLearning().fit(X, y)
    shuffled = GradientLearning().fit(X, np.random.default_rng(seed).permutation(y))
    right = reducer.structure_found_ and reducer.n_components_ == truth.shape[1]
    return right, shuffled.structure_found_


@benchmark("gradient-dimension")
def dimension():
    """Shares of 50 draws each. Goals: dimension right in 92%, structure in shuffled y in 5%."""
    families = [
        (unseen_problem, lambda: problems.UNSEEN),
        (unseen_problem, lambda: problems.FURTHER),
        (reference_problem, problems.reference_names),
    ]
    for draw, names in families:
        row(draw.__name__, "right", "false structure")
        shares = []
        for name in names():
            cases = [(draw, name, seed) for seed in range(1000, 1050)]
            shares.append(np.mean(simulate(dimension_outcome, cases), axis=0))
            row(name, *shares[-1])
        row("all", *np.mean(shares, axis=0))


def manifold_error(refine, n, p, seed):
    X, values, frames, truth = problems.manifold_problem(n + 500, p, seed)
    y = values[:n] + 0.05 * np.random.default_rng(seed).normal(size=n)
    estimate = (
        frames[n:] @ GradientLearning(refine=refine).fit(X[:n], y).gradients(X[n:])[..., None]
    )
    return np.linalg.norm(estimate[..., 0] - truth[n:]) / np.linalg.norm(truth[n:])


@benchmark("gradient-manifold")
def manifold():
    """Relative error of the gradient along a surface. Goal: falls with n, does not grow with p."""
    sizes = (3, 10, 30, 100, 300)
    for refine in (True, False):
        row(f"refine={refine}", *(f"p = {p}" for p in sizes))
        for n in (100, 400, 1600):
            cases = [(refine, n, p, seed) for p in sizes for seed in range(6)]
            row(f"n = {n}", *np.reshape(simulate(manifold_error, cases), (-1, 6)).mean(axis=1))
