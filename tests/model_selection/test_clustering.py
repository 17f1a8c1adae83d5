import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import ttest_1samp

from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor
from lowfold.model_selection import time_blocks
from lowfold.model_selection.cluster_tests import association_pvalue, rank_pvalues, within_pvalue
from lowfold.model_selection.clustering import Clustering, folds_of
from lowfold.model_selection.effective_size import design_effects

GROUPS = np.repeat(np.arange(40), 6)


def clustered(rng, share, n_columns, groups=GROUPS):
    shared = rng.normal(size=(groups.max() + 1, n_columns))[groups]
    return share**0.5 * shared + (1 - share) ** 0.5 * rng.normal(size=shared.shape)


def test_the_design_effect_is_the_inflation_of_a_covariance(rng):
    pairs = [(clustered(rng, 0.8, 1), clustered(rng, 0.5, 1)) for _ in range(1000)]
    inflation = np.var([np.vdot(x - x.mean(), y) for x, y in pairs]) / len(GROUPS)
    found = [Clustering.of(GROUPS, x, y, slice(None)).design_effect for x, y in pairs[:20]]
    assert np.mean(found) == pytest.approx(inflation, rel=0.2)


def test_groups_of_independent_rows_are_ignored(rng):
    assert Clustering.of(GROUPS, clustered(rng, 0, 4), clustered(rng, 0, 1), slice(None)) is None


def test_one_product_gets_the_t_test_of_the_groups_totals(rng):
    x = clustered(rng, 1, 1)
    y = 0.4 * x + clustered(rng, 1, 1)
    totals = np.bincount(GROUPS, ((x - x.mean()) * (y - y.mean()))[:, 0])
    assert association_pvalue(x, y, GROUPS) == pytest.approx(ttest_1samp(totals, 0).pvalue)
    assert association_pvalue(x, -y, GROUPS, np.vdot, positive=True) == 1


def test_the_level_holds_for_unequal_groups(rng):
    groups = np.repeat(np.arange(30), rng.geometric(1 / 8, 30))
    pairs = ((clustered(rng, 0.7, 5, groups), clustered(rng, 0.7, 2, groups)) for _ in range(200))
    assert np.mean([association_pvalue(x, y, groups) < 0.05 for x, y in pairs]) <= 0.06


def test_the_rank_is_found(rng):
    X = clustered(rng, 0.5, 5)
    Y = clustered(rng, 0.5, 4) + 2 * np.pad(X[:, :2], ((0, 0), (0, 2)))
    assert (rank_pvalues(X, Y, GROUPS, 4) < 0.01).tolist() == [True, True, False, False]


def test_folds_and_thinning_keep_to_the_groups():
    clustering = Clustering(GROUPS, 1.0, 0.4)
    assert np.bincount(GROUPS[clustering.thinned()]).tolist() == [2] * 40
    for training, held in folds_of(len(GROUPS), 5, None, clustering):
        assert len(held) == 48
        assert not np.isin(GROUPS[held], GROUPS[training]).any()


def test_the_design_effect_allows_for_groups_that_follow_on(rng):
    groups = time_blocks(np.arange(600), 300)
    series = lfilter([0.6], [1, -0.8], rng.normal(size=(1000, 2, 300)))[:, :, groups]
    inflation = np.var([np.vdot(x - x.mean(), y) for x, y in series]) / len(groups)
    found = [design_effects(x[:, None], y[:, None], groups) for x, y in series[:20]]
    assert np.mean(found) == pytest.approx(inflation, rel=0.2)


@pytest.mark.rate(0.9, draws=40)
def test_groups_in_no_order_have_moultons_effect_alone(rng):
    x = clustered(rng, 1, 1)
    assert design_effects(x, x + clustered(rng, 1, 1), GROUPS) == pytest.approx(6)


def test_the_test_within_groups_holds_for_random_walks(rng):
    blocks, walks = np.arange(200) // 20, rng.normal(size=(200, 200, 4)).cumsum(axis=1)
    null = [within_pvalue(each[:, 1:], each[:, :1], blocks) for each in walks]
    true = [within_pvalue(each[:, 1:], each[:, :1] + 2 * each[:, 1:2], blocks) for each in walks]
    assert np.mean(np.array(null) < 0.05) < 0.1  # three binomial standard errors
    assert np.mean(np.array(true) < 0.05) > 0.9


@pytest.mark.rate(0.95, draws=8)
def test_unrelated_walks_in_blocks_are_no_structure(rng):
    walks, order = rng.normal(size=(200, 7)).cumsum(axis=0), rng.permutation(200)
    X, y = walks[order, 1:], walks[order, 0] > np.median(walks[:, 0])
    assert not AdditiveIndexClassifier().fit(X, y, groups=time_blocks(order)).structure_found_


@pytest.mark.rate(0.9, draws=4)
def test_related_walks_in_blocks_are_found(rng):
    walks = rng.normal(size=(200, 4)).cumsum(axis=0)
    X, y = walks[:, 1:], walks[:, 1] + 0.5 * walks[:, 0]
    assert AdditiveIndexRegressor().fit(X, y, groups=time_blocks(range(200))).structure_found_


@pytest.mark.rate(0.9, draws=4)
def test_units_numbered_by_their_outcome_are_not_blocks_of_time(rng):
    units = np.repeat(np.arange(20), 5)
    X, y = rng.normal(size=(20, 5))[units] + 0.3 * rng.normal(size=(100, 5)), units >= 10
    X[:, 0] += 4 * y
    assert AdditiveIndexClassifier().fit(X, y, groups=units).structure_found_
