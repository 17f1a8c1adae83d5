from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import lsq_linear

from lowfold.spaces import Wasserstein, check_space

MIDPOINTS = (np.arange(200) + 0.5) / 200
UNEVEN = np.array([0, 0.05, 0.1, 0.3, 0.5, 0.9, 1])
SPACE = Wasserstein()


@pytest.mark.parametrize(
    "space",
    [SPACE, Wasserstein(UNEVEN, bounds=(-1, 1)), Wasserstein(level_weights=np.arange(1, 8))],
)
def test_laws(space, rng):
    check_space(space, np.sort(rng.normal(size=(8, 7))).clip(-1, 1))


def test_projection_pools_and_does_not_sort():
    assert SPACE.mean([[0, 4], [1, 2]], [-1, 2]) == pytest.approx([1, 1])


def test_projection_is_weighted_least_squares_within_the_bound(rng):
    weights = rng.uniform(0.1, 1, 7)
    space = Wasserstein(UNEVEN, weights, (-0.2, None))
    rows, sums = rng.normal(size=(20, 7)), np.tri(7)
    for row, found in zip(rows, space.restore(space.embed(rows)), strict=True):
        root = np.sqrt(weights)
        steps = lsq_linear(root[:, None] * sums, root * row, ([-0.2] + [0] * 6, np.inf), "bvls").x
        assert found == pytest.approx(sums @ steps, abs=1e-10)


@pytest.mark.parametrize(("case", "bounds"), [("global", None), ("global_bounded", (-6, 8))])
def test_means_match_the_reference(case, bounds, reference):
    recorded = reference("frechet_wasserstein")
    x, queries, levels, Q = (np.array(recorded["input"][k]) for k in ["x", "xout", "qSup", "Q"])
    weights = 1 + np.outer(queries - x.mean(), x - x.mean()) / x.var()
    found = Wasserstein(levels, bounds=bounds).mean(Q, weights)
    assert found == pytest.approx(np.array(recorded["cases"][case]["exact"]), abs=1e-10)


def test_uneven_levels_are_weighted_by_their_spacing():
    levels = np.linspace(0, 1, 400) ** 2
    assert Wasserstein(levels).distance(levels, 0 * levels) ** 2 == pytest.approx(1 / 3, rel=0.01)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-25, 0), (1, 1e8)])
def test_a_decreasing_row_is_refused_but_rounding_is_not(unit, shift):
    rows = unit * np.array([[0, 1, 1, 2], [0, 1, 1 - 1e-12, 2], [0, 2, 1, 3]]) + shift
    assert np.array_equal(SPACE.validate(rows[:2]), rows[:2])
    with pytest.raises(ValueError, match=r"Point 2 decreases by .* column 1.*from_samples"):
        SPACE.validate(np.asfortranarray(rows))


def test_mean_of_two_normals_in_every_form():
    laws, grid = [stats.norm(-3, 1), stats.norm(5, 3)], np.linspace(-15, 25, 2001)
    uneven = np.r_[grid[:1000], grid[1000::2]]
    sizes = [600, 1000]  # odd multiples of 200 have a value at each level
    forms = [
        [law.ppf(MIDPOINTS) for law in laws],
        SPACE.from_samples(
            [law.ppf((np.arange(n, 0, -1) - 0.5) / n) for law, n in zip(laws, sizes, strict=True)]
        ),
        SPACE.from_histograms([np.diff(law.cdf(uneven)) for law in laws], uneven),
        SPACE.from_survivors([1e5 * law.sf(uneven[:-1]) for law in laws], uneven),
        SPACE.from_densities([7 * law.pdf(uneven) for law in laws], uneven),
    ]
    for quantiles in forms:
        assert SPACE.mean(quantiles) == pytest.approx(stats.norm(1, 2).ppf(MIDPOINTS), abs=3e-3)


@pytest.mark.parametrize(("order", "n_levels"), list(product([1, -1], [4, 200])))
def test_weighted_atoms_against_a_point_mass(order, n_levels):
    values, weights = [[5, 0][::order], [1]], [[0.25, 0.75][::order], [1]]
    a, b = SPACE.from_samples(values, weights, n_levels=n_levels)[::order]
    assert SPACE.distance(a, b) ** 2 == pytest.approx(4.75)


def test_samples_match_numpy(rng):
    samples = [rng.poisson(3, n) for n in rng.integers(2, 50, 30)]
    weights = [rng.uniform(size=len(s)) * (np.arange(len(s)) > 0) for s in samples]
    found = Wasserstein(UNEVEN).from_samples(samples, weights)
    for row, s, w in zip(found, samples, weights, strict=True):
        assert np.array_equal(row, np.quantile(s[1:], UNEVEN, weights=w[1:], method="inverted_cdf"))


def test_a_level_on_a_step_is_not_tipped_by_rounding():
    space = Wasserstein(np.arange(1, 11) / 10)
    for weight in [0.1, 1 / 3, 1e-30]:
        assert space.from_samples([range(10)], [weight] * 10).tolist() == [list(range(10))]


