"""A test of each term of the formula."""

from math import prod

import numpy as np
import pandas as pd

from lowfold.variational.mixed.analysis.errors import basis_beyond
from lowfold.variational.mixed.analysis.record import Analysis
from lowfold.variational.mixed.terms import Product


def term_tests(analysis: Analysis, categorical: set[str], kind: int) -> pd.DataFrame:
    """Wald's F for each term. One that adds no column to the others has no test."""
    terms, tests = [term for term in dict.fromkeys(analysis.terms) if term], []
    for term in terms:
        hypothesis = (
            _after_others(analysis, term) if kind == 2 else _averaged(analysis, term, categorical)
        )
        tests.append(
            analysis.errors.f_test(hypothesis) if len(hypothesis) else (np.nan, 0, np.nan, np.nan)
        )
    index = pd.Index([":".join(term) for term in terms], name="term")
    table = pd.DataFrame(tests, index, ["statistic", "numerator_df", "df", "pvalue"], dtype=float)
    return table.astype({"numerator_df": int})


def _after_others(analysis: Analysis, term: Product) -> np.ndarray:
    """Type II: what the term adds to all the terms that do not contain it."""
    loadings = analysis.errors.loadings
    own = loadings[:, [other == term for other in analysis.terms]]
    others = loadings[:, [not set(term) <= set(other) for other in analysis.terms]]
    basis = basis_beyond(own, others).T
    # The degrees of freedom depend a little on the basis. This one is the term's coefficients.
    return np.linalg.solve(basis @ own, basis) if len(basis) == own.shape[1] else basis


def _averaged(analysis: Analysis, term: Product, categorical: set[str]) -> np.ndarray:
    """Type III: the term's coefficients, averaged equally over the factors it interacts with."""
    places: dict[Product, list[int]] = {}
    for place, other in enumerate(analysis.terms):
        places.setdefault(other, []).append(place)
    present, rows = set(map(frozenset, places)), np.zeros((len(places[term]), len(analysis.terms)))
    for other, columns in places.items():
        if not set(term) <= set(other) or not set(other).difference(term) <= categorical:
            continue
        if len(other) > 1 and not all(frozenset(other) - {name} in present for name in other):
            raise ValueError(_NO_MARGINS.format(":".join(other)))
        widths = {name: len(places.get((name,), columns)) for name in other}
        if prod(widths.values()) != len(columns):
            raise ValueError(_NO_MARGINS.format(":".join(other)))
        order = [*map(other.index, term), *(j for j, name in enumerate(other) if name not in term)]
        grid = np.reshape(columns, list(widths.values())).transpose(order).reshape(len(rows), -1)
        share = 1 / prod(widths[name] + 1 for name in other if name not in term)
        np.put_along_axis(rows, grid, share, axis=1)
    if not analysis.errors.is_estimable(rows).all():
        raise ValueError(
            f"The type III test of {':'.join(term)} cannot be estimated, since columns are "
            "collinear or some combination of levels has no rows. Use kind=2."
        )
    return rows @ analysis.errors.spread


_NO_MARGINS = (
    "Type III tests need the intercept and every lower term of {}. Add them, or use kind=2."
)
