"""The speed, accuracy and calibration of the Bayesian mixture of inverses."""

import warnings
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import benchmark, compare, cost, row, shared_file, simulate
from benchmarks.r_peers import run_r
from benchmarks.supervised.mixture_problems import (
    dense_index,
    from_model,
    shuffled,
    single_index,
    some_kinds,
    swiss_roll,
    wide_tables,
    xor_clusters,
)
from benchmarks.supervised.problems import subspace_error
from lowfold import BayesianMixtureOfInverses
from lowfold.datasets import make_swiss_roll


def fit(X, y, d, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # R-hat is printed instead
        return BayesianMixtureOfInverses(d, **settings).fit(X, y)


def outcome(problem, seed):
    X, y, truth = problem(seed)
    model = fit(X, y, truth.shape[1])
    is_covered = model.distance_to(truth) <= model.credible_radius(0.95)
    accuracy = 1 - subspace_error(model.components_.T, truth)
    return accuracy, is_covered, model.structure_found_, model.converged_, model.n_guarded_ > 0


def report(problems, n_seeds):
    row("problem".ljust(28), "accuracy", "least", "95% covers", "found", "converged", "guarded")
    for name, problem in problems.items():
        results = np.array(simulate(outcome, [(problem, seed) for seed in range(n_seeds)]))
        row(name.ljust(28), results[:, 0].mean(), results[:, 0].min(), *results.mean(axis=0)[1:])


@benchmark("mixture-speed-mave")
def against_mave():
    """Four chains with the dimension given. Goal: R-hat under 1.05, and 400 effective draws."""
    X, y, truth = make_swiss_roll(400)
    call = 'mave.compute(x, y, method = "csMAVE")'
    compare(
        "Swiss roll, 400 × 10",
        lambda: fit(X, y, 3).components_.T,
        {"csMAVE": partial(run_r, "MAVE", call, "fit$dir[[3]]", x=X, y=y)},
        partial(subspace_error, truth=truth),
        "2× csMAVE",
    )
    row("seed", "R-hat", "effective draws")
    for seed in range(5):
        model = fit(*swiss_roll(400, 10, seed)[:2], 3)
        row(seed, model.r_hat_, model.effective_sample_size_)


@benchmark("mixture-speed-scaling")
def scaling():
    """Seconds and peak memory with a fifth of the draws. Goal: linear in the rows."""
    row("rows", "seconds", "peak MB")
    for n in (2000, 20_000):
        X, y, _ = make_swiss_roll(n)
        row(n, *cost(partial(fit, X, y, 3, n_draws=50, max_r_hat=None)))


@benchmark("mixture-accuracy-swiss-roll")
def accuracy():
    """Twenty data sets each. Goals: 0.90 at 100 rows, 0.98 at 200, and 0.98 on XOR clusters."""
    problems = {f"Swiss roll, {n} × 10": partial(swiss_roll, n, 10) for n in (100, 200)}
    problems["the last, y shuffled"] = partial(shuffled, partial(swiss_roll, 200, 10))
    report({**problems, "XOR clusters": xor_clusters}, 20)


@benchmark("mixture-accuracy-faults")
def faults():
    """Ten data sets each, of an easy problem whose X or y breaks the model. Goal: above 0.95."""
    names = ["none", "binary", "rare binary", "7% binary", "bimodal", "skewed", "curved"]
    names += ["relevant binary", "outliers", "Cauchy y"]
    report({name: partial(single_index, name) for name in names}, 10)


@benchmark("mixture-accuracy-wide")
def wide():
    """Twenty data sets each."""
    problems = {f"Swiss roll, 100 × {p}": partial(swiss_roll, 100, p) for p in (34, 100)}
    problems["the last, y shuffled"] = partial(shuffled, partial(swiss_roll, 100, 100))
    report({**problems, "dense, 100 × 100": partial(dense_index, 100, 100)}, 20)


@benchmark("mixture-accuracy-coverage-classes")
def coverage_for_classes():
    """200 data sets from the model. Goal: the 95% radius covers in 92–98%."""
    report({"two classes": partial(from_model, "classes")}, 200)


@benchmark("mixture-accuracy-coverage-continuous")
def coverage_for_numbers():
    """200 data sets from the model. Goal: the 95% radius covers in 92–98%."""
    report({"continuous": partial(from_model, "continuous")}, 200)


def subgroup_agreement(X, kinds):
    model = fit(X, kinds == 0, 1, n_chains=1, n_draws=30, max_r_hat=None)
    return adjusted_rand_score(kinds, model.clusters_)


@benchmark("mixture-accuracy-subgroups")
def subgroups(n_seeds=20):
    """The adjusted Rand index of `clusters_` in wide tables, told only one kind from the others."""
    row("table", "three kinds", "two kinds")
    for name, table in wide_tables().items():
        cases = [[some_kinds(*table, count, seed) for seed in range(n_seeds)] for count in (3, 2)]
        row(name, *(np.mean(simulate(subgroup_agreement, each)) for each in cases))


@benchmark("mixture-accuracy-golub")
def golub():
    """Told only ALL against AML: B-cell against T-cell by the nearest row in two directions."""
    data = np.load(shared_file("data/golub.npz"))
    both = [np.concatenate([data[f"{name}_train"], data[f"{name}_test"]]) for name in "Xy"]
    row("rows", "B or T right", "3-means ARI", "clusters_ ARI", "test error")
    for X, kinds in (data["X_train"], data["y_train"]), both:
        model, is_all = fit(X, kinds == "AML", 1), kinds != "AML"
        view = (X - model.mean_) @ model.structure_components_.T
        nearest = KNeighborsClassifier(1)
        right = cross_val_score(nearest, view[is_all], kinds[is_all], cv=LeaveOneOut()).mean()
        labels = KMeans(3, n_init=10, random_state=0).fit_predict(view), model.clusters_
        error = np.mean(model.predict(data["X_test"]) != (data["y_test"] == "AML"))
        agreements = [adjusted_rand_score(kinds, found) for found in labels]
        row(len(X), right, *agreements, error if len(X) == 38 else "")
