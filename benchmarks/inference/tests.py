"""The level, power and cost of `effect_test` and `compare_groups`."""

import numpy as np

from benchmarks.harness import THREAD_COUNTS, benchmark, measure, row, simulate
from lowfold import (
    GlobalFrechetRegression,
    LocalFrechetRegression,
    compare_groups,
    effect_test,
    spaces,
)

N_NULL, N_POWER = 2000, 200
SCORES = np.linspace(-2, 2, 20)


def distributions(signal, noise):
    return signal[:, None] + noise[:, :1] + (3 + np.tanh(noise[:, 1:2])) * SCORES


def directions(signal, noise):
    """Points about the equator, whose Fréchet mean is at longitude 0.3 × signal."""
    longitude, latitude = 0.3 * signal + 0.2 * noise[:, 0].clip(-5, 5), 0.2 * noise[:, 1]
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


SPACES = {"flat": (spaces.Wasserstein(), distributions), "curved": (spaces.Sphere(), directions)}
DESIGNS = ["independent", "unequal spread", "within groups", "between groups"]


def study(design, rng):
    """Three predictors with correlation 0.6, noise and groups: 100 rows, or 30 groups of 1 to 8.

    In all but the first design the noise grows with the first predictor.
    """
    grouped = design.endswith("groups")
    units = np.repeat(np.arange(30), rng.integers(1, 9, 30)) if grouped else np.arange(100)

    def normal(width, shared):
        common = rng.normal(size=(units.max() + 1, width))[units]
        return shared**0.5 * common + (1 - shared) ** 0.5 * rng.normal(size=common.shape)

    X = normal(3, 0.5)
    if design == "between groups":
        X[:, :2] = normal(2, 1)
    X = X @ np.linalg.cholesky(0.4 * np.eye(3) + 0.6).T
    spread = 1 if design == "independent" else 0.4 + 0.7 * np.abs(X[:, :1])
    return X, normal(2, 0.6) * spread, units if grouped else None


def effect_pvalue(kind, space, design, test, seed, size=0.0, shape=np.positive):
    X, noise, groups = study(design, np.random.default_rng(seed))
    space, respond = SPACES[space]
    signal = size * shape(X[:, 0])
    if test == "partial":
        curve = np.sin(2 * X[:, 1]) + 0.3 * X[:, 1] * X[:, 2]
        signal = signal + 0.5 * X[:, 2] + (0.5 * X[:, 1] if kind == "global" else curve)
    model = (GlobalFrechetRegression if kind == "global" else LocalFrechetRegression)(space)
    features, y = 0 if test == "partial" else None, respond(signal, noise)
    return effect_test(model, X, y, features, groups, n_resamples=199, random_state=seed).pvalue


def anova_pvalues(space, design, seed, shift=0.0, ratio=1.0):
    rng = np.random.default_rng(seed)
    space, respond = SPACES[space]
    grouped = design.endswith("groups")
    units = np.repeat(np.arange(24), rng.integers(2, 6, 24)) if grouped else np.arange(60)
    labels = np.digitize(units, [15, 35]) if not grouped else units % 3
    if design == "within groups":
        labels = rng.integers(3, size=len(units))
    noise = (rng.normal(size=(60, 2))[units] + rng.normal(size=(len(units), 2))) / 2**0.5
    y = respond(shift * (labels == 0), noise * np.where(labels == 0, ratio, 1)[:, None])
    result = compare_groups(y, labels, space, units, n_resamples=39, random_state=seed)
    return result.pvalue, result.asymptotic_pvalue


def entry_pvalue(design, seed):
    """The least adjusted p-value among the entries of a network that the predictor leaves alone."""
    rng = np.random.default_rng(seed)
    X, noise, groups = study(design, rng)
    edges = 30 + X[:, 1, None, None] + noise[:, :1, None] * rng.normal(size=(8, 8))
    edges = edges + rng.normal(size=edges.shape)
    edges[:, 1, 0] += X[:, 0]
    edges = np.tril(edges.clip(0), -1)
    edges = edges + edges.mT
    y = np.eye(8) * edges.sum(axis=2, keepdims=True) - edges
    model = GlobalFrechetRegression(spaces.GraphLaplacian())
    entries = effect_test(model, X, y, 0, groups, n_resamples=199, random_state=seed).entries
    return entries.query("row > 1")["adjusted_pvalue"].min()


