"""Stochastic Lanczos quadrature for the log determinant that the layout's factorisation drops.

The effects' precision A is factored as if it were F Fᵀ. The likelihood needs log |A|, and so lacks
−½ tr log S, where S = F⁻¹ A F⁻ᵀ. That is estimated by Lanczos quadrature from random signs (Ubaru,
Chen and Saad, 2017). The trace of S − I is exactly zero, and taking it away removes most noise.
"""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.variational.mixed.crossed.posterior import PrecisionFactor
from lowfold.variational.mixed.crossed.profile import SETTLED, Profile
from lowfold.variational.mixed.families import Gaussian
from lowfold.variational.mixed.newton import Point, ascend

# The rows times the probes, within a least and a greatest number of probes.
_WORK, _PROBES = 1_500_000, (12, 64)
_TOL, _MAX_STEPS = 1e-4, 50

# In standard errors: the step of the differences, and the distance from the top that is ignored.
_STEP, _NEAR = 0.2, 0.1


def maximise_corrected(profile: Profile, start: Point, max_iter: int) -> Point:
    """Newton's ascent with `dropped_likelihood` added, from the profile's own maximum."""

    def objective(x: np.ndarray, near: Point, _: float) -> Point:
        if not profile.coordinates.has_diverged(x):
            fit = profile.fit(x, near.state[0].posterior, SETTLED)
            if fit.error <= 1e-6:
                return with_dropped_likelihood(profile, profile.point(x, fit))
        return replace(near, value=-np.inf)

    first = with_dropped_likelihood(profile, start)
    return ascend(objective, first, tol=_NEAR**2 / 2, max_iter=max_iter).state


def with_dropped_likelihood(profile: Profile, point: Point) -> Point:
    """The point with `dropped_likelihood` added, and its slope and curvature on each axis."""
    if profile.layout.is_exact:
        return point
    x, q = point.parameters, point.state[0].posterior
    family = profile.problem.family
    has_noise = isinstance(family, Gaussian) and family.has_dispersion

    def moved(step: np.ndarray) -> float:
        if has_noise and step[-1]:  # the noise scales the effects too, and leaves S
            return here
        return dropped_likelihood(profile.factor(x + step, q))

    here = dropped_likelihood(q.factor)
    up, down = (np.array([*map(moved, step * np.eye(len(x)))]) for step in (_STEP, -_STEP))
    return replace(
        point,
        value=point.value + here,
        gradient=point.gradient + (up - down) / (2 * _STEP) * (x != 0),
        curvature=point.curvature - np.diag(up + down - 2 * here) / _STEP**2,
    )


def dropped_likelihood(factor: PrecisionFactor) -> float:
    """−½ tr log S. The probes are always the same, so this is smooth in the parameters."""
    if factor.design.layout.is_exact:
        return 0.0
    size, count = factor.design.layout.size, np.clip(_WORK // len(factor.weights), *_PROBES)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (count, size)) / np.sqrt(size)
    tridiagonal = np.zeros((count, _MAX_STEPS + 1, _MAX_STEPS + 1))

    def step(state: tuple) -> tuple[tuple, float]:
        j, before, vectors, last = state
        image = factor.whitened_product(vectors) - before
        tridiagonal[:, j, j] = diagonal = np.vecdot(image, vectors)
        image -= diagonal[:, None] * vectors
        tridiagonal[:, j + 1, j] = lengths = np.linalg.norm(image, axis=1)
        nodes, axes = np.linalg.eigh(tridiagonal[:, : j + 1, : j + 1])
        losses = nodes - 1 - np.log(np.maximum(nodes, 1e-15))
        value = size * np.vecdot(axes[:, 0] ** 2, losses).mean() / 2
        following = image / np.maximum(lengths, 1e-12)[:, None]
        return (j + 1, lengths[:, None] * vectors, following, value), abs(value - last)

    return float(iterate(step, (0, 0, probes, np.inf), tol=_TOL, max_iter=_MAX_STEPS).state[-1])
