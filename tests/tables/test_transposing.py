from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.tables import TableError, build_design, read_table, select_columns
from lowfold.tables.schema.samples import join_samples

COUNTS = pd.DataFrame(
    [[1.5, 20, 3, 7], [5, 6, 70, 2], [0, 11, 4, 9]],
    index=pd.Index(["TP53", "nan", "MYC"], name="gene"),
    columns=["007", "S2", "S3", "S4"],
)
ANNOTATED = COUNTS.reset_index().assign(about=["a, b", "c", "d"])[["gene", "about", *COUNTS]]
WRITERS = {
    "t.csv": COUNTS.to_csv,
    "r.tsv": lambda path: COUNTS.to_csv(path, sep="\t", index_label=False),
    "commas.csv": lambda path: COUNTS.to_csv(path, sep=";", decimal=","),
    "annotated.csv": lambda path: ANNOTATED.to_csv(path, index=False),
    "titled.tsv": lambda path: path.write_text(
        "# Counts\n" + COUNTS.to_csv(sep="\t", lineterminator="\n") + "!table_end\n"
    ),
    "t.xlsx": lambda path: COUNTS.to_excel(path, startrow=2, startcol=1),
    "t.parquet": COUNTS.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_genes_in_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    design = build_design(read_table(tmp_path / name, transpose=True))
    np.testing.assert_array_equal(design.X, COUNTS.T)
    assert design.features["variable"].tolist() == ["TP53", "nan", "MYC"]
    assert design.carried["sample_id"].tolist() == list(COUNTS)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return read_table(tmp_path / "t.csv", **options)

    return read


def test_numbers_as_names_and_a_row_of_labels(read):
    table = read(",1,2,3,4\n7157,5,1,9,2\n7157,3,8,4,4\ntissue,a,b,a,b\n", transpose=True)
    assert table.frame.index.tolist() == [2, 3, 4, 5]
    assert table.frame.to_dict("list") == {
        "sample_id": ["1", "2", "3", "4"],
        "7157 (column 2)": [5, 1, 9, 2],
        "7157 (column 3)": [3, 8, 4, 4],
        "tissue": ["a", "b", "a", "b"],
    }
    assert "one name" in table.notes[-1]


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
def test_a_matrix_without_names_loses_no_value(read, header):
    table = read(f"{header}1.5,7.25,3.5\n4.5,0.5,6.25\n2.5,8.5,0.25\n", transpose=True)
    assert table.frame["row_1"].tolist() == [1.5, 7.25, 3.5]
    assert table.frame["row_3"].tolist() == [2.5, 8.5, 0.25]


def test_a_ragged_row_is_named(read):
    with pytest.raises(TableError, match="Line 4 has 3 cells"):
        read("gene,a,b,c\ng1,1,2,3\ng2,4,5,7\ng3,1,2\ng4,8,1,1\n", transpose=True)


def joined(read, sheet, header="gene,007,S2,S3,S4"):
    table = read(f"{header}\ng1,1,5,3,9\ng2,4,2,8,5\n", transpose=True)
    return join_samples(table, read(sheet), Path("sheet.csv"))


def test_samples_are_matched_by_name_and_the_others_named(read):
    table = joined(read, "age,run,y\n50,s4,4.5\n61,S9,9.5\n33,7,1.5\n47,S2,2.5\n")
    design = build_design(table, "y")
    assert design.y.tolist() == [1.5, 2.5, 4.5]
    np.testing.assert_array_equal(design.X, [[1, 4], [5, 2], [9, 5]])
    assert table.notes[-2:] == [
        "Left out 1 sample that sheet.csv lacks: S3.",
        "sheet.csv has 1 sample with no data: S9.",
    ]
    assert build_design(table, "y", keep=["age"]).X[:, 2].tolist() == [33, 47, 50]


def test_the_labels_of_samples_keep_their_text(read):
    table = joined(read, "name,plot\nS4,1.10\nS3,1.1\nS2,1.2\n007,1.10\n")
    labels = select_columns(table, ["plot"], categories=["plot"]).frame["plot"]
    assert labels.tolist() == ["1.10", "1.2", "1.1", "1.10"]


@pytest.mark.parametrize(
    ("header", "sheet", "message"),
    [
        ("gene,a,b,c,d", "name,y\na,1\nb,2\nA,3\n", "'a' occurs more than once in sheet.csv"),
        ("gene,a,b,a,d", "name,y\na,1\nb,2\n", "'a' occurs more than once in FILE, at 2, 4"),
        ("gene,a,b,c,d", "name,y\ne,1\nf,2\n", "No column of sheet.csv holds.*'a', 'b'"),
        ("gene,a,b,c,d", "name,g1\na,1\nb,2\n", "Both files have a column 'g1'"),
        ("gene,1,2,3,4", "no,tube,y\n1,2,0.5\n2,1,1.5\n", "both 'no' and 'tube'"),
    ],
)
def test_a_doubtful_match_is_refused(read, header, sheet, message):
    with pytest.raises(TableError, match=message):
        joined(read, sheet, header)


def test_a_row_of_totals_is_not_a_gene(read):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(40, (50, 8))).add_prefix("S")
    text = pd.concat([counts.rename("G{}".format), counts.sum().to_frame("reads").T]).to_csv()
    table = read(text, transpose=True)
    assert list(table.frame)[1:] == [f"G{number}" for number in range(50)]
    assert "totals of other rows: reads." in table.notes[-1]
    assert "reads" in read(text, transpose=True, with_totals=True).frame
