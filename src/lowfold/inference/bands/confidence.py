"""Confidence bands and balls for a Fréchet regression."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from lowfold.frechet import GlobalFrechetRegression, LocalFrechetRegression
from lowfold.frechet.effects import effect_names
from lowfold.inference.bands.errors import (
    BootstrapErrors,
    Resampler,
    as_displacements,
    errors_by_level,
    errors_in_length,
)
from lowfold.inference.bands.estimates import LinearEstimates, global_estimates, local_estimate
from lowfold.inference.bands.functionals import (
    Estimand,
    Functionals,
    differences,
    functional_limits,
    values_at,
)
from lowfold.inference.bands.results import Ball, Band, Intervals, describe_units, query_frame
from lowfold.inference.linearised import Study
from lowfold.inference.resampling import require_resamples, resample
from lowfold.model_selection.serial import Timeline, time_blocks
from lowfold.numerics.linalg import orthonormal_basis, project_out
from lowfold.numerics.sampling import generator
from lowfold.spaces import CurvedSpace, EmbeddedSpace, Means, Wasserstein
from lowfold.spaces.chart import has_coordinates, linearise
from lowfold.validation import (
    check_columns,
    check_level,
    check_positive,
    in_memory,
    paired_in_memory,
)

# The most multipliers in one batch of resamples: 16 MB.
_BATCH_ENTRIES = 2**21


def confidence_band(
    model: Any,
    X: Any,
    y: Any,
    at: Any = None,
    *,
    effect: Any = None,
    functional: Any = None,
    level: float = 0.95,
    jointly: bool = True,
    groups: Any = None,
    time: Any = None,
    n_resamples: int = 999,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Band | Ball | Intervals:
    """Say how sure a Fréchet regression is of its predictions, or of a predictor's effect.

    Distributions get a band that holds the whole true quantile function. Other spaces get a ball
    that holds the true conditional mean. The errors come from a multiplier bootstrap of the
    residuals, which refits nothing and lets the noise vary with the predictors. They are widened
    where few rows carry the weight (Bell and McCaffrey, 2002), and for skewness (Hall, 1992).

    A global band is for the best linear fit. A local one is for the conditional mean itself: it is
    centred on a local quadratic fit at the model's bandwidth, which removes the leading smoothing
    bias (Calonico, Cattaneo and Farrell, 2018), and so its centre differs a little from
    ``model.predict(at)``.

    Parameters
    ----------
    model : GlobalFrechetRegression or LocalFrechetRegression
        Only its settings are used, so it need not be fitted.
    X, y
        As for the model's ``fit``.
    at : array or frame of shape (n_queries, n_features), optional
        Where to predict. Give either this or `effect`.
    effect : name or position, or a list of them, optional
        For global regression of distributions, the predictors whose effects are wanted: the change
        in each quantile per unit, or from the first label to each of the others.
    functional : function or str, or a list or dict of them, optional
        In a flat space, get intervals for these numbers instead. A function takes many predictions,
        as `Distributions` or else as a stack of points, and gives a number for each: time in range
        is ``lambda d: d.probability(70, 140)``. Distributions also take "mean", "median", "std" and
        "iqr". The number describes the barycentre, and unless it is linear, is not the mean of the
        individuals' values. With `effect`, it is the change between labels, or per unit over a
        standard deviation each side of the mean, with the other predictors at their means.
    level : float, default=0.95
    jointly : bool, default=True
        Whether `level` is the chance that all the queries or effects are covered at once, or that
        each one is. A band always covers all of its quantile levels at once.
    groups : array of shape (n_samples,), optional
        The unit, such as a patient, that each row belongs to. Only units need be independent.
        Without groups, a row and its duplicates are one unit.
    time : array of shape (n_samples,), optional
        Numbers or dates, for rows that depend on their neighbours. Blocks of time are the units.
        The band for an `effect` comes from rows that are filtered as in `effect_test`.
    n_resamples : int, default=999
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads for resampling, which never changes the result.
        Under ``joblib.parallel_config`` the resamples go to that backend's workers.

    Returns
    -------
    Band, Ball or Intervals

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, shape = rng.normal(size=(100, 1)), np.linspace(-1, 1, 9)
    >>> y = 2 * X + rng.normal(size=(100, 1)) + rng.gamma(9, 1 / 9, (100, 1)) * shape
    >>> band = confidence_band(GlobalFrechetRegression(Wasserstein()), X, y, effect=0)
    >>> band.contains(2), band.contains(0)
    (array([ True]), array([False]))
    >>> model, positive = GlobalFrechetRegression(Wasserstein()), lambda d: d.probability(0)
    >>> confidence_band(model, X, y, [[0.0]], functional=positive).contains(0.5)
    array([[ True]])
    """
    if not isinstance(model, GlobalFrechetRegression | LocalFrechetRegression):
        raise TypeError(
            "model must be a GlobalFrechetRegression or a LocalFrechetRegression, not "
            f"{type(model).__name__}. prediction_ball takes any Fréchet regression."
        )
    if (at is None) == (effect is None):
        raise ValueError("Give either at, the rows to predict, or effect, a column of X.")
    check_level(level)
    if (check_positive("n_resamples", n_resamples, whole=True) + 1) * (1 - level) < 1 - 1e-9:
        raise ValueError(
            f"level={level} needs at least {1 / (1 - level):.0f} resamples. Raise n_resamples."
        )
    X, y, groups, time = paired_in_memory(X, y, groups, time)
    at = in_memory(at)
    study = Study.of(model, X, y, groups, time)
    space = study.space
    if not has_coordinates(space):
        raise ValueError(
            f"A confidence ball needs a space with an embedding or a log map, but "
            f"{type(space).__name__} has only distances. prediction_ball takes any space."
        )
    # One seed gives every query the same multipliers, and so keeps their errors' correlation.
    resampler = partial(
        resample,
        n_resamples=n_resamples,
        random_state=int(generator(random_state).integers(2**31 - 1)),
        n_jobs=n_jobs,
        batch_size=int(np.clip(_BATCH_ENTRIES // len(study.points), 8, 256)),
    )
    functionals = None if functional is None else Functionals.of(space, functional)
    fits: Iterable[LinearEstimates]
    whiten: Callable[[np.ndarray], np.ndarray] = np.asarray
    note = ""
    # The filter removes the responses' level, on which a functional's change depends.
    is_filtered = time is not None and effect is not None and functional is None
    if time is not None and not is_filtered:
        study = _in_long_blocks(study, Timeline.of(time, len(study.points)))
    if effect is not None:
        steps, labels = _effects(study, effect, is_band=functional is None)
        queries = query_frame(labels, ["effect"])
        if is_filtered:
            study, steps, whiten = _filtered(study, steps, Timeline.of(time, len(study.points)))
            note = ", filtered for their order in time"
        fits = [global_estimates(study.design, steps, study.units, slopes=True)]
    else:
        encoded = study.encode(at)
        queries = query_frame(at, study.names)
        if isinstance(model, LocalFrechetRegression):
            fitted = clone(model).fit(X, y, groups=groups if time is None else study.units.codes)
            fits = (local_estimate(fitted, study.design, row, study.units) for row in encoded)
            note = ", corrected for smoothing bias"
        else:
            fits = [global_estimates(study.design, encoded, study.units)]
    method = f"{n_resamples:,} multiplier resamples of {describe_units(study.units.codes)}{note}"
    require_resamples(n_resamples, len(queries))
    fits = _determined(fits, None if effect is None else labels)

    if functionals is not None:
        estimands = values_at(fits) if effect is None else _contrasts(study, steps, next(fits))
        embedded = linearise(space, study.points, "An interval")
        limits = functional_limits(functionals, embedded, estimands, resampler, level, jointly)
        names, (estimate, lower, upper) = list(functionals.functions), limits
        return Intervals(
            queries, level, jointly, method, names, estimate, lower, upper, effect is not None
        )
    if isinstance(space, CurvedSpace):
        centres, errors = _curved(space, study.points, fits, resampler, alone=not jointly)
    else:
        assert isinstance(space, EmbeddedSpace)
        alone = not jointly or isinstance(model, GlobalFrechetRegression)
        averages, errors = _flat(
            space, study.points, fits, resampler, whiten, slopes=effect is not None, alone=alone
        )
        if isinstance(space, Wasserstein):
            return Band.of(
                space,
                averages,
                errors.margins(level, jointly),
                is_effect=effect is not None,
                queries=queries,
                level=level,
                jointly=jointly,
                method=method,
            )
        # Projection onto the space moves no two points apart, so the radius still holds.
        centres = space.restored(averages, "query").points
    radii = errors.margins(level, jointly)[:, 0]
    return Ball(queries, level, jointly, method, space, centres, radii, "the true mean")


def _effects(study: Study, effect: Any, *, is_band: bool) -> tuple[np.ndarray, list[str]]:
    """A unit step in each encoded column of the chosen predictors, and its name."""
    if not isinstance(study.model, GlobalFrechetRegression) or (
        is_band and not isinstance(study.space, Wasserstein)
    ):
        raise ValueError(
            "A band for an effect needs GlobalFrechetRegression(Wasserstein()), or in another flat "
            "space a functional. For other models, give rows to compare as at, or use effect_test."
        )
    columns = check_columns(study.model, effect)
    positions = [j for column in columns for j in np.flatnonzero(study.sources == column)]
    if not positions:
        raise ValueError(f"effect={effect!r} names no column that varies. Choose another.")
    names = effect_names(study.encoding, study.names)
    return 1.0 * (np.c_[positions] == np.arange(len(names))), [names[j] for j in positions]


def _contrasts(study: Study, steps: np.ndarray, slopes: LinearEstimates) -> Iterator[Estimand]:
    """From the first label to another, or over a standard deviation each side of the mean.

    A number with two values, as 0 and 1, goes from one to the other, since nothing lies between.
    """
    design, positions = study.design.astype(np.float64), steps.argmax(axis=1)
    sources, mean = study.sources[positions], design.mean(axis=0)
    columns = design[:, positions]
    low, high, spread = columns.min(axis=0), columns.max(axis=0), columns.std(axis=0)
    is_binary = ((columns == low) | (columns == high)).all(axis=0)
    lengths = np.where(is_binary, high - low, 2 * spread)
    moves = lengths[:, None] * steps
    firsts = np.where(is_binary, low, mean[positions] - spread)
    starts = np.where(study.sources == sources[:, None], firsts[:, None], mean)
    ends = global_estimates(study.design, np.vstack([starts, starts + moves]), study.units)
    return differences(ends, lengths, slopes.dof)


def _filtered(
    study: Study, steps: np.ndarray, time: Timeline
) -> tuple[Study, np.ndarray, Callable]:
    """The study and the effects' `steps` with a trend added, after a filter, and that filter."""
    trend = time.trend(study.design)
    design = np.hstack([study.design, trend])
    steps = np.pad(steps, [(0, 0), (0, trend.shape[1])])
    whiten = time.whitener(_residuals(study, design[:, ~steps.any(axis=0)]))
    return replace(study.grouped_by(time.short_blocks), design=whiten(design)), steps, whiten


