import re
from dataclasses import replace

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from scipy.optimize import linprog

import lowfold
from lowfold.state import SCHEMAS
from lowfold.variational.mixed.design import Coding, Design, factorize
from lowfold.variational.mixed.formula import formula_columns, parse, rename_formula_columns
from lowfold.variational.mixed.old_formulas import respell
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


def test_terms_are_those_of_r(reference):
    for terms, labels in reference("formulas")["terms"]["sums"].items():
        expected = [set(label.split(":")) - {"1"} for label in labels.split()]
        formula = parse(f"y ~ {terms} + ({terms} | g)")
        assert list(map(set, formula.fixed)) == expected, terms
        assert formula.random[0].products == formula.fixed


def random_sum(rng, switches="", depth=0):
    """A sum of products, among which the `switches` may stand."""

    def operand():
        if depth < 2 and rng.random() < 0.3:
            return f"({random_sum(rng, switches, depth + 1)}){rng.choice(['', '', '^2', '^3'])}"
        return rng.choice(list("abxt"))

    text = ""
    for index in range(rng.integers(1, 4)):
        text += rng.choice([" + ", " + ", " - "]) if index else ""
        if switches and rng.random() < 0.25:
            text += rng.choice(list(switches))
            continue
        text += operand()
        while rng.random() < 0.35:
            text += rng.choice([":", " * ", " / "]) + operand()
    return text


def products_of_formulaic(terms):
    """Its products, of which ``1:a`` and ``a`` are one. None if it refuses the sum."""
    try:
        products = [[str(f) for f in t.factors if str(f) != "1"] for t in formulaic.Formula(terms)]
    except (formulaic.errors.FormulaicError, TypeError):  # the latter for nesting within nothing
        return None
    return [tuple(p) for j, p in enumerate(products) if set(p) not in map(set, products[:j])]


def test_random_sums_have_the_terms_and_order_of_formulaic(rng):
    sums = {terms: products_of_formulaic(terms) for terms in (random_sum(rng) for _ in range(200))}
    assert sum(map(bool, sums.values())) > 80
    for terms in filter(sums.get, sums):
        assert parse(f"y ~ {terms}").fixed == sums[terms], terms


def test_a_factor_of_one_keeps_the_other_side():
    """R reads ``a * 1`` so too, but drops `a` from ``1 * a``."""
    assert parse("y ~ 1 * a").fixed == [(), ("a",)]


def test_a_formula_needs_no_random_effect():
    assert parse("y ~ x").random == []


def joined(operator, count):
    return operator.join(f"x{j}" for j in range(count))


@pytest.mark.parametrize(
    ("terms", "size"),
    [
        (joined(" * ", 11), "2,047"),
        (joined(" * ", 16), "65,535"),
        (joined(" * ", 60), f"{2**60 - 1:,}"),
        (f"x0 + {joined(' * ', 16)} - x1", "65,535"),
        (f"({joined(' + ', 100)})^4", "4,087,975"),
        (f"({joined(' + ', 100)} + x0:x1)^4", "more than 4,000"),
        (f"({joined(' * ', 16)} | g)", "65,535"),
    ],
    ids=range(7),
)
def test_too_many_terms_are_refused_with_their_number(terms, size):
    with pytest.raises(ValueError, match=f"makes {size} terms, and the limit is 2,000"):
        parse(f"y ~ {terms}")


def test_the_limit_is_on_the_terms_that_remain():
    assert len(parse(f"y ~ {joined(' * ', 11)} - {joined(' * ', 10)}").fixed) == 1025


@pytest.mark.parametrize(
    ("terms", "size"),
    [
        (joined(":", 40), 3**40),
        (joined(" * ", 10), 3**10),
        (f"({joined(' + ', 40)})^2", 1 + 40 * 2 + 780 * 4),
    ],
    ids=range(3),
)
def test_too_many_columns_are_refused_with_their_number(terms, size):
    frame = pd.DataFrame({f"x{j}": list("pqr") for j in range(40)})
    with pytest.raises(ValueError, match=f"makes? {size:,} columns"):
        design(f"y ~ {terms}", frame).fixed()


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


def test_a_degree_may_be_named(rows):
    named, plain = (design(f"y ~ poly(x, {d})", rows).fixed() for d in ("degree = 2", "2"))
    assert_array_equal(named.values, plain.values)