def rejections(function, settings, count, *effect):
    pvalues = np.array(simulate(function, [(*settings, seed, *effect) for seed in range(count)]))
    return np.where(np.isnan(pvalues[0]), np.nan, np.mean(pvalues <= 0.05, axis=0)).tolist()


def levels(kind, space):
    print(f"\nRejections at 5% of {N_NULL} true nulls: {kind}, {space}. Goal: 0.035 to 0.065")
    row("", "all predictors", "one of three")
    for design in DESIGNS:
        cases = [(kind, space, design, test) for test in ("all", "partial")]
        row(design, *(rejections(effect_pvalue, case, N_NULL) for case in cases))


@benchmark("inference-accuracy-level-global-flat")
def global_flat():
    """False rejections by the linear test, for distributions."""
    levels("global", "flat")


@benchmark("inference-accuracy-level-global-curved")
def global_curved():
    """False rejections by the linear test, for points on a sphere."""
    levels("global", "curved")


@benchmark("inference-accuracy-level-local-flat")
def local_flat():
    """False rejections by the curved test, for distributions."""
    levels("local", "flat")


@benchmark("inference-accuracy-level-local-curved")
def local_curved():
    """False rejections by the curved test, for points on a sphere."""
    levels("local", "curved")


@benchmark("inference-accuracy-entries")
def entries():
    """Family-wise error among a network's entries."""
    print(f"\nFamily-wise error at 5% over 33 unaffected entries, in {N_NULL // 2} studies")
    for design in DESIGNS:
        row(design, rejections(entry_pvalue, (design,), N_NULL // 2))


@benchmark("inference-accuracy-power")
def power():
    """Power against straight and curved effects."""
    sizes = [0.2, 0.4, 0.8]
    print(f"\nPower at 5% of the partial test, in {N_POWER} studies of 100 rows")
    row("space", "effect", "model", *sizes)
    for space in SPACES:
        for name, shape in [("x", np.positive), ("2 cos 2x", lambda x: 2 * np.cos(2 * x))]:
            for kind in ("global", "local"):
                case = (kind, space, "independent", "partial")
                powers = [rejections(effect_pvalue, case, N_POWER, size, shape) for size in sizes]
                row(space, name, kind, *powers)


@benchmark("inference-accuracy-anova")
def anova():
    """The level and power of the Fréchet analysis of variance."""
    print(f"\nRejections at 5% of {N_NULL // 2} true nulls. Goal: 0.035 to 0.065")
    row("", "", "permutation", "χ² limit")
    for space in SPACES:
        for design in ["independent", "within groups", "between groups"]:
            row(space, design, *rejections(anova_pvalues, (space, design), N_NULL // 2))
    print(f"Power in {N_POWER} studies, where 15 of 60 distributions differ")
    for effect in [(0.5, 1), (1, 1), (1.5, 1), (0, 1.5), (0, 2)]:
        found = rejections(anova_pvalues, ("flat", "independent"), N_POWER, *effect)
        row(f"shift {effect[0]}", f"spread × {effect[1]}", found[0])


@benchmark("inference-speed-effect-test")
def speed():
    """The cost of a test, in fits."""
    print("\n999 resamples against one global fit, with 5 predictors. Goal: under 100 fits")
    rng = np.random.default_rng(0)
    for space, n in [
        ("Wasserstein", 100),
        ("Wasserstein", 2000),
        ("Wasserstein", 50_000),
        ("PowerEuclidean", 100),
        ("PowerEuclidean", 5000),
    ]:
        X = rng.normal(size=(n, 5))
        if space == "Wasserstein":
            y = np.sort(rng.normal(size=(n, 100)))
        else:
            factors = rng.normal(size=(n, 20, 30))
            y = factors @ factors.mT
        model = GlobalFrechetRegression(getattr(spaces, space)())
        for threads in THREAD_COUNTS:
            fit = measure(lambda m=model, X=X, y=y: m.fit(X, y), threads, 0.3)[1]
            test = measure(lambda m=model, X=X, y=y: effect_test(m, X, y), threads, 0.3)[1]
            row(
                space,
                f"{n} rows",
                f"{threads} thread(s)",
                f"{test:.3g} s",
                f"{test / fit:.0f} fits",
            )
