import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import special_ortho_group

from lowfold.preprocessing.outliers import (
    FAR_OUT,
    RadialScale,
    central_range,
    clip_cells,
    clip_outliers,
    clip_rows,
    columnwise_outlyingness,
    has_high_leverage,
)


@pytest.mark.parametrize("n", [1, 2, 12, 500])
def test_the_central_range_is_numpys(n, rng):
    values = np.sort(rng.normal(size=n))
    assert_array_equal(
        central_range(values, 0.1), np.quantile(values, [0.1, 0.9], method="nearest")
    )


def test_normal_rows_are_left_alone_by_every_rule(rng):
    X = rng.normal(size=(2000, 5))
    assert clip_outliers(X) is X
    assert clip_cells(X, np.zeros(5), np.ones(5)) is X
    assert clip_rows(X, columnwise_outlyingness(X)) is X
    assert clip_rows(X, RadialScale.of(X).outlyingness(X)) is X
    assert not has_high_leverage(X).any()


def test_outlyingness_ignores_rotations_or_units(rng):
    X = rng.standard_t(2, size=(200, 3))
    turned = 5 * X @ special_ortho_group.rvs(3, random_state=0) + 7
    assert_allclose(RadialScale.of(turned).outlyingness(turned), RadialScale.of(X).outlyingness(X))
    rescaled = X * [1e-6, -1, 1e6] + [0, 3, 0]
    assert_allclose(columnwise_outlyingness(rescaled), columnwise_outlyingness(X))


def test_outliers_do_not_mask_each_other_and_keep_their_directions(rng):
    X = rng.normal(size=(200, 3))
    X[:15] *= 1e6
    scale = RadialScale.of(X)
    clipped = clip_rows(X, scale.outlyingness(X), scale.centre)
    assert_array_equal(clipped[15:], X[15:])
    assert_allclose(scale.outlyingness(clipped[:15]), FAR_OUT)
    assert_allclose(np.cross(clipped - scale.centre, (X - scale.centre) / 1e6), 0, atol=1e-9)
    assert_array_equal(np.flatnonzero(columnwise_outlyingness(X) > FAR_OUT), range(15))


def test_a_lone_cell_is_clipped_but_a_far_row_is_not():
    X = np.array([[100, 0, 0, np.nan], [100, 100, 100, 100]])
    clipped = clip_cells(X, np.zeros(4), np.full(4, 2))
    assert_array_equal(clipped, [[20, 0, 0, np.nan], X[1]])
