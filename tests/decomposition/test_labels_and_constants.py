"""What a covariance matrix, a mean or scores carry besides their numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import PCA, PrincipalCurve, PrincipalSurface, ProbabilisticPCA, SparsePCA


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(120, 4)) @ rng.normal(size=(4, 4)) + 5, columns=[*"abcd"])


@pytest.mark.parametrize("kind", [PCA, SparsePCA])
def test_constant_columns_stay_constant_in_a_covariance_matrix(frame, kind):
    X = np.column_stack([frame * [1e-9, 1, 1, 1e9], np.full(120, 0.1), np.full(120, 1e3 + 0.7)])
    from_matrix = kind(2, scale=True).fit_covariance(np.cov(X.T), X.mean(axis=0))
    assert_allclose(from_matrix.loadings_, kind(2, scale=True).fit(X).loadings_, atol=1e-6)


def test_a_mean_is_matched_by_name(frame):
    for mean in (frame.mean()[::-1], frame.mean()[::-1].to_frame().T):
        assert_allclose(PCA().fit_covariance(frame.cov(), mean).mean_, frame.mean())
    with pytest.raises(ValueError, match="no entry for 'a'"):
        PCA().fit_covariance(frame.cov(), frame.mean().rename({"a": "z"}))


@pytest.mark.parametrize("model", [PCA(2), ProbabilisticPCA(2), PrincipalSurface()])
def test_scores_are_matched_by_name(frame, model):
    scores = model.set_output(transform="pandas").fit_transform(frame)
    assert_allclose(model.inverse_transform(scores.iloc[:, ::-1]), model.inverse_transform(scores))


def test_estimators_draw_themselves(frame):
    assert len(PCA("auto").fit(frame).plot_scree().axes[0].lines) == 3
    assert_allclose(PCA(2).fit(frame).plot_scree().axes[0].lines[0].get_xdata(), [1, 2])
    labels = [text.get_text() for text in PCA().fit(frame).plot_biplot(frame).axes[0].texts]
    assert set("abcd") <= set(labels)
    curve = PrincipalCurve().fit(frame[["a", "b"]])
    drawn = curve.plot(frame[["b", "a"]]).axes[0].lines[0].get_xydata()
    assert_allclose(drawn[:1], curve.inverse_transform(0))
