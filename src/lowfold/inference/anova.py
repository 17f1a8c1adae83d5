"""Fréchet analysis of variance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from lowfold.frechet.base import new_space
from lowfold.inference.anova_distances import MIN_ROWS, Samples, Squares, compact, less_averages
from lowfold.inference.dependence import independent_units
from lowfold.inference.resampling import Units, monte_carlo_pvalue, resample
from lowfold.inference.result import Result
from lowfold.model_selection.serial import N_BLOCKS, Timeline, cosine_surrogates, time_steps
from lowfold.numerics.parallel import threads
from lowfold.plot.canvas import panel_grid
from lowfold.plot.significance import group_spreads, null_histogram
from lowfold.spaces import Space
from lowfold.validation import paired_in_memory

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORKSPACE = 2**21


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Result):
    """A test of whether several samples share one Fréchet mean and one Fréchet variance.

    Attributes
    ----------
    statistic : float
        The sum of `mean_term` and `variance_term`.
    pvalue : float
        By permutation.
    asymptotic_pvalue : float
        From the χ² limit, which needs large samples. It is NaN where rows are not independent.
    resampled : ndarray of shape (n_resamples,)
        In a curved space, the tangents' statistics, scaled so that the observed one is `statistic`.
    samples : DataFrame
        Each label's number of rows, Fréchet variance, and that variance's standard error.
    means : ndarray of shape (n_labels, ...)
        The Fréchet means, in the order of `samples`.
    """

    statistic: float
    pvalue: float
    asymptotic_pvalue: float
    mean_term: float
    variance_term: float
    resampled: np.ndarray
    samples: pd.DataFrame
    means: np.ndarray
    pooled_variance: float

    def summary(self) -> str:
        return (
            f"Fréchet analysis of variance of {len(self.samples)} samples\n"
            f"  statistic = {self.statistic:.4g} ({self.mean_term:.3g} from the means, "
            f"{self.variance_term:.3g} from the variances)\n"
            f"  p = {self.pvalue:.3g} ({len(self.resampled):,} permutations)\n"
            + self.samples.to_string(float_format="{:.4g}".format, max_rows=20)
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each label, with the test's statistic and p-value on every row."""
        return self.samples.assign(statistic=self.statistic, pvalue=self.pvalue)

    def plot(self) -> "Figure":
        """The statistic among its permuted values, and the samples' variances."""
        figure, (left, right) = panel_grid(2, "Fréchet analysis of variance")
        null_histogram(self.resampled, self.statistic, self.pvalue, "Statistic", ax=left)
        variances, errors = self.samples["variance"], self.samples["standard_error"]
        group_spreads(list(self.samples.index), variances, errors, self.pooled_variance, ax=right)
        return figure


