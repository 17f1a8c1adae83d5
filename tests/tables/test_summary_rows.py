from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

from lowfold.tables import read_table
from lowfold.tables.io.summaries import summary_lines

CASES = Path(__file__).parents[1] / "cases"
EXACT = pd.DataFrame(np.random.default_rng(0).normal(50, 8, (48, 4)), columns=list("abcd"))
GROUPS = [EXACT[start : start + size] for start, size in [(0, 9), (9, 20), (29, 1), (30, 18)]]


def data(rows=EXACT):
    return rows.round(1).assign(name=[f"P{i}" for i in rows.index], is_summary=False)


def summary(statistic, rows=EXACT, name="Gesamt", digits=1):
    """As a spreadsheet shows it: computed from the exact values, and then rounded."""
    return rows.agg([statistic]).round(digits).assign(name=name, is_summary=True)


def with_subtotals(*statistics, above=False):
    groups = GROUPS if statistics == ("sum",) else [GROUPS[0], GROUPS[1], GROUPS[3]]
    blocks = ([data(rows), *(summary(s, rows) for s in statistics)] for rows in groups)
    return [part for block in blocks for part in (block[::-1] if above else block)]


TABLES = {
    "none": [data()],
    "sum": [data(), summary("sum")],
    "sum to three figures": [data(), summary("sum", digits=-1)],
    "sum on top": [summary("sum"), data()],
    "sum in the middle": [data()[:17], summary("sum"), data()[17:]],
    "mean": [data(), summary("mean", digits=2)],
    "median": [data(), summary("median")],
    "SD": [data(), summary("std", digits=2)],
    "sums and means": [data(), summary("sum").assign(d=EXACT["d"].mean().round(2))],
    "sums with a gap": [data(), summary("sum").assign(a=np.nan)],
    "both ends": [summary("sum"), data(), summary("mean")],
    "described": [data(), *map(summary, ["count", "mean", "std", "min", "median", "max"])],
    "subtotals": with_subtotals("sum"),
    "subtotals and a total": [*with_subtotals("sum"), summary("sum")],
    "a total and subtotals above": [summary("sum"), *with_subtotals("sum", above=True)],
    "each group's mean and SD": with_subtotals("mean", "std"),
}


@pytest.mark.parametrize("is_labelled", [True, False])
@pytest.mark.parametrize("form", TABLES)
def test_summary_rows_are_known_by_their_arithmetic(tmp_path, form, is_labelled):
    frame = pd.concat(TABLES[form], ignore_index=True)
    lines = (frame.index[frame.pop("is_summary")] + 2).tolist()
    frame[["name", *"abcd"] if is_labelled else [*"abcd"]].to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    assert table.footer_lines == lines
    assert len(table.frame) == len(frame) - len(lines)


@pytest.mark.parametrize("form", TABLES)
def test_pieces_give_the_same_rows(form):
    frame = pd.concat(TABLES[form], ignore_index=True)
    expected = frame.index[frame.pop("is_summary")].tolist()
    pieces = [frame[start : start + 7].copy for start in range(0, len(frame), 7)]
    assert summary_lines(pieces, None) == expected


@pytest.mark.parametrize("statistic", ["median", "std"])
def test_other_statistics_of_groups_where_they_interrupt_the_labels(statistic):
    parts = with_subtotals(statistic)
    parts[::2] = [rows.assign(name=site) for rows, site in zip(parts[::2], "uvw", strict=True)]
    frame = pd.concat(parts, ignore_index=True).drop(columns="is_summary")
    assert summary_lines([frame.copy], None) == [9, 30, 49]


def test_an_unlabelled_sum_below_an_empty_row():
    table = read_table(CASES / "sum_row.csv")
    assert (len(table.frame), table.footer_lines) == (60, [63])


def test_typed_files_and_numbers_written_as_text(tmp_path):
    frame = pd.concat(TABLES["sum"], ignore_index=True).drop(columns="is_summary")
    frame.to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").footer_lines == [49]
    money = frame[[*"abcd"]].map(lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")))
    money.to_csv(tmp_path / "t.csv", sep=";", index=False)
    assert read_table(tmp_path / "t.csv").footer_lines == [50]


@pytest.mark.parametrize("statistic", ["sum", "mean", "std"])
def test_a_table_longer_than_the_sample(statistic):
    rows = pd.DataFrame(np.random.default_rng(1).lognormal(size=(9000, 3)), columns=list("abc"))
    frame = pd.concat([rows.round(3), rows.agg([statistic]).round(3)], ignore_index=True)
    assert summary_lines([frame.copy], None) == [9000]


def test_a_word_alone_does_not_make_a_summary(tmp_path):
    firms = data().drop(columns="is_summary")[["name", *"abcd"]].replace({"P47": "Total"})
    firms.to_csv(tmp_path / "t.csv", index=False)
    assert not read_table(tmp_path / "t.csv").footer_lines


def test_columns_that_go_together_are_not_separate_evidence():
    rng = np.random.default_rng(3)
    for n_rows in [12, 30, 100] * 4:
        values = rng.normal(50, 8, (n_rows, 1)) + rng.normal(0, 0.3, (n_rows, 8))
        rows = pd.DataFrame(values.round()).add_prefix("x")
        assert not summary_lines([rows.copy], None)
    frame = pd.concat([rows, rows.agg(["sum"])], ignore_index=True)
    assert summary_lines([frame.copy], None) == [100]


def test_ordinary_rows_that_equal_a_statistic_stay():
    rng = np.random.default_rng(2)
    corners = np.indices([2] * 4).reshape(4, -1).T * 2 - 1
    tables = [
        np.c_[np.r_[corners, np.zeros((3, 4))], rng.normal(size=19).round(2)],  # centre points
        np.arange(41)[:, None] * [1, 2, 0.25],
        rng.integers(1, 6, (30, 6)),
        rng.poisson(0.2, (40, 8)),
        np.repeat(rng.normal(size=(10, 5)), 3, axis=0),
    ]
    for values in tables:
        assert not summary_lines([pd.DataFrame(values).add_prefix("x").copy], None)


@pytest.mark.parametrize("n_centres", [1, 3])
@pytest.mark.parametrize("is_labelled", [True, False])
def test_the_centre_points_of_a_design_are_data(n_centres, is_labelled):
    signs = np.r_[hadamard(16)[:, 1:7], np.zeros((n_centres, 6))]
    runs = pd.DataFrame(signs * [25, 2.5, 30, 1.2, 12, 7] + [175, 5, 60, 2.4, 140, 33])
    runs = runs.add_prefix("x").assign(y=EXACT["a"].round(2))
    if is_labelled:
        runs["kind"] = pd.array(["corner"] * 16 + ["centre"] * n_centres, "string")
    assert not summary_lines([runs.copy], None)
    frame = pd.concat([runs, runs.select_dtypes(float).agg(["mean"])], ignore_index=True)
    assert summary_lines([frame.copy], None) == [len(runs)]


def test_a_row_whose_gaps_were_filled_with_means_is_data():
    frame = pd.concat([EXACT, EXACT.agg(["mean"]).assign(d=61.5)], ignore_index=True)
    assert not summary_lines([frame.copy], None)
