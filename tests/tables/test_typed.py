import datetime
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pyreadstat
import pytest

from lowfold.tables import TableError, build_design, read_table
from lowfold.tables.io.folders import members
from lowfold.tables.io.parts import read_folder

FRAME = pd.DataFrame(
    {"mass": [1.25, -3.5, 7.0, 8.0], "site": ["Süd", "N", "N", "Süd"], "y": [1.5, 2.5, 4.5, 3.5]}
)


def arrow_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "t.feather": pd.DataFrame.to_feather,
    "t.arrow": arrow_stream,
    "t.orc": lambda frame, path: pyarrow.orc.write_table(pa.Table.from_pandas(frame), path),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "records.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "columns.json": pd.DataFrame.to_json,
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
    "index.json": lambda frame, path: frame.to_json(path, orient="index"),
    "t.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "t.sav": pyreadstat.write_sav,
    "t.xpt": pyreadstat.write_xport,
}


@pytest.fixture(params=["whole", "in parts"])
def read(request, monkeypatch):
    if request.param == "whole":
        return read_table
    monkeypatch.setattr("lowfold.tables.io.parts.PART_CELLS", 8)
    return lambda path: read_folder(members(path, bool)[0], "utf-8-sig", None)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, read, name):
    WRITERS[name](FRAME, tmp_path / name)
    design = build_design(read(tmp_path / name), "y")
    np.testing.assert_array_equal(design.X, [[1.25, 1], [-3.5, 0], [7, 0], [8, 1]])
    assert design.y.tolist() == FRAME["y"].tolist()