@pytest.mark.parametrize("df", [1, 2, 4, 7])
@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e5, 1), (0, 1e-200)])
def test_natural_splines_are_those_of_r(reference, df, shift, unit):
    recorded = reference("formulas")
    old, new = (pd.DataFrame({"x": recorded["input"][key]}) * unit + shift for key in ("x", "new"))
    made = design(f"y ~ 0 + ns(x, df={df})", old)
    assert made.fixed().names == [f"ns(x, df={df})[{j + 1}]" for j in range(df)]
    columns = Design(made.coding, new, learn=False).fixed().values
    assert_allclose(columns, recorded["ns"]["by_df"][str(df)], atol=1e-9)


def test_natural_splines_span_any_natural_interpolant(rows, rng):
    knots = np.quantile(np.log(rows.x), np.linspace(0, 1, 6))
    curve = CubicSpline(knots, rng.normal(size=6), bc_type="natural")(np.log(rows.x))
    columns = design("y ~ ns(log(x), 5)", rows).fixed().values
    assert_allclose(columns @ np.linalg.lstsq(columns, curve)[0], curve, atol=1e-12)


@pytest.mark.parametrize(
    ("x", "complaint"),
    [
        ([1, 2, 3, 4] * 5, "at least 5 distinct values, but has 4"),
        ([0] * 10 + [*range(10)], "several fall at 0,"),
        ([1, 2, 3] + [4] * 14 + [5, 6, 7], "several fall at 4,"),
    ],
)
def test_splines_need_distinct_knots(x, complaint):
    with pytest.raises(ValueError, match=complaint):
        design("y ~ ns(x, 4)", pd.DataFrame({"x": x})).fixed()


@pytest.mark.parametrize(
    ("term", "column", "name", "first"),
    [
        ('relevel(a, ref="q")', "a", "a", "q"),
        ("relevel(a, 'r')", "a", "a", "r"),
        ("a + relevel(a, 'r') + a", "a", "a", "r"),
        ("relevel(factor(g), ref=2)", "g", "factor(g)", 2),
        ("relevel(as.factor(g), ref = '2')", "g", "as.factor(g)", 2),
        ("relevel(C(half), -1)", "half", "C(half)", -1.0),
        ("relevel(factor(high), 'TRUE')", "high", "factor(high)", True),
        ("relevel(factor(day), '1970-01-03')", "day", "factor(day)", pd.Timestamp("1970-01-03")),
    ],
)
def test_a_chosen_reference_level(rows, term, column, name, first):
    rows = rows.assign(half=rows.g / 2 - 2, high=rows.t > 0, day=pd.to_datetime(rows.g, unit="D"))
    others = sorted(set(rows[column]) - {first})
    made = design(f"y ~ {term}", rows)
    columns = made.fixed()
    assert columns.names[1:] == [f"{name}[T.{level}]" for level in others]
    assert_array_equal(columns.values[:, 1:].T, [rows[column] == level for level in others])
    kept = rows[column] != first
    new = Design(made.coding, rows[kept], learn=False).fixed()
    assert_array_equal(new.values, columns.values[kept])


