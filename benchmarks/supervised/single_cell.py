"""Simulated single-cell counts: memory, time and accuracy on a large sparse matrix."""

import time
import tracemalloc

import numpy as np
from scipy import sparse
from sklearn import decomposition
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import benchmark, row
from lowfold import PCA, SIR, AdditiveIndexClassifier, AdditiveIndexRegressor, GradientLearning


def cells(n, p, n_markers=100, fold=2.5, seed=0):
    """Log counts at 5% density, of ten types whose shares fall from 33% to 1%.

    Each type raises `n_markers` genes. Depth and four programmes, which are unrelated to the type,
    move many more.
    """
    rng, shares = np.random.default_rng(seed), 0.68 ** np.arange(10)
    base, types = rng.lognormal(0, 1.3, p), rng.choice(10, n, p=shares / shares.sum())
    lifts = np.zeros((10, p), np.float32)
    for lift in lifts:
        lift[rng.choice(p, n_markers, False)] = np.log(fold) * rng.uniform(0.5, 1.5, n_markers)
    lifts += np.log(0.052 * base / base.mean())
    programmes = rng.normal(0, 0.5, (4, p)) * (rng.random((4, p)) < 0.1)
    programmes, parts = np.vstack([programmes, np.full(p, 0.3)], dtype=np.float32), []
    for own in np.array_split(types, -(-n // 500)):
        rates = np.exp(lifts[own] + rng.standard_normal((len(own), 5), np.float32) @ programmes)
        places = np.flatnonzero(rng.standard_exponential(rates.shape, np.float32) < rates)
        values = np.log1p(1 + rng.poisson(rates.ravel()[places] / 2)).astype(np.float32)
        parts.append(sparse.csr_matrix((values, np.divmod(places, p)), rates.shape))
    return sparse.vstack(parts, "csr"), types


def report(name, X, work):
    """Print the CPU time, and the peak of the arrays, X among them, as a multiple of X."""
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    tracemalloc.start()
    start, result = time.process_time(), work()
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row(name, f"{seconds:.1f} s", f"{1 + peak / size:.2f} × {size / 1e6:.0f} MB")
    return result


def classify(n, p, with_peer=False, **signal):
    X, y = cells(n + 5000, p, **signal)
    (X, new), (y, truth) = (X[:n], X[n:]), (y[:n], y[n:])
    print(f"\n{n:,} × {p:,} at {X.nnz / n / p:.1%}, {signal}")
    pca = PCA(50)
    scores = report("PCA(50)", X, lambda: pca.fit_transform(X))
    if with_peer:
        report("scikit-learn's", X, lambda: decomposition.PCA(50).fit_transform(X))
    model = AdditiveIndexClassifier()
    report("classifier", X, lambda: model.fit(X, y).predict(X))
    rival = LogisticRegression(max_iter=500).fit(scores, y)
    row(
        "accuracy",
        model.score(new, truth),
        "PCA + logistic",
        rival.score(pca.transform(new), truth),
    )


@benchmark("single-cell-full")
def full():
    """100,000 cells × 20,000 genes. Goal: within three times the matrix's memory."""
    classify(100_000, 20_000, fold=2.0)


@benchmark("single-cell-signals")
def signals():
    """Few strong markers, or many weak ones. Goal: the accuracy of logistic regression on PCs."""
    for n_markers, fold in (10, 10.0), (100, 2.5), (2000, 1.5):
        classify(10_000, 10_000, with_peer=n_markers == 100, n_markers=n_markers, fold=fold)


@benchmark("single-cell-noise")
def noise():
    """How often y that is unrelated to 1,500 × 3,000 counts is said to have structure. Goal: 5%."""
    X, found = cells(1500, 3000)[0], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels, numbers = rng.choice(3, 1500, p=[0.8, 0.18, 0.02]), rng.lognormal(size=1500)
        models = [AdditiveIndexClassifier(), SIR(), AdditiveIndexRegressor(), GradientLearning()]
        pairs = zip(models, [labels, labels, numbers, numbers], strict=True)
        found.append([model.fit(X, y).structure_found_ for model, y in pairs])
    for model, count in zip(models, np.sum(found, axis=0), strict=True):
        row(type(model).__name__, f"{count} of {len(found)}")
