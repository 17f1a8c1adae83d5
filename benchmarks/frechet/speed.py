"""The time and memory of Fréchet regression. An error is the largest gap from the definition."""

from functools import partial

import numpy as np
from scipy.linalg import sqrtm
from scipy.optimize import isotonic_regression, root
from scipy.stats import norm, wishart

from benchmarks.harness import benchmark, compare, cost, row
from benchmarks.r_peers import run_r
from lowfold import GlobalFrechetRegression, LocalFrechetRegression
from lowfold.spaces import AffineInvariant, LogEuclidean, PowerEuclidean, Sphere, Wasserstein


def weights(x, queries, bandwidth=np.inf):
    """Local linear weights by their textbook formula; global ones at an infinite bandwidth."""
    offsets = x - queries[:, None]
    kernel = np.exp(-((offsets / bandwidth) ** 2) / 2)
    first, second = (np.sum(kernel * offsets**k, axis=1, keepdims=True) for k in (1, 2))
    unscaled = kernel * (second - first * offsets)
    return unscaled / unscaled.sum(axis=1, keepdims=True)


def predictions(model, x, y, queries):
    return model.fit(x[:, None], y).predict(queries[:, None])


def gap_from(exact):
    return lambda answer: np.abs(answer - exact).max()


def distributions(n, rng):
    x, standard = rng.uniform(-1, 1, n), norm.ppf((np.arange(201) + 0.5) / 201)
    spreads = rng.gamma(9, (1.2 + x) / 9)
    return x, (np.sin(2 * x) + 0.3 * rng.normal(size=n))[:, None] + spreads[:, None] * standard


@benchmark("frechet-speed-wasserstein")
def wasserstein():
    """Fit 2,000 × 201 quantiles and predict 200 queries, of which some need the projection."""
    x, y = distributions(2000, np.random.default_rng(0))
    queries = np.linspace(-1.3, 1.3, 200)
    arrays = {"x": x, "y": y, "z": queries}

    def exact(bandwidth):
        return np.array([isotonic_regression(q).x for q in weights(x, queries, bandwidth) @ y])

    call = "frechetreg_univar2wass(cbind(x), y, cbind(z))"
    compare(
        "Global",
        partial(predictions, GlobalFrechetRegression(Wasserstein()), x, y, queries),
        {"fastfrechet": partial(run_r, "fastfrechet", call, "fit$Qhat", 21, **arrays)},
        gap_from(exact(np.inf)),
        "2× fastfrechet",
    )
    # LocDenReg first turns every row into a density, which takes minutes. This is its regression.
    options = 'qSup = 0:200 / 200, bw = 0.15, ker = "gauss"'
    call = f"frechet:::LocWassReg(cbind(x), y, cbind(z), list({options}))"
    compare(
        "Local, at a given bandwidth",
        partial(predictions, LocalFrechetRegression(Wasserstein(), 0.15), x, y, queries),
        {"frechet": partial(run_r, "frechet", call, "fit", 1, **arrays)},
        gap_from(exact(0.15)),
        "100× frechet",
    )


@benchmark("frechet-speed-covariance")
def covariance():
    """Global regression at power ½ of 1,000 matrices 20 × 20, with 50 queries."""
    rng = np.random.default_rng(0)
    x, queries = rng.uniform(-1, 1, 1000), np.linspace(-1, 1, 50)
    y = wishart(40, np.eye(20) / 40).rvs(1000, rng) * (2 + x)[:, None, None]
    roots = np.tensordot(weights(x, queries), [sqrtm(matrix) for matrix in y], axes=1)
    # The peer divides the predictors' covariance by n − 1, which stretching its queries undoes.
    stretched = x.mean() + (queries - x.mean()) * 1000 / 999
    call = (
        'GloCovReg(cbind(x), M = y, xout = cbind(z), optns = list(metric = "power", alpha = 0.5))'
    )
    answer = "aperm(simplify2array(fit$Mout), c(3, 1, 2))"
    compare(
        "Power ½",
        partial(predictions, GlobalFrechetRegression(PowerEuclidean(0.5)), x, y, queries),
        {"frechet": partial(run_r, "frechet", call, answer, 1, x=x, y=y.T, z=stretched)},
        gap_from(roots @ roots),
        "100× frechet",
    )


def directions(n, rng):
    x = rng.random(n)
    y = np.column_stack([np.cos(3 * x), np.sin(3 * x), x]) + 0.2 * rng.normal(size=(n, 3))
    return x, y / np.linalg.norm(y, axis=1, keepdims=True)


@benchmark("frechet-speed-sphere")
def sphere():
    """Local regression of 1,000 directions at a given bandwidth, with 20 queries."""
    x, y = directions(1000, np.random.default_rng(0))
    queries = np.linspace(0, 1, 20)

    def exact(shares):
        def stationarity(point):
            cosines = np.clip(y @ point / np.linalg.norm(point), -1, 1)
            pulls = shares / np.sinc(np.arccos(cosines) / np.pi)
            return (
                pulls @ y / (pulls @ cosines)
                - point / np.linalg.norm(point)
                + point * (point @ point - 1)
            )

        return root(stationarity, shares @ y, tol=1e-13).x

    call = 'LocSpheReg(x, y, z, optns = list(bw = 0.1, kernel = "gauss"))'
    compare(
        "Sphere",
        partial(predictions, LocalFrechetRegression(Sphere(), 0.1), x, y, queries),
        {"frechet": partial(run_r, "frechet", call, "fit$yout", 1, x=x, y=y, z=queries)},
        gap_from(np.array([exact(shares) for shares in weights(x, queries, 0.1)])),
        "100× frechet",
    )


def matrices(k, n, rng):
    x, factors = rng.random(n), rng.normal(size=(n, k, 10))
    y = factors @ factors.mT
    y[:, np.arange(k), np.arange(k)] += 10 + 10 * x[:, None]
    return x, y


@benchmark("frechet-scaling")
def scaling():
    """Seconds and peak memory to fit at the defaults and predict, on all threads."""
    row("model", "space", "responses", "queries", "seconds", "peak MB", "input MB")
    for model, space, draw, n, n_queries in [
        (LocalFrechetRegression, Wasserstein(), distributions, 200, 200),
        (LocalFrechetRegression, Wasserstein(), distributions, 2000, 200),
        (LocalFrechetRegression, None, directions, 1_000_000, 1000),
        (LocalFrechetRegression, Sphere(), directions, 100_000, 1000),
        (GlobalFrechetRegression, LogEuclidean(), partial(matrices, 200), 1000, 50),
        (LocalFrechetRegression, LogEuclidean(), partial(matrices, 200), 1000, 50),
        (GlobalFrechetRegression, AffineInvariant(), partial(matrices, 10), 500, 100),
        (GlobalFrechetRegression, AffineInvariant(), partial(matrices, 200), 1000, 1),
    ]:
        x, y = draw(n, np.random.default_rng(0))
        queries = np.linspace(x.min(), x.max(), n_queries)
        seconds, peak = cost(partial(predictions, model(space), x, y, queries))
        names = (
            model.__name__.removesuffix("FrechetRegression"),
            repr(space or "Euclidean").strip("'()"),
        )
        row(*names, " × ".join(map(str, y.shape)), n_queries, seconds, peak, y.nbytes / 1e6)
