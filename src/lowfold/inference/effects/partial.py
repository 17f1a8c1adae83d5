"""Whether predictors move the conditional Fréchet mean."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.frechet import GlobalFrechetRegression, LocalFrechetRegression
from lowfold.inference.effects.entries import entry_effects, entry_space, standard_entries
from lowfold.inference.effects.flips import SignFlips
from lowfold.inference.effects.result import EffectTest
from lowfold.inference.effects.terms import Terms
from lowfold.inference.effects.variances import decorrelator
from lowfold.inference.linearised import Study
from lowfold.inference.resampling import Units, monte_carlo_pvalue
from lowfold.messages import slot
from lowfold.model_selection.serial import Timeline
from lowfold.numerics.linalg import orthonormal_basis, project_out
from lowfold.numerics.parallel import row_chunks, threads
from lowfold.spaces import CurvedSpace
from lowfold.spaces.chart import has_coordinates, linearise
from lowfold.validation import check_columns, paired_in_memory

# The bases take the square of the columns in memory, and their cube in time.
MAX_COLUMNS = 5000


def effect_test(
    model: Any,
    X: Any,
    y: Any,
    features: Any = None,
    groups: Any = None,
    *,
    time: Any = None,
    n_resamples: int = 999,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> EffectTest:
    """Test whether some predictors move the conditional Fréchet mean, given the others.

    With E the responses' residuals on the other predictors, and T an orthonormal basis of what the
    tested ones add, the statistic is the partial R², ‖Tᵀ E‖² / ‖E‖². It is compared with its values
    when each independent unit's residuals take a random sign (Hemerik, Goeman and Finos, 2020).
    Every unit keeps its own spread, so a predictor that changes only the spread is no effect.

    For a global regression the terms are linear. For a local one or a forest both sides also hold
    curves and products, and rougher tested terms weigh less. The model is never fitted, so neither
    its bandwidth nor its trees bear on the answer.

    Parameters
    ----------
    model : Fréchet regression
        Fitted or not. It gives the space, and says whether effects may be curved.
    X : array or frame of shape (n_samples, n_features)
    y : array of shape (n_samples, ...)
    features : name, position or sequence of them, optional
        The predictors to test; a text column stands for all of its indicators. By default all are
        tested, which needs only distances. Testing some needs an embedding or a `log` map.
    groups : array of shape (n_samples,), optional
        The unit, such as a patient, that each row belongs to. Only units need be independent.
        Without groups, a row and its duplicates are one unit.
    time : array of shape (n_samples,), optional
        Numbers or dates, for rows that depend on their neighbours in time. Both sides are filtered
        by the errors' autoregression (Cochrane and Orcutt, 1949), and a linear trend is allowed for
        unless time is a predictor. Blocks of time are then the units. With groups too, the test is
        made with each kind of unit, and the one with the larger p-value is returned.
    n_resamples : int, default=999
        The smallest possible p-value is 1 / (n_resamples + 1).
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.
        Under ``joblib.parallel_config`` a wide response's entries go to that backend's workers.

    Returns
    -------
    EffectTest

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(80, 2))
    >>> y = X[:, :1] ** 2 + rng.normal(size=(80, 3))
    >>> round(effect_test(LocalFrechetRegression(), X, y, features=0).pvalue, 3)
    0.001
    """
    X, y, groups, time = paired_in_memory(X, y, groups, time)
    draw = partial(
        SignFlips.draw, n_resamples=n_resamples, random_state=random_state, n_jobs=n_jobs
    )
    with threads(n_jobs):
        study = Study.of(model, X, y, groups)
        if time is None:
            return _test(study, features, None, draw)
        timeline = Timeline.of(time, len(study.points))
        studies = [study.grouped_by(timeline.short_blocks)] + [study] * (groups is not None)
        tests = [_test(each, features, timeline, draw) for each in studies]
    return max(tests, key=lambda test: test.pvalue)


def _test(
    study: Study, features: Any, time: Timeline | None, draw: Callable[..., SignFlips]
) -> EffectTest:
    chosen = np.unique(check_columns(study.model, features))
    names = [study.names[j] for j in chosen]
    others = [name for j, name in enumerate(study.names) if j not in chosen]
    is_tested = np.isin(study.sources, chosen)
    terms = _terms(study, is_tested)
    responses = _responses(study, terms.given, is_partial=bool(others))
    if time is not None:
        terms = replace(terms, given=np.hstack([terms.given, time.trend(study.design)]))

    def flipped(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, SignFlips]:
        """What the given terms leave of the tested predictors and of `table`, and its flips."""
        mapped, decorrelate = _decorrelated(terms, table, study.units, time)
        given, tested = _bases(mapped, names)
        residuals = _residuals(given, table, decorrelate)
        predictors = project_out(given, mapped.tested[0]) * terms.scales
        return predictors, residuals, draw(study.units, given, tested, residuals)

    _, residuals, flips = flipped(responses)
    statistics = flips.squares(residuals) / (np.vdot(residuals, residuals) or 1)
    entries = None
    if (flat := entry_space(study.space)) is not None:
        embedded = responses if flat is study.space else flat.coordinates(study.points)
        table, scales = standard_entries(
            flat, study.points, embedded, orthonormal_basis(terms.given)
        )
        predictors, residuals, flips = flipped(table)
        frame = pd.DataFrame(predictors, columns=_encoded_names(study)[is_tested])
        entries = entry_effects(residuals, scales, frame, flips)
    return EffectTest(
        statistic=float(statistics[0]),
        pvalue=float(monte_carlo_pvalue(statistics[0], statistics[1:])),
        resampled=statistics[1:],
        features=names,
        given=others,
        is_linear=isinstance(study.model, GlobalFrechetRegression),
        space=type(study.space).__name__,
        n_rows=len(residuals),
        n_units=study.units.count,
        is_filtered=time is not None,
        entries=entries,
        entry_space=flat,
    )


def _terms(study: Study, is_tested: np.ndarray) -> Terms:
    model, design = study.model, study.design
    if design.shape[1] > MAX_COLUMNS:
        raise ValueError(
            slot("x_first", "X")
            + f" has {design.shape[1]:,} columns, counting indicators, but a test takes at most "
            f"{MAX_COLUMNS:,}. Reduce them first without looking at y, as PCA does."
        )
    if not is_tested.any():
        raise ValueError("There is nothing to test. Give features that vary, or None for all.")
    if isinstance(model, GlobalFrechetRegression):
        return Terms.linear(design, is_tested)
    is_smooth = ~study.encoding.is_categorical[study.sources]
    if isinstance(model, LocalFrechetRegression):
        smooth, periods = model.smooth_columns()
        is_smooth = np.isin(np.arange(len(is_smooth)), smooth)
        design, wraps = design.copy(), np.isfinite(periods)
        design[:, smooth[wraps]] %= periods[wraps]
    return Terms.curved(design, is_tested, is_smooth, study.units.codes)


def _decorrelated(
    terms: Terms, responses: np.ndarray, units: Units, time: Timeline | None
) -> tuple[Terms, Callable]:
    """The terms after a map that makes the errors of dependent rows less alike, and that map."""
    whiten: Callable[[np.ndarray], np.ndarray] = np.asarray
    if time is not None:
        whiten = time.whitener(_residuals(orthonormal_basis(terms.given), responses))
        terms = terms.mapped(whiten)
        terms.given[:, 0] = 1  # the filter centres the constant away
    if units.count == len(responses):
        return terms, whiten
    basis = orthonormal_basis(terms.given)
    decorrelate = decorrelator(units, basis, _residuals(basis, responses, whiten))
    return terms.mapped(decorrelate), lambda table: decorrelate(whiten(table))


def _bases(terms: Terms, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the given terms, and a weighted one of what the tested terms add."""
    given, blocks = terms.bases()
    n, width = len(given), given.shape[1] + blocks[0].shape[1]
    if width >= n:
        raise ValueError(
            f"The predictors can fit all {n} rows exactly, which leaves nothing to test against. "
            "Supply more rows, or reduce the columns first without looking at y, as PCA does."
        )
    if blocks[0].size == 0:
        raise ValueError(
            f"What is tested ({', '.join(map(repr, names)):.200}) is constant, or determined by "
            "the other columns. "
            + slot("drop_repeats", "Drop the columns that repeat it, or test those too")
            + "."
        )
    return given, np.hstack([b * w**0.5 for b, w in zip(blocks, terms.weights, strict=True)])


