"""Mixed models with crossed terms: speed, coverage, and bias on sparse binary data."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import Unavailable, benchmark, compare, cost, row, simulate
from benchmarks.r_peers import run_r
from lowfold import MixedModel

FORMULA = "y ~ x + w + (1 | a) + (1 | b)"
COEF = np.array([-0.5, 0.5, 0.3])

# One row of β, its standard errors and the two standard deviations for each data set.
LME4 = """
t(apply(data, 1, function(rows) {{
  d <- setNames(data.frame(rows), c("y", "x", "w", "a", "b"))
  m <- suppressMessages(suppressWarnings({function}({formula}, d, {option})))
  c(fixef(m), sqrt(diag(as.matrix(vcov(m)))), sqrt(unlist(VarCorr(m)[c("a", "b")])))
}}))
"""


def draw(family, n, levels, deviations, seed):
    """Rows in random cells. The covariate `w` is constant within each level of `b`."""
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(count, size=n) for count in levels)
    x, w = rng.normal(size=n), rng.normal(size=levels[1])[b]
    eta = COEF[0] + COEF[1] * x + COEF[2] * w
    for codes, count, deviation in zip((a, b), levels, deviations, strict=True):
        eta += deviation * rng.normal(size=count)[codes]
    if family == "gaussian":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return pd.DataFrame({"y": y, "x": x, "w": w, "a": a, "b": b})


def ours(frame, family, refine=True):
    model = MixedModel(FORMULA, family=family, refine=refine).fit(frame)
    variances = [np.asarray(model.random_covariances_[name])[0, 0] for name in "ab"]
    return np.r_[model.coef_, model.standard_errors_, np.sqrt(variances)]


def lme4(frames, family, repeats=0):
    is_gaussian = family == "gaussian"
    call = LME4.format(
        function="lmer" if is_gaussian else "glmer",
        formula=FORMULA,
        option="REML = FALSE" if is_gaussian else f"family = {family}",
    )
    return run_r("lme4", call, repeats=repeats, data=np.array(frames, float))


def replicate(family, n, levels, deviations, seed, refine=True):
    return ours(draw(family, n, levels, deviations, seed), family, refine)


def report(name, fits):
    fits = np.array(fits)
    covered = np.abs(fits[:, :3] - COEF) < 1.96 * fits[:, 3:6]
    means, errors = fits.mean(axis=0), fits.std(axis=0) / np.sqrt(len(fits))
    figures = [f"{means[j]:.3f} ± {errors[j]:.3f}" for j in (1, 6, 7)]
    row(name, len(fits), *figures, *(f"{share:.1%}" for share in covered.mean(axis=0)))


def heading():
    row("", "data sets", "x (true 0.5)", "SD of a", "SD of b", "covers 1", "covers x", "covers w")


@benchmark("variational-speed-crossed")
def speed():
    """Crossed intercepts. The error is the largest in the two standard deviations."""

    def error(fit):
        return np.abs(np.ravel(fit)[6:] - (1, 0.5)).max()

    for family in "gaussian", "poisson":
        frame = draw(family, 4000, (400, 100), (1, 0.5), 0)
        compare(
            f"{family}, 4,000 rows, 400 × 100 levels",
            lambda frame=frame, family=family: ours(frame, family),
            {"lme4": lambda frame=frame, family=family: lme4([frame], family, repeats=1)},
            error,
            "faster than lme4",
        )
    print("\n100,000 rows, 5,000 × 2,000 levels. Goal: seconds, in linear memory")
    for family in "gaussian", "poisson", "binomial":
        frame = draw(family, 100_000, (5000, 2000), (1, 0.5), 0)
        fits = []
        seconds, megabytes = cost(lambda f=frame, k=family, fits=fits: fits.append(ours(f, k)))
        row(family, f"{seconds:.3g} s", f"{megabytes} MB", f"error {error(fits[0]):.2g}")


@benchmark("variational-accuracy-crossed-coverage")
def coverage():
    """95% intervals: 1,000 rows, 150 × 80 levels, true SDs of 0.8 and 0.5. Goal: 93–97%."""
    heading()
    for family in "gaussian", "poisson":
        cases = [(family, 1000, (150, 80), (0.8, 0.5), seed) for seed in range(600)]
        report(family, simulate(replicate, cases))


@benchmark("variational-accuracy-crossed-binary")
def sparse_binary():
    """900 binary rows, 300 × 200 levels, true SDs of 2. lme4 takes the first 25 data sets."""
    design = "binomial", 900, (300, 200), (2, 2)
    fits = simulate(replicate, [(*design, seed) for seed in range(200)])
    heading()
    report("lowfold", fits)
    report("bound alone", simulate(replicate, [(*design, seed, False) for seed in range(200)]))
    report("lowfold", fits[:25])
    try:
        report("lme4", lme4([draw(*design, seed) for seed in range(25)], "binomial").answer)
    except Unavailable as reason:
        row("lme4", f"skipped: {reason}")
