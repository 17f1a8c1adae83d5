"""The Gaussian variational bound (ELBO) of Ormerod and Wand, with q profiled out.

A group's effect is u = L v with v ~ N(0, I), which stays regular when L is singular, and
q(v) = N(m, C Cᵀ). The ELBO is concave in m and the lower triangular C (Challis and Barber), so
each group finds its own q by Newton's method. A Schur complement then gives the curvature in β, L.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch, BatchRows, rows_at
from lowfold.variational.mixed.independent.messages import GroupMessage, split
from lowfold.variational.mixed.newton import Point
from lowfold.variational.mixed.problem import free_entries

_MOST_STEPS = 60
_MOST_HALVINGS = 20


@dataclass(frozen=True)
class ProfiledElbo:
    """The objective, whose state is one `GroupMessage` a batch. Its derivatives are in β and L."""

    batches: list[Batch]
    blocks: tuple[int, ...]

    def __call__(self, parameters: np.ndarray, near: Point, slack: float) -> Point:
        coef, root = split(parameters, len(self.batches[0].X), self.blocks)
        size, value, left, messages = len(coef) + len(free_entries(self.blocks)[0]), 0.0, 0.0, []
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        for batch, message in zip(self.batches, near.state, strict=True):
            groups = _Groups(rows_at(batch.at(parameters), coef), root, free_entries(self.blocks))
            part = groups.profile(coef, message, slack / len(self.batches))
            value += part.value
            left += part.slack
            gradient += part.gradient
            curvature += part.curvature
            messages.append(part.state)
        return Point(parameters, value, gradient, curvature, messages, left)


@dataclass(frozen=True)
class _Iterate:
    """A q for each group, its ELBO, and the expected cumulant's derivatives at each row."""

    mean: np.ndarray
    spread: np.ndarray
    values: np.ndarray
    moments: list[np.ndarray]


@dataclass(frozen=True)
class _Expansion:
    """Each group's ELBO to second order, in L's free entries, then m, then C's lower triangle.

    `jacobian` is that of the mean and covariance of u, and `whitening` is a root of the inverse
    curvature in m and C alone. `whitened_gradient` is in those two.
    """

    q: _Iterate
    gradient: np.ndarray
    curvature: np.ndarray
    jacobian: np.ndarray
    whitening: np.ndarray
    whitened_gradient: np.ndarray
    score: np.ndarray
    precision: np.ndarray

    @property
    def slack(self) -> float:
        return float(np.sum(self.whitened_gradient**2) / 2)


