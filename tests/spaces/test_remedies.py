"""Each likely mistake is refused by its index, with the advice that mends it."""

import re

import numpy as np
import pytest

from lowfold import spaces

C = np.array([[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]])
HOLLOW, I3 = C - np.eye(3), np.eye(3)
INDEFINITE = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
SHARES = [0.2, 0.3, 0.5]
MISTAKES = [
    (spaces.Composition(), SHARES, [20, 30, 50], "sum to 100, not 1.*percentages"),
    (spaces.Composition(), SHARES, [2, 7, 0], "counts, divide each row by its sum"),
    (spaces.Composition(), SHARES, [0.3, 0.3, 0.3], "remainder"),
    (spaces.Composition(), SHARES, [0.4, 0.6, 1], "column of totals"),
    (spaces.Composition(), SHARES, [0, 0, 0], "drop it"),
    (spaces.Composition(), SHARES, [0.6, -0.1, 0.5], "negative share -0.1, for part 1"),
    (spaces.Composition(0), SHARES, [0.5, 0.5, 0], "power above 0"),
    (spaces.Angle(), 1, 270, "period=360"),
    (spaces.Sphere(), [1, 0, 0], SHARES, "For shares of a whole, use Composition"),
    (spaces.Sphere(), [1, 0, 0], np.sqrt([0.2, 0.3, 0.505]), "length, or .* Composition"),
    (spaces.Sphere(), [1, 0, 0], [0, 0, 0], "no direction"),
    (spaces.Sphere(), [1, 0], [52, 13], "from_lat_lon"),
    (spaces.Correlation(), C, HOLLOW, "Set the diagonal to 1"),
    (spaces.OffLogCorrelation(), C, HOLLOW, "Set the diagonal to 1"),
    (spaces.Correlation(), C, HOLLOW + np.diag([0, 2e-16, -1e-16]), "Set the diagonal to 1"),
    (spaces.Correlation(), C, 3 * HOLLOW, "Fisher's z, take their tanh"),
    (spaces.Correlation(), C, 100 * HOLLOW + I3, "between −1 and 1"),
    (spaces.Correlation(), C, np.diag([1, 0, 1]), "Variable 1 has no positive variance"),
    (spaces.Correlation(), C, 4 * C, "square roots of its diagonal"),
    (spaces.Correlation(), C, np.tril(C), "copy the other"),
    (spaces.OffLogCorrelation(), C, np.ones((3, 3)), "allow singular matrices with Correlation"),
    (spaces.LogEuclidean(), C, HOLLOW, "Restore the variances"),
    (spaces.PowerEuclidean(), C, HOLLOW, "GraphLaplacian.from_adjacency"),
    (spaces.BuresWasserstein(), C, -C, "not their logarithms"),
    (spaces.AffineInvariant(), C, INDEFINITE, "Raise its negative eigenvalues"),
    (spaces.Cholesky(), C, 3 * I3 - 1, "For networks, use GraphLaplacian"),
]


@pytest.mark.parametrize(("space", "valid", "invalid", "advice"), MISTAKES)
def test_the_advice_fits_the_mistake(space, valid, invalid, advice):
    with pytest.raises(ValueError, match=f"^Point 2 .*{advice}"):
        space.mean([valid, valid, invalid])


def test_compositions_in_columns_are_to_be_transposed(rng):
    with pytest.raises(ValueError, match="transpose"):
        spaces.Composition().mean(rng.dirichlet(np.ones(3), 20).T)


@pytest.mark.parametrize("space", [spaces.Correlation(), spaces.OffLogCorrelation()], ids=repr)
def test_the_advised_shrinkage_is_enough(space):
    with pytest.raises(ValueError, match="Shrink") as refusal:
        space.validate([INDEFINITE])
    kept, added = map(float, re.search(r"to (\S+) C \+ (\S+) I", str(refusal.value)).groups())
    space.validate([kept * INDEFINITE + added * I3])