def compare_groups(
    y: Any,
    labels: Any,
    space: Space | None = None,
    groups: Any = None,
    *,
    time: Any = None,
    n_resamples: int = 999,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> GroupComparison:
    """Test whether samples differ in Fréchet mean or variance (Dubey and Müller, 2019).

    Sample j holds the share λⱼ of the n rows, whose squared distances to their own mean have
    average Vⱼ and variance sⱼ. With V the variance of all rows together, the statistic is

        n (V − Σ λⱼVⱼ)² / Σ λⱼ²sⱼ  +  n Σ_{j<k} λⱼλₖ (Vⱼ − Vₖ)² / (sⱼsₖ) / Σ (λⱼ / sⱼ).

    The p-value is by permutation, and is exact where the samples share one distribution. In a
    curved space it is that of the tangents from the pooled mean, so no permutation searches for
    means. To compare the means alone, whatever the variances, give the labels to `effect_test`.

    Parameters
    ----------
    y : array of shape (n_samples, ...)
    labels : array of shape (n_samples,)
        The sample that each row belongs to. Each needs at least 3 rows.
    space : Space, optional
        Where the responses live; by default `Euclidean`. Distances are enough.
    groups : array of shape (n_samples,), optional
        The unit, such as a patient, that each row belongs to. Units with one label swap labels
        with each other, and a unit with several shuffles them among its own rows. Without groups,
        a row and its exact copies are one unit.
    time : array of shape (n_samples,), optional
        Numbers or dates, for rows that depend on their neighbours. The labels then move in blocks
        of time. If they have under ten runs, as before and after do, a series that may be a random
        walk is also compared with surrogates of its spectrum, and the larger p-value is returned.
    n_resamples : int, default=999
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads for the permutations, which never changes the result.
        Under ``joblib.parallel_config`` the permutations go to that backend's workers.

    Returns
    -------
    GroupComparison

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(60, 2)) * np.repeat([1, 4], 30)[:, None]
    >>> round(compare_groups(y, np.repeat(["calm", "wild"], 30)).pvalue, 3)
    0.001
    """
    space = new_space(space)
    y, labels, groups, time = paired_in_memory(y, labels, groups, time)
    points = space.validate(y)
    names, codes = _read_labels(labels, len(points))
    n, k = len(codes), len(names)
    units = independent_units(codes[:, None], points, groups, time)
    keys = [units.codes] if time is None else [codes, time_steps(time)]
    order = np.lexsort([Units.of(None, points, codes).codes, *keys])
    points, codes, units = points[order], codes[order], Units(units.codes[order], units.count)

    with threads(n_jobs):
        samples = Samples.of(space, points, codes)
    terms = partial(_terms, k=k, pooled=samples.pooled)
    mean_term, variance_term = terms(samples.squares, codes[None])[:, 0].tolist()
    statistic = mean_term + variance_term
    # The labels are ranked among their permutations by one and the same function of them.
    ranked = float(terms(samples.relabelled(codes[None], k), codes[None]).sum())

    def null(draw: Callable[..., np.ndarray], width: int, **given: Any) -> np.ndarray:
        batch_size = int(np.clip(_WORKSPACE // (n * width), 1, 128))
        return resample(partial(draw, **given), n_resamples, random_state, n_jobs, batch_size)

    permuted = partial(null, _permuted_statistics, k, squares=samples.relabelled, terms=terms)
    if time is None:
        resampled = permuted(relabel=partial(_by_unit, codes, units))
    else:
        table = compact(space.coordinates(points))
        timeline, residuals = Timeline.of(time_steps(time)[order], n), less_averages(table, codes)
        nulls = [permuted(relabel=partial(_by_block, codes, timeline.n_long_blocks(residuals)))]
        # A few long runs can only be turned round the circle, whose join breaks a drift.
        n_runs = 1 + np.count_nonzero(np.diff(codes))
        if n_runs < N_BLOCKS and table.any() and not timeline.is_stationary(residuals):
            ratios = null(_surrogate_ratios, table.shape[1], table=table, codes=codes)
            nulls.append(ranked * ratios)
        resampled = max(nulls, key=partial(monte_carlo_pvalue, ranked))
    return GroupComparison(
        statistic=statistic,
        pvalue=float(monte_carlo_pvalue(ranked, resampled)),
        asymptotic_pvalue=float(chi2.sf(statistic, k - 1)) if units.count == n else np.nan,
        mean_term=mean_term,
        variance_term=variance_term,
        resampled=resampled * (statistic / ranked if ranked else 1),
        samples=_samples(samples.squares, codes, names, units),
        means=samples.means,
        pooled_variance=samples.pooled,
    )


def _read_labels(labels: Any, n_rows: int) -> tuple[pd.Index, np.ndarray]:
    values = np.asarray(labels)
    if values.shape not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(f"labels has shape {values.shape}. Give one to each of {n_rows} rows.")
    codes, names = pd.factorize(pd.Series(values.ravel()), sort=True)
    if codes.min() < 0:
        raise ValueError(f"labels has none at row {codes.argmin()}. Give it one, or drop it.")
    if len(names) < 2:
        raise ValueError("All the rows have one label. Give at least two samples to compare.")
    if (counts := np.bincount(codes)).min() < MIN_ROWS:
        raise ValueError(
            f"Label {names.tolist()[counts.argmin()]!r} has only {counts.min()} of the "
            f"{MIN_ROWS} rows that a sample needs. Merge it with another, or drop it."
        )
    return names, codes


def _terms(squares: np.ndarray, codes: np.ndarray, k: int, pooled: float) -> np.ndarray:
    """The statistic's two terms, for each row of labels and of squared distances to their means."""
    size, n = codes.shape
    if pooled == 0:
        return np.zeros((2, size))
    cells, squares = (codes + k * np.arange(size)[:, None]).ravel(), squares.ravel() / pooled
    counts = np.bincount(cells)
    variances = np.bincount(cells, squares) / counts
    spreads = np.bincount(cells, (squares - variances[cells]) ** 2) / counts
    shares, variances, spreads = (a.reshape(size, k) for a in (counts / n, variances, spreads))
    spreads = np.maximum(spreads, 1e-12)  # a sample's points may all be equally far from its mean
    precisions = shares / spreads
    # The sum over pairs is a weighted sum of squares about the weighted average.
    centre = np.average(variances, axis=1, weights=precisions, keepdims=True)
    mean_term = (1 - np.vecdot(shares, variances)) ** 2 / np.vecdot(shares**2, spreads)
    return n * np.array([mean_term, np.vecdot(precisions, (variances - centre) ** 2)])


def _permuted_statistics(
    rng: np.random.Generator,
    size: int,
    relabel: Callable[[np.random.Generator, int], np.ndarray],
    squares: Squares,
    terms: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    permuted = relabel(rng, size)
    return terms(squares(permuted, permuted.max() + 1), permuted).sum(axis=0)


def _surrogate_ratios(
    rng: np.random.Generator, size: int, table: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """The statistics of surrogates of a series of coordinates, as multiples of its own.

    In a curved space the coordinates' statistic is not the points', and so only its ratios serve.
    """
    tables = np.concatenate([table[None], cosine_surrogates(table, rng, size)])
    squares = np.sum(less_averages(tables, codes) ** 2, axis=2)
    labels, pooled = np.broadcast_to(codes, squares.shape), table.var(axis=0).sum()
    statistics = _terms(squares, labels, codes.max() + 1, pooled).sum(axis=0)
    return statistics[1:] / (statistics[0] or 1)


def _by_block(codes: np.ndarray, n_blocks: int, rng: np.random.Generator, size: int) -> np.ndarray:
    """`size` relabellings of rows in time order, by shuffling the arcs of their circle.

    The cuts fall where the label changes, so that its runs stay as long as they were. They are
    random, since even ones could keep in step with labels that come round in turn.
    """
    n = len(codes)
    cuts = np.sort(rng.choice(np.flatnonzero(codes != np.roll(codes, 1)), (size, n_blocks)))
    arcs = np.array([own.searchsorted(np.arange(n), "right") for own in cuts]) % n_blocks
    places = np.take_along_axis(rng.random((size, n_blocks)), arcs, axis=1)
    turns = (np.arange(n) - cuts[:, :1]) % n
    shuffled = codes[np.lexsort([turns, places])]
    return np.take_along_axis(
        shuffled, (np.arange(n) + rng.integers(n, size=(size, 1))) % n, axis=1
    )


def _by_unit(codes: np.ndarray, units: Units, rng: np.random.Generator, size: int) -> np.ndarray:
    """`size` relabellings of rows that are sorted by unit."""
    firsts = codes[np.cumsum(units.sizes) - units.sizes]
    is_pure = units.totals(np.abs(codes - firsts[units.codes])) == 0
    swapped = np.tile(firsts, (size, 1))
    swapped[:, is_pure] = rng.permuted(swapped[:, is_pure], axis=1)
    permuted, mixed = swapped[:, units.codes], ~is_pure[units.codes]
    keys = units.codes[mixed] + rng.random((size, mixed.sum()))
    permuted[:, mixed] = codes[mixed][np.argsort(keys, axis=1)]
    return permuted


def _samples(squares: np.ndarray, codes: np.ndarray, names: pd.Index, units: Units) -> pd.DataFrame:
    counts = np.bincount(codes)
    variances = np.bincount(codes, squares) / counts
    # Errors are summed within units before they are squared, since those rows are dependent.
    totals = pd.Series(squares - variances[codes]).groupby([codes, units.codes]).sum()
    errors = np.sqrt((totals**2).groupby(level=0).sum().to_numpy()) / counts
    return pd.DataFrame({"n_rows": counts, "variance": variances, "standard_error": errors}, names)