class _Groups:
    """The ELBO of one batch's groups, at fixed β and L."""

    def __init__(
        self, rows: BatchRows, root: np.ndarray, free: tuple[np.ndarray, np.ndarray]
    ) -> None:
        self.rows, self.root, self.free = rows, root, free
        self.lower = i, j = free_entries((len(root),))
        # Half the variance of η is linear in the covariance of u, with these coefficients.
        self.squares = rows.Z[i] * rows.Z[j] * np.where(i == j, 0.5, 1)[:, None, None]

    def profile(self, coef: np.ndarray, message: GroupMessage, slack: float) -> Point:
        """Improve q from where `message` puts it until at most `slack` is left to gain."""
        at = self._expand(self._evaluate(*message.posterior(coef, self.root)))
        if self.rows.batch.is_pooled:  # a step here then costs far less than one in β and L
            slack = max(slack / 1e4, min(slack, 1e-10))
        if at.slack > slack:
            at = iterate(self._improve, at, tol=slack, max_iter=_MOST_STEPS).state
        rows, n_free, moments = self.rows, len(self.free[0]), at.q.moments
        features = np.concatenate([rows.Z * moments[2], self.squares * moments[3]])
        with_fixed = stacks.outer(features, rows.X)
        fixed = stacks.inner(at.jacobian, with_fixed)
        gradient, gram = rows.fixed_derivatives(moments[1], moments[2])
        gradient = np.concatenate([gradient, at.gradient[:n_free].sum(axis=-1)])
        cross = fixed[:n_free].sum(axis=-1)
        curvature = np.block([[gram, cross.T], [cross, at.curvature[:n_free, :n_free].sum(-1)]])
        coupling = np.concatenate([fixed[n_free:], at.curvature[n_free:, :n_free]], axis=1)
        coupling = stacks.inner(at.whitening, coupling)
        gradient -= np.einsum("lpg,lg->p", coupling, at.whitened_gradient)
        curvature -= np.tensordot(coupling, coupling, ((0, 2), (0, 2)))
        with_fixed = with_fixed[: len(self.root)].copy()
        effect = self.root @ at.q.mean
        shift = at.score + stacks.apply(at.precision, effect) + coef @ with_fixed
        message = GroupMessage(at.precision, shift, with_fixed)
        return Point(coef, float(at.q.values.sum()), gradient, curvature, message, at.slack)

    def _evaluate(self, mean: np.ndarray, spread: np.ndarray) -> _Iterate:
        rows, scaled = self.rows, stacks.product(self.root, spread)
        eta = rows.base + np.einsum("kng,kg->ng", rows.Z, self.root @ mean)
        variance = np.sum(stacks.inner(scaled, rows.Z) ** 2, axis=0)
        expected = rows.batch.family.expected_cumulant(eta, variance, rows.batch.observed, order=4)
        moments = [rows.scale * values for values in expected]
        divergence = (np.sum(mean**2, axis=0) + np.sum(spread**2, axis=(0, 1)) - len(mean)) / 2
        divergence -= np.log(np.maximum(stacks.diagonal(spread), 1e-300)).sum(axis=0)
        values = np.sum(rows.linear * eta - moments[0], axis=0) + rows.constant - divergence
        return _Iterate(mean, spread, values, moments)

    def _improve(self, at: _Expansion) -> tuple[_Expansion, float]:
        """One Newton step for every group, each halved until it gains."""
        old, k = at.q, len(self.root)
        step = stacks.apply(at.whitening, at.whitened_gradient)
        widening = np.zeros_like(old.spread)
        widening[self.lower] = step[k:]
        shrinkage = np.max(-stacks.diagonal(widening) / stacks.diagonal(old.spread), axis=0)
        length = 0.8 / np.maximum(shrinkage, 0.8)
        # Values are differences of terms as large as the fitted counts, and rounded as those are.
        floor = old.values - 1e-7 - 1e-13 * np.abs(old.moments[0]).sum(axis=0)
        for _ in range(_MOST_HALVINGS):
            new = self._evaluate(old.mean + length * step[:k], old.spread + length * widening)
            is_worse = new.values < floor
            if not is_worse.any():
                at = self._expand(new)
                return at, at.slack
            length[is_worse] /= 2
        return at, 0.0

    def _expand(self, q: _Iterate) -> _Expansion:
        rows, L, m, C = self.rows, self.root, q.mean, q.spread
        (r, c), (i, j), k = self.free, self.lower, len(L)
        in_L, in_m, in_C = slice(len(r)), slice(len(r), len(r) + k), slice(len(r) + k, None)
        _, fitted, second, third, fourth = q.moments

        # Derivatives in the mean and covariance of u.
        score = stacks.apply(rows.Z, rows.linear - fitted)
        P = stacks.outer(rows.Z * second, rows.Z)
        skew = stacks.outer(rows.Z * third, self.squares)
        inner = np.empty((k + len(i), k + len(i), m.shape[1]))
        inner[:k, :k], inner[:k, k:], inner[k:, :k] = P, skew, skew.swapaxes(0, 1)
        inner[k:, k:] = stacks.outer(self.squares * fourth, self.squares)

        # The chain rule through that mean, L m, and that covariance, M Mᵀ.
        M, S, eye = stacks.product(L, C), stacks.outer(C, C), stacks.identity(k)
        LS, PL = stacks.product(L, S), stacks.product(P, L)
        jacobian = np.zeros((len(inner), len(r) + len(inner), m.shape[1]))
        jacobian[:k, in_L] = eye[:, r] * m[c]
        jacobian[:k, in_m] = L[:, :, None]
        for a, b in (i[:, None], j[:, None]), (j[:, None], i[:, None]):
            jacobian[k:, in_L] += eye[a, r] * LS[b, c]
            jacobian[k:, in_C] += L[a, i][:, :, None] * M[b, j]
        curvature = stacks.inner(jacobian, stacks.product(inner, jacobian))

        # What the bending of that map adds, and the divergence from the prior.
        precision, PM = stacks.inner(L, PL) + eye, stacks.product(PL, C)
        entropy = np.zeros((len(i), m.shape[1]))
        entropy[i == j] = 1 / stacks.diagonal(C)
        curvature[in_L, in_L] += P[r[:, None], r] * S[c[:, None], c]
        curvature[in_m, in_m] += eye
        curvature[in_C, in_C] += precision[i[:, None], i] * eye[j[:, None], j]
        curvature[in_C, in_C] += stacks.identity(len(i)) * entropy**2
        # Only the lower blocks are read.
        curvature[in_m, in_L] -= eye[:, c] * score[r]
        curvature[in_C, in_L] += PL[r, i[:, None]] * C[c, j[:, None]]
        curvature[in_C, in_L] += PM[r, j[:, None]] * eye[c, i[:, None]]
        gradient = np.concatenate(
            [
                score[r] * m[c] - stacks.product(P, LS)[r, c],
                L.T @ score - m,
                entropy - stacks.product(precision, C)[i, j],
            ]
        )
        whitening = stacks.inverse_root(curvature[len(r) :, len(r) :])
        whitened_gradient = stacks.apply(whitening.swapaxes(0, 1), gradient[len(r) :])
        return _Expansion(q, gradient, curvature, jacobian, whitening, whitened_gradient, score, P)
