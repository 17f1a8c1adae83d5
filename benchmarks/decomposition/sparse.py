"""Sparse PCA beside its peers. Each figure is the total adjusted variance, so higher is better."""

import time
from functools import partial

import numpy as np
from sklearn import decomposition

from benchmarks.harness import (
    THREAD_COUNTS,
    SelfTimed,
    Unavailable,
    benchmark,
    measure,
    row,
    shared_file,
)
from benchmarks.r_peers import run_r
from lowfold import SparsePCA


def adjusted_share(X, loadings):
    centred = X - X.mean(axis=0)
    scores = centred @ (loadings / np.linalg.norm(loadings, axis=1, keepdims=True)).T
    return np.sum(np.linalg.qr(scores, mode="r").diagonal() ** 2) / np.sum(centred**2)


def components(model, X):
    return model.fit(X).components_


def elasticnet(X, sparse, para):
    """One run, timed inside R. The peers take seconds, so a warm-up would add nothing."""
    fit = f'spca(X, K = length(para), para = para, type = "predictor", sparse = "{sparse}")'
    call = f"seconds <- system.time(fit <- {fit})[[3]]; rbind(t(fit$loadings), seconds)"
    answer = run_r("elasticnet", call, repeats=0, X=X, para=para).answer
    return SelfTimed(answer[:-1], answer[-1, 0])


def scikit_learn(X, alpha):
    model = decomposition.SparsePCA(3, alpha=alpha, method="cd", random_state=0)
    start = time.perf_counter()
    return SelfTimed(components(model, X), time.perf_counter() - start)


def report(label, name, X, loadings, seconds, ours):
    counts = "/".join(map(str, np.count_nonzero(loadings, axis=1)))
    ratio = f"{seconds / ours:.1f}× ours" if name != "lowfold" else ""
    share = f"adjusted variance {adjusted_share(X, loadings):.3%}"
    row(label, name, f"{seconds:.3g} s", ratio, f"{counts} non-zeros,", share)


def race(X, name, peer, model=None):
    """Time a peer and lowfold, which unless a `model` is given keeps as many non-zeros."""
    for threads in THREAD_COUNTS:
        try:
            theirs, their_seconds = measure(peer, threads, budget=0.5)
        except Unavailable as reason:
            row("", name, f"skipped: {reason}")
            return
        ours = model or SparsePCA(len(theirs), n_nonzero=np.count_nonzero(theirs, axis=1))
        loadings, seconds = measure(partial(components, ours, X), threads, budget=0.5)
        report(f"{threads} thread(s)", "lowfold", X, loadings, seconds, seconds)
        report("", name, X, theirs, their_seconds, seconds)


def planted():
    """Three factors, each on 50 of 4,000 noisy columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4000))
    X[:, :150] += np.repeat(rng.normal(size=(1000, 3)) * [1, 0.8, 0.6], 50, axis=1)
    return X


@benchmark("decomposition-speed-sparse-counts")
def counts():
    """1,000 × 4,000, with 50 non-zeros in each of 3 components. Goal: 10× elasticnet."""
    X = planted()
    race(X, "elasticnet", partial(elasticnet, X, "varnum", [50] * 3))


@benchmark("decomposition-speed-sparse-penalties")
def penalties():
    """The same, at equal penalties and ridge. Goal: 10× elasticnet."""
    X = planted()
    peer = partial(elasticnet, X, "penalty", [999] * 3)
    race(X, "elasticnet", peer, SparsePCA(3, l1=1, ridge=1e-6 / 999))


@benchmark("decomposition-speed-sparse-real")
def real_data():
    """3 components of real data, at as many non-zeros. Goal: 2× scikit-learn's method="cd"."""
    usps, golub = (np.load(shared_file(f"data/{name}.npz")) for name in ("usps", "golub"))
    genes = np.vstack([golub["X_train"], golub["X_test"]]).astype(float)
    for title, X, alpha in [
        ("USPS threes, 658 × 256", usps["X_train"][usps["y_train"] == 3].astype(float), 1),
        ("Golub, standardised, 72 × 7,129", (genes - genes.mean(axis=0)) / genes.std(axis=0), 3),
    ]:
        print(f"\n{title}")
        race(X, "scikit-learn", partial(scikit_learn, X, alpha))


@benchmark("decomposition-accuracy-sparse")
def accuracy():
    """Adjusted variance at equal counts, as a multiple of elasticnet's, on 200 × 20 data."""
    rng = np.random.default_rng(0)
    draw = rng.standard_normal
    kinds = {
        "dense mixing": lambda: draw((200, 20)) @ draw((20, 20)),
        "sparse factors": lambda: draw((200, 4)) @ (draw((4, 20)) > 0.5) + draw((200, 20)),
        "random walks": lambda: draw((200, 20)).cumsum(axis=1),
        "heavy tails": lambda: draw((200, 3)) @ draw((3, 20)) + rng.standard_t(3, (200, 20)),
    }
    row("data", "lowest", "median", "highest")
    for kind, make in kinds.items():
        ratios = []
        for _ in range(8):
            X, wanted = make(), rng.integers(2, 10, size=3)
            ours = components(SparsePCA(3, n_nonzero=wanted), X)
            theirs = elasticnet(X, "varnum", wanted).answer
            ratios.append(adjusted_share(X, ours) / adjusted_share(X, theirs))
        row(kind, *np.percentile(ratios, [0, 50, 100]))
