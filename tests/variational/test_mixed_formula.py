import re

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from lowfold.variational.mixed.design import Coding, Design
from lowfold.variational.mixed.formula import parse
from lowfold.variational.mixed.separation import refuse_separation


@pytest.fixture
def rows(rng):
    n = 200
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 3, n),
            "t": rng.normal(size=n),
            "a": rng.choice(list("pqr"), n),
            "b": rng.choice(list("uv"), n),
            "g": rng.integers(10, size=n),
            "dose (mg)": rng.uniform(size=n),
            "Sepal.Length": rng.uniform(size=n),
        }
    )


def design(formula, frame):
    return Design(Coding(formula), frame, learn=True)


@pytest.mark.parametrize(
    "terms",
    [
        "x * t",
        "a * b",
        "0 + a + b",
        "a * x - 1",
        "a:x",
        "a:b",
        "0 + a:b",
        "a / b",
        "(a + b + x)^2",
        "a * b * x - a:b:x",
        "C(g) + log(x)",
        "`dose (mg)` + center(x):b",
    ],
)
def test_columns_are_those_of_formulaic(rows, terms):
    expected = formulaic.model_matrix(terms, rows)
    columns = design(f"y ~ {terms} + (1 | g)", rows).fixed()
    assert sorted(columns.names) == sorted(expected.columns)
    assert_allclose(columns.values, expected[columns.names], atol=1e-14)


def test_arithmetic_and_comparisons(rows):
    terms = "I(-x^2 + 1) + I(a == 'q') + I(t > 0) + sqrt(`dose (mg)`) + Sepal.Length + scale(t)"
    made = design(f"log(x) ~ (1 | g) + offset(2 * t) - 1 + {terms} + offset(x)", rows)
    expected = [
        1 - rows.x**2,
        rows.a == "q",
        rows.t > 0,
        rows["dose (mg)"] ** 0.5,
        rows["Sepal.Length"],
        (rows.t - rows.t.mean()) / rows.t.std(ddof=0),
    ]
    assert_allclose(made.fixed().values, np.column_stack(expected))
    assert_allclose(made.offset(), 2 * rows.t + rows.x)


def test_polynomials_are_orthogonal_and_remembered(rows):
    made = design("y ~ poly(x, 3) + a + scale(t) + (1 | g)", rows.assign(x=rows.x + 1e4))
    columns = made.fixed().values
    basis = np.linalg.qr(np.vander(rows.x, 4, increasing=True))[0] * np.sqrt(len(rows))
    assert_allclose(np.abs(columns[:, :4]), np.abs(basis), atol=1e-8)
    alone = Design(made.coding, rows.assign(x=rows.x + 1e4)[7:8], learn=False)
    assert_allclose(alone.fixed().values, columns[7:8])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(t | g)", {"g": [["Intercept", "t"]]}),
        ("(t || g)", {"g": [["Intercept"], ["t"]]}),
        ("(1 | g) + (0 + t | g)", {"g": [["Intercept"], ["t"]]}),
        ("(0 + b | g)", {"g": [["b[u]", "b[v]"]]}),
        ("(1 | a/b)", {"a": [["Intercept"]], "a:b": [["Intercept"]]}),
        ("(1 | a:b) + (t - 1 | g)", {"a:b": [["Intercept"]], "g": [["t"]]}),
    ],
)
def test_random_terms(rows, terms, expected):
    made = design(f"y ~ {terms}", rows)
    assert {g: [block.names for block in made.random(g)] for g in made.groupings} == expected


def test_nested_levels_are_the_combinations_that_occur(rows):
    codes, levels = design("y ~ (1 | a:b:g)", rows).groups("a:b:g")
    assert list(levels[codes]) == list(zip(rows.a, rows.b, rows.g, strict=True))
    assert levels.is_unique
    assert levels.is_monotonic_increasing


