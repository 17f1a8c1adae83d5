"""Which of a table's clustered rows the chains may treat as independent."""

from typing import NamedTuple

import numpy as np

from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response
from lowfold.supervised.gradient.analysis import analyse_columns


class Grouped(NamedTuple):
    """The thinned `rows` in a random order, their clustering, and the verdict on all the rows."""

    rows: np.ndarray
    clustering: Clustering | None
    structure_found: bool


def judge_groups(
    groups: np.ndarray | None, X: np.ndarray, response: Response, shuffle: Shuffle
) -> Grouped | None:
    """None if the rows do not cluster. Gradient learning says how much of that is mere noise."""
    if (clustering := Clustering.among(groups, X, response.outputs, shuffle.distinct)) is None:
        return None
    coordinates = PrincipalCoordinates.of(X[shuffle.order], standardise=True)
    analysis = analyse_columns(X, coordinates, response, shuffle, groups, None)[0]
    left = of_rows(clustering, shuffle.distinct)
    assert left is not None
    if analysis.structure_found:
        left = left.given(analysis.fit.residuals.T)
    kept = left.thinned()
    return Grouped(shuffle.distinct[kept], of_rows(left, kept), analysis.structure_found)
