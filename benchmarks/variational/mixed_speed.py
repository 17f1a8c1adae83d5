"""Mixed models with one grouping column, beside GPBoost, mixedlm-rs and glmmTMB."""

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, logsumexp

from benchmarks.harness import benchmark, compare, cost, measure, optional, row
from benchmarks.r_peers import run_r
from lowfold import MixedModel

COVARIATES = ["a", "b", "c"]


def draw(family, n_groups=10_000, slope_sd=0.0):
    """Ten rows a group, in random order, with a random intercept of SD 1."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(10 * n_groups, 3)), columns=COVARIATES)
    g = rng.permutation(len(frame)) % n_groups
    intercepts, slopes = rng.normal(size=(2, n_groups))
    eta = -0.3 + frame.to_numpy() @ [0.5, -0.3, 0.2] + intercepts[g]
    eta += slope_sd * slopes[g] * frame["a"].to_numpy()
    if family == "gaussian":
        return frame.assign(g=g, y=rng.normal(eta))
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return frame.assign(g=g, y=y.astype(float))


def fit(frame, family, effects="1"):
    """The coefficients, then the random effects' standard deviations."""
    model = MixedModel(f"y ~ a + b + c + ({effects} | g)", family=family).fit(frame)
    return np.concatenate([model.coef_, np.sqrt(np.diag(model.random_covariances_["g"]))])


def distance_from_maximum(frame, family):
    """A function giving the largest Newton step to the maximum likelihood, in standard errors.

    It integrates over the intercepts by the trapezoid rule on one fine grid.
    """
    frame = frame.sort_values("g")
    y = frame["y"].to_numpy().reshape(-1, 10, 1)
    X = np.column_stack([np.ones(len(frame)), frame[COVARIATES]]).reshape(-1, 10, 4)
    grid = np.linspace(-7, 7, 701)

    def scores(estimate, y, X):
        eta = (X @ estimate[:4])[..., None] + estimate[4] * grid
        if family == "poisson":
            mean = np.exp(eta)
            logs = y * eta - mean - gammaln(y + 1)
        else:
            mean = expit(eta)
            logs = y * eta + np.log1p(-mean)
        logs = logs.sum(axis=1) - grid**2 / 2
        weighted = (y - mean) * np.exp(logs - logsumexp(logs, axis=1, keepdims=True))[:, None]
        return np.column_stack([np.einsum("gnj,gnp->gp", weighted, X), weighted.sum(axis=1) @ grid])

    def error(estimate):
        parts = zip(np.array_split(y, 200), np.array_split(X, 200), strict=True)
        each = np.vstack([scores(estimate, *part) for part in parts])
        covariance = np.linalg.inv(each.T @ each)
        return np.max(np.abs(covariance @ each.sum(axis=0)) / np.sqrt(np.diag(covariance)))

    return error


def gpboost(frame, family):
    likelihood = "poisson" if family == "poisson" else "bernoulli_logit"
    model = optional("gpboost").GPModel(group_data=frame["g"].to_numpy(), likelihood=likelihood)
    model.fit(y=frame["y"].to_numpy(), X=np.column_stack([np.ones(len(frame)), frame[COVARIATES]]))
    coef, variance = np.atleast_2d(model.get_coef())[0], np.ravel(model.get_cov_pars())[0]
    return np.append(coef, np.sqrt(variance))


@benchmark("variational-speed-mixed-intercept")
def intercept():
    for family, goal in ("poisson", "2× GPBoost"), ("bernoulli", "as fast as GPBoost, and exact"):
        frame = draw(family)
        compare(
            f"{family} random intercept, 100,000 rows in 10,000 groups; error in standard errors",
            lambda frame=frame, family=family: fit(frame, family),
            {"GPBoost": lambda frame=frame, family=family: gpboost(frame, family)},
            distance_from_maximum(frame, family),
            goal,
        )


@benchmark("variational-speed-mixed-slope-gaussian")
def gaussian_slope():
    frame = draw("gaussian", slope_sd=0.5)

    def peer():
        model = optional("mixedlm_rs").mixedlm(
            "y ~ a + b + c", frame, groups=frame["g"], re_formula="~a"
        )
        result = model.fit(reml=True)
        return np.append(result.fe_params, np.sqrt(np.diag(result.cov_re)))

    tight = MixedModel("y ~ a + b + c + (1 + a | g)", tol=1e-12).fit(frame)
    best = np.append(tight.coef_, np.sqrt(np.diag(tight.random_covariances_["g"])))
    compare(
        "Gaussian random slope, 100,000 rows in 10,000 groups; largest error in an estimate",
        lambda: fit(frame, "gaussian", "1 + a"),
        {"mixedlm-rs": peer},
        lambda estimate: np.abs(estimate - best).max(),
        "as fast as mixedlm-rs; better, 2×",
    )


def slope(family):
    """glmmTMB runs once, on one thread, since it takes most of a minute."""
    frame = draw(family, slope_sd=0.5)
    print(f"\n{family} random slope, 100,000 rows in 10,000 groups. Goal: 10× glmmTMB")
    ours, seconds = measure(lambda: fit(frame, family, "1 + a"), threads=1)
    row("", "seconds", "", "intercept SD", "slope SD")
    row("truth", "", "", 1.0, 0.5)
    row("lowfold", seconds, "", *ours[4:])
    call = f"""
        d <- setNames(data.frame(rows), c("a", "b", "c", "g", "y")); d$g <- factor(d$g)
        start <- Sys.time()
        m <- glmmTMB(y ~ a + b + c + (1 + a | g), d, {family.replace("bernoulli", "binomial")})
        c(as.numeric(Sys.time() - start, units = "secs"), sqrt(diag(VarCorr(m)$cond$g)))
    """
    (theirs, *sds), _ = measure(lambda: run_r("glmmTMB", call, repeats=0, rows=frame), threads=1)
    row("glmmTMB", theirs, f"{theirs / seconds:.1f}× ours", *sds)


@benchmark("variational-speed-mixed-slope-poisson")
def poisson_slope():
    slope("poisson")


@benchmark("variational-speed-mixed-slope-bernoulli")
def bernoulli_slope():
    slope("bernoulli")


@benchmark("variational-speed-mixed-million")
def million():
    frame = draw("poisson", n_groups=100_000)
    print("\nPoisson random intercept, 1,000,000 rows. Goal: under 500 MB")
    row("seconds", "peak MB", "input MB")
    row(*cost(lambda: fit(frame, "poisson")), round(frame.memory_usage().sum() / 1e6))
