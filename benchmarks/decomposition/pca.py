"""The time of PCA. An error is the largest relative gap from the exact leading variances."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh
from sklearn import decomposition

from benchmarks.harness import benchmark, compare, shared_file
from lowfold import PCA


def signal_and_noise(n, p, rank):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n, rank)) / np.sqrt(np.arange(1, rank + 1))
    return factors @ rng.normal(size=(rank, p)) + rng.normal(size=(n, p))


def variances(model, X):
    return model.fit(X).explained_variance_


def bare_gram(X, count):
    """No centring and no checks: a floor on the time, and no answer."""
    return np.full(count, np.nan * (X.T @ X if len(X) > X.shape[1] else X @ X.T)[0, 0])


def race(work, X, count, solvers, goal, *, floor=False):
    centred = X.toarray() if sparse.issparse(X) else X.astype(float)
    centred = centred - centred.mean(axis=0)
    tall = centred if len(centred) > centred.shape[1] else centred.T
    exact = eigvalsh(tall.T @ tall)[::-1][:count] / (len(centred) - 1)
    peers = {
        f"sklearn {solver}": partial(variances, decomposition.PCA(count, svd_solver=solver), X)
        for solver in solvers
    }
    if floor:
        peers["Gram product"] = partial(bare_gram, X, count)
    ours = partial(variances, PCA(count), X)
    compare(work, ours, peers, lambda answer: np.abs(answer / exact - 1).max(), goal)


@benchmark("decomposition-speed-pca-tall")
def tall():
    """All the components of long tables, and of a small one."""
    X = signal_and_noise(100_000, 200, 10)
    race("100,000 × 200", X, 200, ["auto"], "within 1.3× of the Gram product", floor=True)
    race("The same plus 1e4, in float32", (X + 1e4).astype(np.float32), 200, ["auto"], "right")
    race("200 × 10", X[:200, :10].copy(), 10, ["auto"], "no more overhead than scikit-learn")


@benchmark("decomposition-speed-pca-wide")
def wide():
    """Ten components of 500 × 20,000."""
    goal = "2× scikit-learn, and exact"
    race("Signal of rank 50", signal_and_noise(500, 20_000, 50), 10, ["auto"], goal, floor=True)
    race("Noise plus 100", signal_and_noise(500, 20_000, 0) + 100, 10, ["auto"], goal)


@benchmark("decomposition-speed-pca-large")
def large():
    """Twenty components of 10,000 × 2,000, whose variances fall as 1/k."""
    X = signal_and_noise(10_000, 2000, 200)
    race("Signal of rank 200", X, 20, ["arpack"], "faster at equal accuracy")


@benchmark("decomposition-speed-pca-flat")
def flat():
    """Twenty components of 10,000 × 2,000 noise, the hardest case for an iterative solver."""
    race("Noise", signal_and_noise(10_000, 2000, 0), 20, ["arpack"], "faster at equal accuracy")


@benchmark("decomposition-speed-pca-sparse")
def counts():
    """Twenty components of the Associated Press word counts."""
    X = sparse.load_npz(shared_file("data/associated_press.npz")).astype(float)
    race("2,246 × 10,473, sparse", X, 20, ["arpack"], "exact, without densifying")