@pytest.mark.parametrize(
    ("term", "complaint"),
    [
        ("relevel(a, 'Q')", "no row of 'a' has it. Did you mean 'q'?"),
        ("relevel(a, 2)", "not its position. Choose among 'p', 'q', 'r'."),
        ("relevel(g, 2)", "write relevel(factor(g), ref=2)"),
    ],
)
def test_a_reference_must_be_a_level(rows, term, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        design(f"y ~ {term}", rows).fixed()


def test_text_is_sorted_as_in_r(reference, rng):
    expected = reference("formulas")["levels"]["sorted"]
    labels = pd.Series(rng.permutation(expected * 2))
    for dtype in (object, "string"):
        codes, levels = factorize(labels.astype(dtype))
        assert list(levels) == expected
        assert list(levels[codes]) == list(labels)


def test_case_decides_neither_the_reference_nor_the_success(rows):
    frame = rows.assign(
        answer=np.where(rows.y > 0, "Yes", "no"), arm=np.where(rows.t > 0, "Drug", "control")
    )
    model, turned = (
        lowfold.MixedModel(f"{response} ~ arm + (1 | g)", "bernoulli").fit(frame)
        for response in ("answer", "relevel(answer, 'Yes')")
    )
    assert list(model.coding_.outcomes) == ["no", "Yes"]
    assert list(model.coef_.index) == ["Intercept", "arm[T.Drug]"]
    assert_allclose(turned.coef_, -model.coef_, atol=1e-3)


def test_every_mention_of_a_column_is_renamed():
    formula = "y ~ x * log(t) + ns(df, df=3) + relevel(a, ref='a') + a:x + (x + log(t) | g) + (1|g)"
    assert rename_formula_columns(formula, str.upper) == (
        "Y ~ X * log(T) + ns(DF, df=3) + relevel(A, ref='a') + A:X + (X + log(T) | G) + (1|G)"
    )
    assert formula_columns(formula) == (["y"], ["x", "t", "df", "a"], ["g"])


def test_a_saved_model_keeps_its_knots_levels_and_missing_intercept(rows, tmp_path):
    model = lowfold.MixedModel("y ~ (ns(x, 3) - 1) + relevel(a, 'q') + (1 | g)").fit(rows)
    lowfold.save(model, tmp_path / "model.lowfold")
    loaded = lowfold.load(tmp_path / "model.lowfold")
    assert_allclose(loaded.predict(rows[:2]), model.predict(rows)[:2])


@pytest.mark.parametrize(
    ("saved", "meant"),
    [
        ("y ~ x*a - 1 + (0 + t | g)", "y ~ x*a - 1 + (0 + t | g)"),
        ("y ~ (x - 1) + t + (1 | g)", "y ~ 1 + x + t + (1 | g)"),
        ("y ~ 0 + x + (x + (0 + t) || g)", "y ~ 0 + x + (1 + x + t || g)"),
        ("y ~ (1 + x):a + (1 | g)", "y ~ 1 + a + x:a + (1 | g)"),
        (
            "log(x) ~ 1:`dose (mg)` + offset(2 * t) + offset(y) + (1 | b/g)",
            "log(x) ~ 1 + `dose (mg)` + offset(2 * t) + offset(y) + (1 | b) + (1 | b:g)",
        ),
    ],
)
def test_an_older_file_keeps_the_meaning_of_its_formula(rows, tmp_path, monkeypatch, saved, meant):
    model = lowfold.MixedModel(meant).fit(rows)
    expected, model.coding_.formula = model.predict(rows), saved
    with monkeypatch.context() as patch:
        patch.setitem(SCHEMAS, Coding, replace(SCHEMAS[Coding], upgrades=()))
        lowfold.save(model, tmp_path / "old.lowfold")
    loaded = lowfold.load(tmp_path / "old.lowfold")
    assert loaded.coding_.formula == meant
    assert_array_equal(loaded.predict(rows), expected)


def test_older_formulas_mean_what_formulaic_made_of_them(rng):
    sums = {t: products_of_formulaic(t) for t in (random_sum(rng, "01") for _ in range(300))}
    assert sum(map(bool, sums.values())) > 80
    for terms in filter(sums.get, sums):
        formula = parse(respell(f"y ~ {terms} + ({terms} | g)"))
        assert formula.fixed == formula.random[0].products == sums[terms], terms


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
        ("y ~ x - + (1 | g) + t", "-", "term is missing"),
        ("y ~ t + 1/x", "1/x", "I(1/x)"),
        ("y ~ t + a:1", "a:1", "makes no term"),
        ("y ~ ns(x)", "ns(x)", "ns(x, df=4)"),
        ("y ~ ns(x, degree=3)", "ns(x, degree=3)", "ns(x, df=4)"),
        ("y ~ ns(x, knots=c(1, 2))", "c", "ns(x, df=4)"),
        ("y ~ bs(x, df=4)", "bs", "ns(x, df=4)"),
        ("y ~ log(ns(x, 2))", "log(ns(x, 2))", "term by itself"),
        ("y ~ relevel(a, ref=q)", "relevel(a, ref=q)", "in quotes"),
        ("y ~ relevel(a, 'q') + x:relevel(a, 'r')", "relevel(a, 'r')", "already has"),
        ("y ~ relevel(A, 'q')", "A", "Did you mean 'a'"),
        ("y ~ C(a, Treatment('q'))", "Treatment", 'relevel(x, ref="b")'),
        ("y ~ C(a, Treatment(reference='q'))", "Treatment", 'relevel(x, ref="b")'),
        ("y ~ factor(a, ref='q')", "factor(a, ref='q')", 'relevel(x, ref="b")'),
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
