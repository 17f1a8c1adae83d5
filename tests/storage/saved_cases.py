"""A small fitted model of each kind, made from generated data, and the questions put to it.

Run this file to add the fixtures that are missing. It never changes one that exists.
"""

import io
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from scipy.linalg import expm
from sklearn.base import clone

import lowfold as lf
from lowfold import spaces
from lowfold.decomposition.standardised import Standardised
from lowfold.frechet import InCoordinates
from lowfold.storage.versions import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
N = 60
RNG = np.random.default_rng(1)
X = RNG.normal(size=(N, 3))
Y = X[:, 0] + np.sin(X[:, 1]) + 0.1 * RNG.normal(size=N)
CODES = np.digitize(Y, [-0.5, 0.5])
LABELS = np.array(["low", "middle", "high"])[CODES]
DATES = pd.date_range("2020-01-01", periods=12).to_numpy()
FRAME = pd.DataFrame(X, columns=["a", "<b>", "é"])
TEXT = FRAME.assign(
    site=np.tile(["n", "s", "w"], N // 3), arm=pd.Categorical(np.repeat([2, 1], N // 2))
)
TASKS = FRAME.assign(task=np.tile(["one", "two"], N // 2))
WIDE = np.c_[X, RNG.normal(size=(N, 67))]
GAPS = np.where(RNG.random(X.shape) < 0.05, np.nan, X)
COUNTS = RNG.poisson(np.where(CODES[:, None] == np.arange(6) % 3, 6, 0.5))
GROUP = np.arange(N) % 12
EFFECT = RNG.normal(size=12)[GROUP]
LONG = pd.DataFrame(
    {
        "x": X[:, 0],
        "z": X[:, 1],
        "y": Y + EFFECT + 0.3 * RNG.normal(size=N),
        "count": RNG.poisson(np.exp(1 + EFFECT / 2)),
        "answer": np.where(X[:, 0] + EFFECT + RNG.logistic(size=N) > 0, "yes", "no"),
        "g": [f"g{group}" for group in GROUP],
        "h": pd.Categorical(np.arange(N) % 5, [4, 3, 2, 1, 0], ordered=True),
        "day": pd.Series(DATES[GROUP]).dt.tz_localize("UTC"),
        "site": TEXT["site"],
    }
)

NOISE = 0.1 * RNG.normal(size=(N, 3, 3)) + 0.1 * X[:, :1, None]
COVARIANCES = expm(NOISE + NOISE.mT)
SDS = np.sqrt(np.einsum("nii->ni", COVARIANCES))
EDGES = np.abs(NOISE + NOISE.mT) * (1 - np.eye(3))
DIRECTIONS = NOISE[:, 0] + [0, 0, 1]
_TURNS = 2j * np.pi * (np.arange(150) % 3) / 3
FORK = (np.linspace(0, 1, 150) * np.exp(_TURNS)).view(float).reshape(-1, 2)
FORK += 0.02 * np.random.default_rng(0).normal(size=FORK.shape)
POINTS = {
    spaces.AffineInvariant(): COVARIANCES,
    spaces.Angle(360): 40 * Y % 360,
    spaces.Composition(): SDS / SDS.sum(axis=1, keepdims=True),
    spaces.OffLogCorrelation(): COVARIANCES / SDS[:, :, None] / SDS[:, None],
    spaces.BuresWasserstein(): COVARIANCES,
    spaces.Cholesky(): COVARIANCES,
    spaces.Correlation(): COVARIANCES / SDS[:, :, None] / SDS[:, None],
    spaces.Euclidean(): X[:, 1:],
    spaces.GraphLaplacian(): EDGES.sum(axis=2)[:, :, None] * np.eye(3) - EDGES,
    spaces.Grassmann(): np.linalg.qr(NOISE[:, :, :2] + np.eye(3, 2))[0],
    spaces.KendallShape(): NOISE[:, :, :2] + np.eye(3, 2),
    spaces.LogCholesky(): COVARIANCES,
    spaces.LogEuclidean(): COVARIANCES,
    spaces.PowerEuclidean(0.5): COVARIANCES,
    spaces.Sphere(): DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=1, keepdims=True),
    spaces.Wasserstein(np.array([0.1, 0.5, 0.9]), bounds=(-20, 20)): np.sort(X) + Y[:, None],
}
SPHERE = next(points for space, points in POINTS.items() if isinstance(space, spaces.Sphere))
MIXTURE = partial(lf.BayesianMixtureOfInverses, 1, n_draws=10, n_chains=2, max_r_hat=None)

# Each name has an estimator and the arguments of its fit. A name keeps its meaning for good.


def sparse_table() -> tuple[Any, np.ndarray]:
    """Just too large to be made dense, with a signal in the first column."""
    rng = np.random.default_rng(2)
    first = rng.poisson(1, (8500, 1))
    rest = sparse.random_array((8500, 500), density=0.002, random_state=rng)
    return sparse.hstack([first, rest], format="csr"), first[:, 0] + rng.normal(size=8500)


CASES: dict[str, tuple] = {
    "pca": (lf.PCA(2), X.astype(np.float32)),
    "pca-auto-frame": (lf.PCA("auto", scale=True), FRAME),
    "pca-random-state": (lf.PCA(2, random_state=np.random.RandomState(0)), X),
    "pca-wide": (lf.PCA(2), WIDE),
    "pca-polars": (lf.PCA(2), pl.DataFrame(X, schema=["a", "b", "c"])),
    "ppca": (lf.ProbabilisticPCA(1), GAPS),
    "ppca-standardised": (Standardised(lf.ProbabilisticPCA(1)), GAPS),
    "ppca-diagonal": (lf.ProbabilisticPCA(1, noise="diagonal"), FRAME),
    "sparse-pca": (lf.SparsePCA(2), FRAME),
    "scotlass": (lf.SCoTLASS(2), X),
    "curve": (lf.PrincipalCurve(0.1), np.c_[X[:, 0], Y]),
    "tree": (lf.PrincipalTree(root=[0, 0]), FORK),
    "coordinates-alone": (lf.SpaceCoordinates(spaces.Sphere()), SPHERE),
    "coordinates": (InCoordinates(lf.PCA(1), spaces.Sphere()), SPHERE),
    "curve-closed": (lf.PrincipalCurve(0.1, closed=True), np.c_[np.cos(3 * Y), np.sin(3 * Y)]),
    "surface": (lf.PrincipalSurface(0.3), np.c_[X[:, :2], Y]),
    "sir": (lf.SIR(), FRAME, Y),
    "sir-dates": (lf.SIR(1), X, DATES[CODES].astype("M8[D]").astype(object)),
    "sir-text": (lf.SIR(1), TEXT, Y),
    "sir-space": (lf.SIR(1, space=spaces.Sphere()), X, SPHERE),
    "save": (lf.SAVE(1), X, LABELS),
    "phd": (lf.PHD(1), X, Y),
    "localized-sir": (lf.LocalizedSIR(1), X, pd.Categorical(LABELS)),
    "sectioned-sir": (lf.SectionedSIR(1), X, Y),
    "pfc": (lf.PrincipalFittedComponents(), FRAME, Y),
    "pfc-classes": (lf.PrincipalFittedComponents(noise="isotropic"), X, LABELS),
    "gradient": (lf.GradientLearning(1), FRAME, Y),
    "gradient-classes": (lf.GradientLearning(1), X, LABELS),
    "gradient-columns": (lf.GradientLearning(1), X, np.c_[Y, X[:, 0] ** 2]),
    "gradient-unrefined": (lf.GradientLearning(1, refine=False), X, Y),
    "gradient-wide": (lf.GradientLearning(1), WIDE[:30, :40], Y[:30]),
    "gradient-groups": (lf.GradientLearning(), np.c_[X, GROUP % 2], Y + 20 * (GROUP % 2)),
    "multi-task": (lf.MultiTaskGradientLearning(1), TASKS, Y, "task"),
    "multi-task-classes": (lf.MultiTaskGradientLearning(1), TASKS, Y > 0, "task"),
    "multi-task-unrefined": (lf.MultiTaskGradientLearning(1, refine=False), TASKS, Y, "task"),
    "inverses": (MIXTURE(), FRAME, Y),
    "inverses-classes": (MIXTURE(), X, LABELS),
    "regressor": (lf.SubspaceRegressor(lf.SIR(1)), FRAME, Y),
    "regressor-default": (lf.SubspaceRegressor(), X, np.c_[Y, X[:, 0]]),
    "classifier": (lf.SubspaceClassifier(lf.SIR(1)), FRAME, pd.Series(LABELS, dtype="category")),
    "classifier-pca": (lf.SubspaceClassifier(lf.PCA(2)), X, Y > 0),
    "additive": (lf.AdditiveIndexRegressor(2), TEXT.assign(b=GAPS[:, 1], day=DATES[GROUP]), Y),
    "additive-counts": (lf.AdditiveIndexRegressor(), LONG[["x", "g"]], LONG["count"]),
    "additive-amounts": (lf.AdditiveIndexRegressor(likelihood="tweedie"), X, np.maximum(Y, 0)),
    "additive-wide": (lf.AdditiveIndexClassifier(), WIDE[:30], Y[:30] > 0),
    "additive-classes": (lf.AdditiveIndexClassifier(), FRAME, LABELS),
    "additive-adjusted": (lf.AdditiveIndexRegressor(adjust=0), X, Y),
    "additive-sparse": (lf.AdditiveIndexRegressor(), *sparse_table()),
    "survival": (lf.AdditiveIndexSurvival(), FRAME, np.c_[np.exp(X[:, 2] - Y), GROUP > 2]),
    "mixture": (lf.VariationalMixture(2, prune=False), FRAME),
    "mixture-pruned": (lf.VariationalMixture(3), X + 6 * (GROUP[:, None] % 2)),
    "mixture-finite": (lf.VariationalMixture(2, weight_prior="finite"), WIDE[:, :20]),
    "topics": (lf.TopicModel(2), COUNTS),
    "linear": (lf.BayesianLinearRegression(), FRAME, Y),
    "linear-relevance": (lf.BayesianLinearRegression(relevance=True), X, Y),
    "logistic": (lf.BayesianLogisticRegression(), X, LONG["answer"]),
    "logistic-classes": (lf.BayesianLogisticRegression(), FRAME, LABELS),
    "mixed": (lf.MixedModel("y ~ scale(x) + poly(z, 2) + site + (1 | g)"), LONG),
    "mixed-slopes": (lf.MixedModel("y ~ x + (x | day)"), LONG),
    "mixed-crossed": (lf.MixedModel("y ~ x + (1 | g) + (1 | h)"), LONG),
    "mixed-poisson": (lf.MixedModel("count ~ h + (1 | g:site)", "poisson"), LONG),
    "mixed-bernoulli": (lf.MixedModel("answer ~ x + (1 | g)", "bernoulli"), LONG),
    "mixed-weighted": (
        lf.MixedModel("count ~ ns(x, 2) + (1 | g) + (1 | h)", "negative_binomial", weights="z^2"),
        LONG,
    ),
    "global-text": (lf.GlobalFrechetRegression(), TEXT, Y),
    "local-text": (lf.LocalFrechetRegression(), TEXT.iloc[:, [0, 3]], Y),
    "local-sphere": (lf.LocalFrechetRegression(spaces.Sphere(), bandwidth=2.0), X[:, :1], SPHERE),
    "forest-text": (lf.FrechetForest(None, 5), TEXT, Y),
    "forest-sphere": (lf.FrechetForest(spaces.Sphere(), 5), X, SPHERE),
} | {
    f"global-{type(space).__name__.lower()}": (lf.GlobalFrechetRegression(space), X[:, :1], points)
    for space, points in POINTS.items()
}
NAMES = [*CASES, "posterior"]
METHODS = ["transform", "predict", "predict_proba", "score_samples", "gradients"]


def fit(name: str) -> tuple[Any, Any]:
    """The fitted model of a case, and some rows to ask it about."""
    if name == "posterior":
        return lf.approximate_posterior(lambda x: (-x @ x / 2, -x), np.ones(2)), X[:1]
    estimator, rows, *rest = CASES[name]
    queries = rows[:5].toarray() if sparse.issparse(rows) else rows[:5]
    return clone(estimator).fit(rows, *rest), queries


def outputs(model: Any, queries: Any) -> dict[str, np.ndarray]:
    """The model's answers, as numbers or text."""
    answers = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if isinstance(model, lf.MixedModel):
        answers["intervals"] = model.intervals()
    if hasattr(model, "interval"):
        answers["interval"] = model.interval()
    arrays = {name: np.asarray(answer) for name, answer in answers.items()}
    return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}


def queries_from(stored: Any) -> Any:
    """The rows of a fixture, which are a nested list or a frame's JSON."""
    if isinstance(stored, list):
        return np.array(stored)
    return pd.read_json(io.StringIO(json.dumps(stored)), orient="table")


def add_missing_fixtures(changed: list[str]) -> None:
    """Add the cases that no version has, and the `changed` ones that this version lacks."""
    folder = FIXTURES / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        if any(FIXTURES.glob(f"{folder.name if name in changed else 'v*'}/{name}.*")):
            continue
        model, queries = fit(name)
        if isinstance(queries, pl.DataFrame):
            queries = pd.DataFrame(queries.to_numpy(), columns=queries.columns)
        is_frame = isinstance(queries, pd.DataFrame)
        rows = json.loads(queries.to_json(orient="table")) if is_frame else queries.tolist()
        answers = {key: a.tolist() for key, a in outputs(model, queries_from(rows)).items()}
        lf.save(model, folder / f"{name}.lowfold")
        expected = {"class": type(model).__name__, "queries": rows, "outputs": answers}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
        print("Added", name)


if __name__ == "__main__":
    add_missing_fixtures(sys.argv[1:])