def _responses(study: Study, given: np.ndarray, is_partial: bool) -> np.ndarray:
    """A row of numbers for each response, whose mean is linear in `given` if there is no effect."""
    space, points, n = study.space, study.points, len(study.points)
    if not (is_partial or has_coordinates(space)):
        return space.coordinates(points)  # classical scaling of the distances
    if not (is_partial and isinstance(space, CurvedSpace)):
        return linearise(space, points, "A partial test").reshape(n, -1)
    # Seen from afar, curvature turns a change of spread into a shift of the tangents' mean. So each
    # response is seen from its own fitted point.
    mean, basis = space.mean(points), orthonormal_basis(given)
    tangents = linearise(space, points, "A partial test", mean)
    coefficients, centre = np.tensordot(basis.T, tangents, axes=1), space.lift(mean[None])
    for rows in row_chunks(n, points[0].size):
        steps = np.tensordot(basis[rows], coefficients, axes=1)
        fitted = space.exp(centre.repeat(len(steps), axis=0), steps)
        tangents[rows] = space.log(fitted, space.lift(points[rows]))
    return tangents.reshape(n, -1)


def _residuals(
    basis: np.ndarray, responses: np.ndarray, decorrelate: Callable = np.asarray
) -> np.ndarray:
    """Residuals on an orthonormal basis, or zeros if they are no more than rounding error."""
    residuals = project_out(basis, decorrelate(responses - responses[0]))
    return (
        residuals
        if np.linalg.norm(residuals) > 1e-14 * np.linalg.norm(responses)
        else 0 * residuals
    )


def _encoded_names(study: Study) -> np.ndarray:
    encoding = study.encoding
    numbers = np.array(study.names)[~encoding.is_categorical].tolist()
    labels = [f"{name}={level}" for name, found in encoding.levels.items() for level in found[1:]]
    return np.array(numbers + labels)