def test_a_categoricals_order_sets_the_reference_level(rows):
    order = ["unused", "r", "p", "q"]
    frames = [
        rows.assign(a=pd.Categorical(rows.a, order)),
        pl.DataFrame({"a": pl.Series(rows.a.tolist(), dtype=pl.Enum(order))}),
    ]
    for frame in frames:
        columns = design("y ~ a + (1 | g)", frame).fixed()
        assert columns.names == ["Intercept", "a[T.p]", "a[T.q]"]
        assert_array_equal(columns.values[:, 1], rows.a == "p")


@pytest.mark.parametrize(
    ("formula", "marked", "complaint"),
    [
        ("y ~ x + (1 | g", "(", "never closed"),
        ("y ~ x) + (1 | g)", ")", "closes nothing"),
        ("y x + (1 | g)", "y", "one ~"),
        ("y ~ x ~ (1 | g)", "~", "one ~"),
        ("y ~ x t + (1 | g)", "t", "operator is missing"),
        ("y ~ x + * t + (1 | g)", "*", "term is missing"),
        ("y ~ (1 | g) +", "+", "term is missing"),
        ("y ~ x + 1 | g", "|", "own brackets"),
        ("y ~ x + (1 | )", "|", "a grouping"),
        ("y ~ x - (1 | g)", "-", "are added"),
        ("y ~ 0 + (1 | g)", "~", "no fixed effect"),
        ("y ~ x^2 + (1 | g)", "^", "I(x^2)"),
        ("y ~ (x + t)^2.5 + (1 | g)", "2.5", "whole order"),
        ("y ~ 2*x + (1 | g)", "2", "inside I()"),
        ("y ~ np.log(x) + (1 | g)", "np.log", "Did you mean 'log'"),
        ("y ~ poly(x) + (1 | g)", "poly(x)", "whole degree"),
        ("y ~ log(C(a)) + (1 | g)", "log(C(a))", "term by itself"),
        ("y ~ x:offset(t) + (1 | g)", "offset", "whole term"),
        ("cbind(y) ~ (1 | g)", "cbind", "successes, failures"),
        ("y ~ log(sepal.length) + (1 | g)", "sepal.length", "Did you mean 'Sepal.Length'"),
        ("y ~ print(x) + (1 | g)", "print", "not a transform"),
        ("y ~ I(x[0]) + (1 | g)", "I(x[0])", "are allowed"),
        ("y ~ I((x).real) + (1 | g)", "I((x).real)", "are allowed"),
        ("y ~ {x + 1} + (1 | g)", "{", "no operator"),
    ],
)
def test_errors_underline_the_fault(rows, formula, marked, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)) as error:
        design(formula, rows).fixed()
    line, marks = str(error.value).splitlines()[-2:]
    assert line[marks.index("^") : len(marks)] == marked


def test_any_run_of_tokens_is_read_or_refused_plainly(rng):
    tokens = [*"xt01+-*/:^()|,", "log(", "I(", "(1|g)", "offset(", "'a'", "2", "`"]
    refused = 0
    for _ in range(1500):
        try:
            parse(f"y ~ {' '.join(rng.choice(tokens, rng.integers(1, 6)))} + (1 | g)")
        except ValueError as error:
            refused += str(error).endswith("^")
        else:
            refused += 1
    assert refused == 1500


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    n = 16
    columns = np.column_stack([np.ones(n), rng.normal(size=n), rng.integers(3, size=(n, 2))])
    pulls = np.where(rng.logistic(size=n) < 2 * columns[:, 1], seed % 2, -1.0)
    best = linprog(
        -pulls @ columns,
        A_ub=-pulls[:, None] * columns,
        b_ub=np.zeros(n),
        A_eq=columns * (pulls == 0)[:, None],
        b_eq=np.zeros(n),
        bounds=(-1, 1),
    )
    basis, factor = np.linalg.qr(columns)
    try:
        refuse_separation(basis * np.sqrt(n), factor, list("abcd"), pulls)
    except ValueError:
        found = True
    else:
        found = False
    assert found == (best.fun < -1e-7)