def _in_long_blocks(study: Study, time: Timeline) -> Study:
    count = time.n_long_blocks(_residuals(study, study.design))
    return study.grouped_by(time_blocks(time.steps, count))


def _residuals(study: Study, columns: np.ndarray) -> np.ndarray:
    """What a linear fit to `columns` leaves of the responses' coordinates."""
    table = study.space.coordinates(study.points)
    basis = orthonormal_basis(columns - columns.mean(axis=0))
    return project_out(basis, table - table.mean(axis=0))


def _determined(
    fits: Iterable[LinearEstimates], effects: list[str] | None
) -> Iterator[LinearEstimates]:
    """Pass the fits on, but refuse the first estimate whose error the data cannot show."""
    done = 0
    for fit in fits:
        if not fit.determined.all():
            index = done + int(fit.determined.argmin())
            what = f"query {index}" if effects is None else f"the effect of {effects[index]!r}"
            raise ValueError(
                f"The data cannot show the error of {what}: it rests on a single row or group, or "
                "on columns that are constant, collinear or too many. Drop such columns, merge "
                "rare labels, or add rows."
            )
        done += len(fit.determined)
        yield fit


def _flat(
    space: EmbeddedSpace,
    points: np.ndarray,
    fits: Iterable[LinearEstimates],
    resampler: Resampler,
    whiten: Callable[[np.ndarray], np.ndarray],
    *,
    slopes: bool,
    alone: bool,
) -> tuple[np.ndarray, BootstrapErrors]:
    """The estimates in the embedding, and their errors, which for quantiles are by level."""
    embedded = linearise(space, points, "A confidence band")
    # Measured from one of the points, a large common offset costs no digits.
    table = whiten((embedded - embedded[0]).reshape(len(points), -1))
    errors_of = errors_by_level if isinstance(space, Wasserstein) else errors_in_length
    parts, errors = [], []
    for fit in fits:
        parts.append(fit.mixing @ (fit.weights @ table))
        errors.append(errors_of(fit, fit.residuals(table), resampler, alone=alone))
    averages = np.concatenate(parts).reshape(-1, *embedded.shape[1:])
    return averages if slopes else averages + embedded[0], BootstrapErrors.joined(errors)


def _curved(
    space: CurvedSpace,
    points: np.ndarray,
    fits: Iterable[LinearEstimates],
    resampler: Resampler,
    *,
    alone: bool,
) -> tuple[np.ndarray, BootstrapErrors]:
    """The weighted means, and their errors, each found in the tangent space at that mean."""
    averager, means, errors = space.averager(points), [], []
    for fit in (many.single(index) for many in fits for index in range(len(many.mixing))):
        means.append(averager(fit.weights))
        centre = means[-1].points[0]
        tangents = linearise(space, points, "A confidence ball", centre).reshape(len(points), -1)
        moves = as_displacements(space, centre, points, fit.weights[0], fit.residuals(tangents))
        errors.append(errors_in_length(fit, moves, resampler, alone=alone))
    return Means.joined(means).checked("query"), BootstrapErrors.joined(errors)
