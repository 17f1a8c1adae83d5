"""The one-standard-error rule, which chooses a dimension or a penalty by held-out losses."""

from collections.abc import Sequence

import numpy as np

from lowfold.model_selection.comparison import paired_difference


def excess_losses(
    losses: Sequence[np.ndarray], groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's total loss above the least, and the standard error of that paired difference.

    `losses` holds each model's loss at the same rows. With their `groups`, numbered from 0, the
    errors are cluster-robust.
    """
    best = min(losses, key=np.sum)
    pairs = [paired_difference(each, best, np.ones(len(best)), groups) for each in losses]
    excesses, errors = np.transpose(pairs)
    return excesses, errors


def simplest_within_one_error(
    losses: Sequence[np.ndarray], groups: np.ndarray | None = None, tolerance: float = 0.0
) -> int:
    """The position of the first model whose excess loss is at most its standard error.

    The models come simplest first. An excess may pass its error by `tolerance`.
    """
    excesses, errors = excess_losses(losses, groups)
    return int(np.argmax(excesses <= errors + tolerance))
