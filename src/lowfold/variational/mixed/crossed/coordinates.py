"""Coordinates for the variance parameters, in which a unit is about a standard error."""

from itertools import accumulate, pairwise

import numpy as np

from lowfold.variational.mixed.families import Gaussian
from lowfold.variational.mixed.problem import MixedProblem, column_signs, free_entries, unpack_root

# Limits on a trial step, as logarithms. Past them the prior or the residuals are lost to rounding.
_WIDEST_ANGLE = 17.0
_WIDEST_NOISE = 25.0
_WIDEST_ROOT = 25.0


class Coordinates:
    """A root's entry is noise · floor · sinh(coordinate / √levels).

    `floor` is the error with which a level's rows, of the given `information`, measure its effect.
    That is linear through the boundary, and logarithmic where the effects are well measured. A
    dispersion comes last, as √(2n) times the family's coordinate. The noise is 1 unless Gaussian.
    """

    def __init__(self, problem: MixedProblem, information: np.ndarray) -> None:
        self.family, self._blocks = problem.family, [term.blocks for term in problem.terms]
        self._entries = list(map(free_entries, self._blocks))
        counts = [len(rows) for rows, _ in self._entries]
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(counts)])]
        levels = np.repeat([term.n_levels for term in problem.terms], counts)
        totals = [
            (information @ term.Z**2)[rows]
            for term, (rows, _) in zip(problem.terms, self._entries, strict=True)
        ]
        self._floors, self._units = np.sqrt(levels / np.concatenate(totals)), np.sqrt(levels)
        self.dispersion_unit = np.sqrt(2 * problem.size)
        self.is_diagonal = np.concatenate([rows == columns for rows, columns in self._entries])

    def start(self) -> np.ndarray:
        """Uncorrelated effects that share a variance of about one."""
        spread = 1 / np.sqrt(self.is_diagonal.sum())
        x = self._units * np.arcsinh(spread * self.is_diagonal / self._floors)
        last = self.dispersion_unit * self.family.coordinate
        return np.append(x, [last] * self.family.has_dispersion)

    def parameters(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """The roots' entries, the noise, and the Jacobian of a `Solution`'s parameters in x."""
        angles = np.clip(x[: len(self._units)] / self._units, -_WIDEST_ANGLE, _WIDEST_ANGLE)
        has_noise = isinstance(self.family, Gaussian) and self.family.has_dispersion
        log_noise = x[-1] / self.dispersion_unit if has_noise else 0.0
        noise = float(np.exp(min(max(log_noise, -_WIDEST_NOISE), _WIDEST_NOISE)))
        entries = noise * self._floors * np.sinh(angles)
        slopes = noise * self._floors * np.cosh(angles) / self._units
        jacobian = np.diag(np.append(slopes, noise / self.dispersion_unit)[: len(x)])
        if has_noise:
            jacobian[:-1, -1] = entries / self.dispersion_unit
        return entries, noise, jacobian

    def roots(self, entries: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(unpack_root, (entries[span] for span in self.spans), self._blocks))

    def pack(self, roots: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([root[free] for root, free in zip(roots, self._entries, strict=True)])

    def has_diverged(self, x: np.ndarray) -> bool:
        """Whether a standard deviation is too large for the digits, or for a log or logit scale."""
        if np.abs(x[: len(self._units)] / self._units).max() > _WIDEST_ANGLE:
            return True
        is_bounded = not isinstance(self.family, Gaussian)
        return is_bounded and np.abs(self.parameters(x)[0]).max() > _WIDEST_ROOT

    def signs(self, entries: np.ndarray) -> np.ndarray:
        return self.pack([column_signs(root) for root in self.roots(entries)])