def test_histograms_with_empty_bins_point_masses_and_their_own_edges():
    space = Wasserstein([0, 0.25, 0.5, 0.75, 1])
    found = space.from_histograms([[0, 1, 0, 1, 0], [1, 1]], [[-9, 0, 2, 5, 9, 20], [0, 0, 4]])
    assert found.tolist() == [[0, 1, 2, 7, 9], [0, 0, 0, 2, 4]]


def test_linear_densities_are_inverted_exactly():
    found = Wasserstein(UNEVEN).from_densities([[0, 2], [2, 0], [1, 1]], [0, 1])
    assert found == pytest.approx(np.array([UNEVEN**0.5, 1 - (1 - UNEVEN) ** 0.5, UNEVEN]))


def test_life_tables_keep_their_means(shared):
    data = np.load(shared("data/mortality_un_2015.npz"))
    space, edges = Wasserstein(bounds=(0, 105)), data["age_edges"]
    found = space.distributions(space.from_histograms(data["deaths"], edges, n_levels=1000))
    assert found.mean() == pytest.approx(data["deaths"] @ (edges[1:] + edges[:-1]) / 2, abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SPACE.validate([[1, 2], [1, 2, 3]]), "point 1 has shape.*from_samples"),
        (lambda: Wasserstein([25, 50]).validate([[1, 2]]), "divide percentages"),
        (lambda: Wasserstein(200).from_samples([[1, 2]]), "pass n_levels"),
        (lambda: Wasserstein(UNEVEN).validate([[1, 2]]), "7 levels.*2 quantiles"),
        (lambda: Wasserstein(level_weights=[1, 0]).validate([[1, 2]]), "0 at position 1"),
        (lambda: Wasserstein(bounds=(1, 0)).validate([[1, 2]]), "lower < upper"),
        (lambda: Wasserstein(bounds=(0, 3)).validate([[1, 2], [1, 5]]), "Point 1 .* 2 outside"),
        (lambda: Wasserstein(bounds=(0, None)).from_samples([range(-1, 999)]), "1 outside"),
        (lambda: SPACE.from_samples([1, 2, 3]), "Wrap a single"),
        (lambda: SPACE.from_samples({"a": [1]}), "mapping"),
        (lambda: SPACE.from_samples([[1], []]), "Point 1 has no samples"),
        (lambda: SPACE.from_samples([[1], [2, np.nan]]), "Point 1 has nan"),
        (lambda: SPACE.from_samples([[1], [2, 3]], [[1], [1]]), "2 values but 1 weights"),
        (lambda: SPACE.from_samples([[1], [2]], [[1], [-1]]), "Point 1 has -1 in its weights"),
        (lambda: SPACE.from_histograms([[1, 1]], [0, 1, np.inf]), "inf.*Close an open bin"),
        (lambda: SPACE.from_histograms([[1, 1]], [0, 1]), "3 entries.*Close an open bin"),
        (lambda: SPACE.from_histograms([[1, 1]], [0, 2, 1]), "less than the entry before"),
        (lambda: SPACE.from_histograms([[1], [0]], [0, 1]), "Point 1 .* all zero"),
        (lambda: SPACE.from_survivors([[5, 7]], [0, 1, 2]), "rise by 2.*from_histograms"),
        (lambda: SPACE.from_densities([[1]], [0]), "no area"),
        (lambda: SPACE.distributions([1, 2]).quantile(50), r"\[0, 1\]"),
        (lambda: SPACE.distributions([1, 2]).cdf(np.nan), "NaN"),
        (lambda: SPACE.distributions([1, 2]).probability(2, 1), "Swap"),
    ],
)
def test_faults_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class TestDistributions:
    @pytest.mark.parametrize("levels", [MIDPOINTS, UNEVEN, UNEVEN[1:-1]])
    def test_uniform_is_exact(self, levels):
        found, law = Wasserstein(levels).distributions(2 + 4 * levels), stats.uniform(2, 4)
        x = [-np.inf, 1, 2.001, 3, 5.999, 7, np.inf]
        assert found.cdf(x) == pytest.approx(law.cdf(x))
        assert found.density(x) == pytest.approx(law.pdf(x))
        assert found.quantile([0, 0.123, 1]) == pytest.approx(law.ppf([0, 0.123, 1]))
        assert [found.mean(), found.std(), found.iqr()] == pytest.approx([4, law.std(), 2])
        assert found.atoms()[0].size == 0

    @pytest.mark.parametrize(("mean", "sd"), [(0, 1), (1e8, 1), (0, 1e-8)])
    def test_normal(self, mean, sd):
        law = stats.norm(mean, sd)
        found, x = SPACE.distributions(law.ppf(MIDPOINTS)), mean + sd * np.linspace(-1.5, 1.5, 31)
        assert found.cdf(x) == pytest.approx(law.cdf(x), abs=1e-4)
        assert found.density(x) == pytest.approx(law.pdf(x), rel=0.03)
        assert found.std() / sd == pytest.approx(1, rel=3e-3)

    def test_point_masses_survive_averaging(self, rng):
        space = Wasserstein(level_weights=rng.uniform(1, 2, 200))
        rows = space.from_samples([[5, 0.1]] * 9, [0.25, 0.75])
        found = space.distributions(space.mean(rows, rng.normal(2, 1, 9)))
        assert found.cdf([0, 0.1, 4.9, 5]) == pytest.approx([0, 0.75, 0.75, 1])
        assert found.probability([0.1, 5, 0.1, 1], [0.1, 5, 5, 4]) == pytest.approx(
            [0.75, 0.25, 1, 0]
        )
        assert found.quantile([0.75, 0.751]) == pytest.approx([0.1, 5])
        assert not found.density([0.1, 2, 5]).any()
        assert np.array(found.atoms()) == pytest.approx(np.array([[0.1, 5], [0.75, 0.25]]))
        assert [found.mean(), found.std()] == pytest.approx([1.325, 4.9 * 3**0.5 / 4])

    def test_density_holds_the_mass_that_atoms_do_not(self):
        space = Wasserstein(bounds=(0, 2.9))
        found = space.distributions(stats.norm.ppf(MIDPOINTS).clip(0))
        x = np.linspace(-1, 4, 200_001)
        assert found.probability(0, 0) == pytest.approx(0.5)
        assert np.trapezoid(found.density(x), x) == pytest.approx(0.5, abs=1e-4)
        assert found.quantile([0, 1]).tolist() == [0, 2.9]

    def test_rows_are_the_same_alone_and_take_their_own_arguments(self, rng):
        rows, levels = np.sort(rng.normal(size=(3, 20))), rng.uniform(size=(3, 4))
        found = SPACE.distributions(rows)
        assert found.cdf(found.quantile(levels)) == pytest.approx(levels)
        assert found.cdf(0).tolist() == [SPACE.distributions(row).cdf(0) for row in rows]


