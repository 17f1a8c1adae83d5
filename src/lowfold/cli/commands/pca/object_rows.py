"""Read the objects of ``lowfold pca --space``, and what is known of each, from any kind of file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.commands.unsupervised import Rows, read_column
from lowfold.cli.dependence import with_units_marked
from lowfold.cli.inputs import Summary, numbered_labels, summarise_selection
from lowfold.cli.objects.points import as_points, read_edges
from lowfold.cli.objects.units import filled, samples
from lowfold.cli.saved import Layout, PCARecord
from lowfold.cli.source import Source
from lowfold.messages import listing
from lowfold.spaces import Space
from lowfold.tables import Design, Selection, Table, apply_selection, build_design, select_columns
from lowfold.tables.io import ArrayFile, is_array_file
from lowfold.tables.names import find_column


@dataclass(frozen=True)
class Objects:
    """The points, and a row for each with its line, identifiers and label."""

    points: np.ndarray
    rows: Rows
    account: Summary
    record: PCARecord

    @property
    def layout(self) -> Layout:
        assert self.record.objects is not None
        return self.record.objects["layout"]


def read_objects(options: Options, source: Source, space: Space) -> Objects:
    """Read the file as the options describe it. Without --response every number is a part."""
    file = ArrayFile(options.file) if is_array_file(options.file) else None
    layout: Layout = {"width": options.width, "edges": read_edges(options.edges, file)}
    if file and not options.unit and len(options.response) < 2:
        name = _array_name(file, [*options.response, options.array], space)
        stack, table = file.numbers(name), file.vectors(name)
        layout |= {"form": "array", "names": [name], "nodes": file.labels(stack.shape[-1])}
    else:
        stack, table = None, source.table()
    table, header = with_units_marked(table, options), list(table.frame)
    units, weights, labels, values = (
        list(dict.fromkeys(find_column(name, header) for name in names if name))
        for names in (
            options.unit,
            [options.weight],
            [options.label],
            options.response * (stack is None),
        )
    )
    if stack is None:
        values = values or _numeric_columns(table, options, [*units, *weights, *labels])
        layout |= {"form": "samples" if units else "columns", "names": values}
    if units and len(values) > 1:
        raise ValueError("With --unit, name the one column of values after --response.")
    table, _ = filled(table, units, values + weights)
    selection = select_columns(
        table,
        values + weights + units,
        categories=numbered_labels(table.frame, units),
        numeric=values + weights,
        keep=options.keep,
    )
    parts = {"values": values, "weights": weights, "units": units, "layout": layout}
    record = PCARecord(recipe=selection.recipe, label=next(iter(labels), None), objects=parts)
    try:
        return _objects(table, selection, stack, space, record)
    except ValueError as error:
        if options.response or stack is not None:
            raise
        raise ValueError(
            f"{error} Every numeric column was taken as a part: {listing(values)}. To choose "
            "them, use --response."
        ) from error


def read_new_objects(options: Options, source: Source, space: Space, record: PCARecord) -> Objects:
    """Read a new file as `record` says."""
    parts = record.objects or {}
    if parts["values"]:
        table, _ = filled(source.table(), parts["units"], parts["values"] + parts["weights"])
        stack = None
    elif is_array_file(options.file):
        file = ArrayFile(options.file)
        name = file.find(options.array or parts["layout"]["names"][0])
        stack, table = file.numbers(name), file.vectors(name)
    else:
        raise ValueError(
            "This model was fitted to an array. Give the objects in an npz or npy file."
        )
    selection = apply_selection(table, record.recipe, new_labels=parts["units"])
    return _objects(table, selection, stack, space, record)


def _array_name(file: ArrayFile, asked: list[str | None], space: Space) -> str:
    if names := [name for name in asked if name]:
        return file.find(names[0])
    fitting = [name for name, array in file.arrays.items() if array.ndim == space.point_ndim + 1]
    if len(fitting) != 1 and len(file.arrays) > 1:
        raise ValueError(f"Name the array of objects after --response: {', '.join(file.arrays)}.")
    return next(iter(fitting or file.arrays))


def _numeric_columns(table: Table, options: Options, reserved: list[str]) -> list[str]:
    """Constant ones are included, since they may be a correlation matrix's diagonal."""
    design = build_design(
        table, ignore=[*options.ignore, *reserved], keep=options.keep, numeric_only=True
    )
    return [
        name
        for name in table.frame
        if name in design.recipe["columns"] or design.columns_left_out.get(name) == "constant"
    ]


def _objects(
    table: Table, selection: Selection, stack: np.ndarray | None, space: Space, record: PCARecord
) -> Objects:
    parts = record.objects or {}
    frame, carried, units = selection.frame, selection.carried, parts["units"]
    if units:
        owners = frame.groupby(units, sort=False).ngroup().to_numpy()
        stack = samples(frame, owners, space, parts["values"][0], parts["weights"])
        is_shared = carried.groupby(owners).nunique().max() <= 1
        carried = (
            carried.loc[:, is_shared].join(frame[units].convert_dtypes()).groupby(owners).head(1)
        )
    elif stack is None:
        stack = frame[parts["values"]].to_numpy(dtype=float)
    points, parts["layout"] = as_points(space, stack, parts["layout"], carried.index)
    fields = {name: value for name, value in vars(selection).items() if name != "frame"}
    design = Design(**fields | {"carried": carried}, X=points, y=None, features=pd.DataFrame())
    label = None
    if record.label in table.frame:
        label = read_column(table, selection, str(record.label))
        label = _unit_labels(label, owners).set_axis(carried.index) if units else label
    rows = Rows(table, design, label)
    account = summarise_selection(table, selection, [])
    if others := [name for name in account["columns_left_out"] if name != record.label]:
        account["notes"].append(f"Only the objects are fitted, and not {listing(others)}.")
    account["columns_left_out"] = {}
    if not parts["values"]:
        account["columns_used"] = parts["layout"]["names"]
    return Objects(points, rows, account, record)


def _unit_labels(label: pd.Series, owners: np.ndarray) -> pd.Series:
    """Each unit's label, or the mean of a number that varies within it."""
    units = label.groupby(owners)
    if units.nunique().max() <= 1:
        return units.first()
    if label.dtype.kind == "f":
        return units.mean()
    odd = label.notna() & (label != units.transform("first"))
    raise ValueError(
        f"{label.name!r} changes within a unit, on line {odd.idxmax()}, and labels have no mean. "
        "Choose another --label, or add it to --unit."
    )