@pytest.mark.parametrize(
    ("suffix", "name"),
    [
        ("dta", "Stata"),
        ("sav", "SPSS"),
        ("sas7bdat", "SAS"),
        ("feather", "Feather"),
        ("jsonl", "JSON"),
    ],
)
def test_a_damaged_file_names_its_format(tmp_path, suffix, name):
    (path := tmp_path / f"broken.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(TableError, match=f"broken.{suffix} is not a whole {name} file"):
        read_table(path)


@pytest.mark.parametrize(
    ("index", "carried"),
    [
        (pd.Index([7, 3, 9, 20], name="__null_dask_index__"), ["7", "3", "9", "20"]),
        (pd.MultiIndex.from_arrays([list("aabb"), [5, 9, 5, 9]]), ["5", "9", "5", "9"]),
        (pd.RangeIndex(101, 109, 2, name="animal"), ["101", "103", "105", "107"]),
        (pd.Index([2**60 + 1, 3, 9, 20], name="animal"), [str(2**60 + 1), "3", "9", "20"]),
        (pd.period_range("2020Q3", periods=4, freq="Q"), ["2020Q3", "2020Q4", "2021Q1", "2021Q2"]),
    ],
    ids=["dask", "two levels", "named range", "named", "periods"],
)
def test_an_index_is_carried_and_not_fitted(tmp_path, read, index, carried):
    FRAME.set_axis(index).to_parquet(path := tmp_path / "t.parquet")
    design = build_design(read(path), "y")
    assert design.features["variable"].tolist() == ["mass", "site"]
    assert design.carried.iloc[:, -1].tolist() == carried


def test_the_types_of_parquet(tmp_path, read):
    keys = [uuid.UUID(int=number << 90) for number in (255, 254, 253, 252)]
    frame = FRAME.assign(
        billed=pd.PeriodIndex(["2020-01", None, "2020-03", "2021-12"], freq="M"),
        soak=pd.to_timedelta([1.5, 60, 90_000, 2], unit="s"),
        band=pd.cut(FRAME["mass"], [-5, 5, 10]).astype("interval[int64, right]"),
    )
    table = pa.Table.from_pandas(frame).append_column(
        "key", [pa.array([k.bytes for k in keys], pa.binary(16))]
    )
    table = table.append_column("size", [pa.array([{"w": w, "h": w**2} for w in (1.5, 2, 3, 5)])])
    pq.write_table(table, path := tmp_path / "t.parquet")
    design = build_design(read(path), "y")
    names = ["mass", "soak", "size.w", "size.h", "site", "band"]
    assert sorted(design.features["variable"]) == sorted(names)
    assert design.X[:, 1].tolist() == [1.5, 60, 90_000, 2]
    assert design.columns_left_out == {"billed": "date", "key": "identifier"}
    assert design.carried["key"].tolist() == list(map(str, keys))
    assert design.carried["billed"].fillna("").tolist() == ["2020-01", "", "2020-03", "2021-12"]


def test_the_last_date_of_spark(tmp_path, read):
    ends = [datetime.datetime(year, 12, 31) for year in (9999, 2020, 1500, 2021)]
    table = pa.Table.from_pandas(FRAME).append_column("valid to", [pa.array(ends)])
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    carried = build_design(read(path), "y").carried["valid to"]
    assert carried.str[:10].tolist() == [end.date().isoformat() for end in ends]


def test_json_with_gaps_words_among_numbers_and_long_identifiers(tmp_path):
    rows = [{"id": 2**60 + 1, "x": 1.5}, {"x": "NA", "z": 2}, {"id": 5, "x": 3, "z": None}]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    frame = read_table(path).frame.astype("string").fillna("")
    assert frame["id"].tolist() == [str(2**60 + 1), "", "5"]
    assert frame["x"].tolist() == ["1.5", "NA", "3"]
    path.write_text('{"x": 1}\n\n{"x": 2\n')
    with pytest.raises(TableError, match="on line 3"):
        read_table(path)


def test_value_labels_and_declared_missing_values(tmp_path, read):
    codes = pd.DataFrame({"arm": [1, 2, 9, 3], "pain": [1, 4, 7, 4], "age": [30, 998, 41, 999]})
    labels = {
        "arm": {1: "drug", 2: "other", 3: "other", 9: "refused"},
        "pain": {1: "low", 7: "high"},
    }
    missing = {"arm": [9], "age": [{"lo": 990, "hi": 999}]}
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(codes, path, variable_value_labels=labels, missing_ranges=missing)
    table = read(path)
    assert table.frame["arm"].fillna("").tolist() == ["drug", "other (2)", "", "other (3)"]
    assert table.frame["pain"].tolist() == [1, 4, 7, 4]
    np.testing.assert_array_equal(table.frame["age"], [30, np.nan, 41, np.nan])
    assert table.notes == [
        "Read the value labels in place of the codes: arm.",
        "Kept the codes where only some values have labels: pain (1 is 'low', 7 is 'high').",
        "Read as missing, as the file declares: arm (9), age (990 to 999).",
    ]


def test_the_labels_and_lettered_missing_values_of_stata(tmp_path):
    codes = pd.DataFrame({"arm": [1, 2, "a", 1], "age": [30.5, "b", 41.0, 52.0]})
    labels, missing = {"arm": {1: "drug", 2: "sham", "a": "refused"}}, {"arm": ["a"], "age": ["b"]}
    path = tmp_path / "t.dta"
    pyreadstat.write_dta(codes, path, variable_value_labels=labels, missing_user_values=missing)
    frame = read_table(path).frame
    assert frame["arm"].fillna("").tolist() == ["drug", "sham", "", "drug"]
    np.testing.assert_array_equal(frame["age"], [30.5, np.nan, 41, 52])


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("_delta_log/00000.json", "Delta Lake"),
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("given", ["", "sales", "sales/data", "sales/data/year=2024"])
def test_a_versioned_table_is_refused_by_name(tmp_path, mark, name, given):
    for file in (mark, "data/year=2024/part-0.parquet"):
        (tmp_path / "sales" / file).parent.mkdir(parents=True)
        (tmp_path / "sales" / file).touch()
    with pytest.raises(TableError, match=f"sales is an? {name} table"):
        members(tmp_path / given, lambda _: False)