class TestLongTable:
    TABLE = {"id": [2, 0, 1, 2, 0], "v": [20, 0, 10, 21, 1], "w": [1, 3, 1, 1, 1]}  # noqa: RUF012

    @staticmethod
    def read(table, predictors, unit="id", **more):
        return SPACE.from_table(
            table, unit=unit, value="v", predictors=predictors, n_levels=4, **more
        )

    @pytest.mark.parametrize(("one", "other"), list(product(["pandas", "polars"], repeat=2)))
    def test_rows_follow_the_predictors(self, one, other):
        table = pytest.importorskip(one).DataFrame(self.TABLE)
        predictors = pytest.importorskip(other).DataFrame({"x": [5, 6, 7], "id": [1, 2, 0]})
        X, found = self.read(table, predictors, weight="w")
        assert type(X) is type(predictors)
        assert np.asarray(X).tolist() == [[5], [6], [7]]
        assert found.tolist() == [[10] * 4, [20, 20, 21, 21], [0, 0, 0, 1]]

    @pytest.mark.parametrize(
        "ids",
        [
            pd.Index([0.0, 1.0, 2.0]),
            pd.Index(list("abc")),
            pd.date_range("2020", periods=3, tz="UTC"),
            pd.CategoricalIndex(list("abc"), list("dcba")),
        ],
    )
    def test_ids_in_the_index(self, ids):
        table = pd.DataFrame(self.TABLE).assign(id=ids[self.TABLE["id"]])
        X, found = self.read(table, pd.Series([5, 6, 7], ids[[1, 2, 0]], name="x"))
        assert list(X.index) == list(ids[[1, 2, 0]])
        assert found[:, 0].tolist() == [10, 20, 0]

    def test_several_id_columns_and_no_predictors(self):
        table = pd.DataFrame(self.TABLE)
        X, found = self.read(table, None, unit=["id", "w"])
        assert list(X.index) == [(0, 1), (0, 3), (1, 1), (2, 1)]
        assert found[:, 0].tolist() == [1, 0, 10, 20]
        X, found = self.read(table, table.groupby(["w", "id"]).min(), unit=["id", "w"])
        assert found[:, 0].tolist() == X["v"].tolist() == [1, 10, 20, 0]

    @pytest.mark.parametrize(
        ("predictors", "message"),
        [
            ({"x": [5, 6, 7]}, "never by position"),
            ({"id": [0, 2]}, "predictors has no row for id 1"),
            ({"id": [0, 1, 2, 3, 4]}, r"table has no rows for 2 ids \(3, 4\)"),
            ({"id": [0, 1, 2, 2]}, "several rows for id 2"),
            ({"id": ["0", "1", "2"]}, "different types: number in table.*string in predictors"),
            ({"id": [0, None, 2]}, "missing id at row 1"),
        ],
    )
    def test_faulty_ids(self, predictors, message):
        with pytest.raises(ValueError, match=message):
            self.read(pd.DataFrame(self.TABLE), pd.DataFrame(predictors))

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"v": [1, 2, None, 4, 5]}, "'v' contains NaN at row 2"),
            ({"v": list("123x5")}, "'v' is not numeric"),
            ({"w": [1, 1, 0, 1, 1]}, "zero for id 1"),
        ],
    )
    def test_faulty_values(self, change, message):
        with pytest.raises(ValueError, match=message):
            self.read(pd.DataFrame(self.TABLE | change), None, weight="w")
