"""Widen the prior of the lines where y follows small contrasts among nearly collinear columns.

The hyperprior expects the lines' variances to add up to less than y's, as they must for
uncorrelated columns. On a spectrum they may add up to a million times that, further than the sweeps
can move them. So ridge regression's evidence sets their unit beforehand.
"""

from dataclasses import replace

import numpy as np

from lowfold.supervised.index_model.basis import STRAIGHT, Basis
from lowfold.supervised.index_model.problem import Problem, robust_outputs
from lowfold.supervised.index_model.training import Training

_MOST_ROWS = 500
# The prior variance of a coefficient over the noise's.
_RATIOS = np.exp(np.arange(-16, 16, 0.5))
# The hyperprior reaches this total variance by itself. A greater one needs strong evidence.
_WITHIN_REACH, _STRONG_NATS = 20, 5


def with_lines_widened(basis: Basis, training: Training, adjusting: Basis | None) -> Basis:
    is_line, groups = basis.form == STRAIGHT, training.groups
    rows = np.arange(len(training.y))
    if groups is not None:  # a wide prior could otherwise earn its evidence by telling units apart
        rows = np.sort(np.unique(groups, return_index=True)[1])
    rows = rows[:_MOST_ROWS]
    if min(is_line.sum(), len(rows)) < 2:
        return basis
    lines, y = basis.take(np.flatnonzero(is_line)), training.y[rows]
    problem = Problem.of(lines, training.values[rows], y, np.ones(len(rows)), None, adjusting)
    outputs = (robust_outputs(y) if y.dtype.kind == "i" else y.reshape(len(y), -1)).T
    outputs, freedom = outputs - outputs.mean(axis=1, keepdims=True), len(rows) - 1
    if problem.adjusters is not None:
        outputs = problem.adjusters.residuals(outputs)
        freedom -= len(problem.adjusters.features) - 1
    if freedom < 2 or not outputs.any():
        return basis
    evidence, variances = _ridge_path(problem.features, outputs, freedom)
    totals = variances * is_line.sum()
    if evidence.max() < evidence[totals <= _WITHIN_REACH].max(initial=-np.inf) + _STRONG_NATS:
        return basis
    return replace(basis, variance=np.where(is_line, totals[evidence.argmax()], basis.variance))


def _ridge_path(
    features: np.ndarray, outputs: np.ndarray, freedom: int
) -> tuple[np.ndarray, np.ndarray]:
    """At each of the `_RATIOS`, an output's mean log evidence and the prior variance over y's.

    The noise is profiled out, and the rows have so many degrees of `freedom`.
    """
    features = features - features.mean(axis=1, keepdims=True, dtype=float)
    outputs = outputs / np.abs(outputs).max()
    if len(features) <= features.shape[1]:
        sizes, axes = np.linalg.eigh(features @ features.T)
        squares = np.sum((outputs @ features.T @ axes) ** 2, axis=0)
    else:
        sizes, axes = np.linalg.eigh(features.T @ features)
        squares = sizes * np.sum((outputs @ axes) ** 2, axis=0)
    inflation = 1 + np.outer(_RATIOS, np.maximum(sizes, 0))
    unexplained = np.maximum(1 - _RATIOS * (1 / inflation @ squares) / np.sum(outputs**2), 1e-9)
    evidence = -(freedom * np.log(unexplained) + np.log(inflation).sum(axis=1)) / 2
    return evidence, _RATIOS * unexplained
