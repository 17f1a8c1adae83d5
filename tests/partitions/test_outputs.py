"""`set_output` and Dask."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import config_context

from lowfold import PCA, SIR

VALUES = np.random.default_rng(0).normal(size=(200, 3))
FRAME = pd.DataFrame(VALUES, np.arange(200) * 7 % 50, list("abc"))


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("model", [PCA(2), SIR(1)], ids=["PCA", "SIR"])
def test_a_dask_frame_stays_lazy_and_keeps_its_index(model, container, uneven):
    expected = model.set_output(transform="pandas").fit_transform(FRAME, FRAME.a)
    model.set_output(transform=container)
    assert type(model.transform(FRAME)).__module__.startswith(container)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed at once")):
        scores = model.transform(uneven(FRAME))
    assert_frame_equal(scores.compute(), expected)
    assert_frame_equal(model.fit_transform(uneven(FRAME), uneven(FRAME).a).compute(), expected)


def test_a_dask_array_gives_a_dask_frame_when_frames_are_asked_for(uneven):
    model = PCA(2).fit(VALUES)
    with config_context(transform_output="pandas"):
        scores = model.transform(uneven(VALUES))
    assert isinstance(scores, dd.DataFrame)
    assert list(scores.columns) == ["pca0", "pca1"]
    assert_allclose(scores.compute(), model.transform(VALUES))
