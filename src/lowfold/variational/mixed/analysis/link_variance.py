"""The variance of a row's estimated η, from the errors of the coefficients and known effects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowfold.variational.mixed.problem import Effects


class Membership(NamedTuple):
    """Each row's level of one term, or −1 if it is unknown, and its columns for that term."""

    levels: np.ndarray
    Z: np.ndarray


def link_variances(
    X: np.ndarray, members: Sequence[Membership], effects: Sequence[Effects]
) -> tuple[np.ndarray, np.ndarray]:
    """The variance that is due to the coefficients, and that which would remain if they were known.

    `X` and the effects' drift are in coordinates in which the coefficients' errors are unit. Levels
    that never shared a row are taken to be independent given the coefficients.
    """
    variance = np.zeros(len(X))
    members = [Membership(levels, Z * (levels >= 0)[:, None]) for levels, Z in members]
    for (levels, Z), own in zip(members, effects, strict=True):
        X = X - np.einsum("ik,ikp->ip", Z, own.drift[levels])
        variance += np.einsum("ij,ijk,ik->i", Z, own.covariances[levels], Z)
        for place, (pairs, covariances) in own.shared.items():
            wanted = members[place].levels * len(own.means) + levels
            found = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
            products = np.einsum("ij,ijk,ik->i", members[place].Z, covariances[found], Z)
            variance += 2 * products * (pairs[found] == wanted)
    return np.einsum("ip,ip->i", X, X), variance.clip(0)
