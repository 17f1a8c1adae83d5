"""Read the predictors and responses of ``lowfold regress``, from any of its kinds of file."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.dependence import settle, with_units_marked
from lowfold.cli.inputs import Summary, numbered_labels, summarise_selection
from lowfold.cli.objects.points import as_points, read_edges
from lowfold.cli.objects.units import all_observed, by_unit, filled, samples
from lowfold.cli.saved import Layout, RegressRecord
from lowfold.cli.source import Source
from lowfold.messages import listing
from lowfold.model_selection import Dependence
from lowfold.spaces import Space
from lowfold.tables import Selection, Table, apply_selection, build_design, select_columns
from lowfold.tables.cells import looks_like_dates, tidy_cells
from lowfold.tables.io import ArrayFile, is_array_file
from lowfold.tables.messages import counted
from lowfold.tables.names import find_column, role_by_name
from lowfold.tables.schema import Recipe, join_units, sort_columns, varying_columns

VARIES = "varies within a unit"


@dataclass(frozen=True)
class Observations:
    """A row for each response, indexed by its first line. `shown` holds the user's own columns."""

    X: pd.DataFrame
    y: np.ndarray | None
    shown: pd.DataFrame
    account: Summary
    record: RegressRecord
    dependence: Dependence | None = None


def read_training(options: Options, source: Source, space: Space) -> Observations:
    """Read the file as the options describe it."""
    table, stack, layout = _open(options, source)
    header = list(table.frame)
    units, weights, ties, named, categories = (
        list(dict.fromkeys(find_column(name, header) for name in names if name is not None))
        for names in (
            options.unit,
            [options.weight],
            [options.groups, options.time],
            options.predictors and options.predictors + options.keep,
            options.categories,
        )
    )
    values = [find_column(name, header) for name in options.response] if stack is None else []
    if twice := {*values, *weights}.intersection(named + units + ties):
        raise ValueError(f"{min(twice)!r} is the response, so it can have no other part.")
    table, copied = filled(table, units, values + weights)
    reserved = [*values, *weights, *units]
    table = with_units_marked(table, options, [n for n in reserved + named if n not in ties])
    ignored = [find_column(name, header) for name in options.ignore]
    reasons = dict.fromkeys(ignored, "named after --ignore")
    if not (predictors := [name for name in named if name not in ignored]):
        predictors, reasons = _usable(table, options, reserved, units, ignored)
    identifiers = [name for name in units if name not in predictors + values]
    identifiers = numbered_labels(table.frame, identifiers)
    selection = select_columns(
        table,
        predictors + reserved,
        categories=categories + identifiers,
        numeric=values + weights,
        keep=options.keep,
    )
    if units and not selection.frame.duplicated(units).any():
        raise ValueError(
            "Each unit has one complete row, which makes no distribution. Name the unit in every "
            "one of its rows, or for single numbers use --space euclidean without --unit."
        )
    selection = replace(selection, columns_left_out=selection.columns_left_out | reasons)
    record = RegressRecord(
        recipe=selection.recipe,
        predictors=predictors,
        values=values,
        weights=weights,
        units=units,
        matrix=options.array,
        layout=layout | ({"names": values} if values else {}),
    )
    data = _observations(table, selection, stack, space, record, copied)
    return replace(data, dependence=_dependence(options, table, selection, space, data))


def _dependence(
    options: Options, table: Table, selection: Selection, space: Space, data: Observations
) -> Dependence | None:
    """Settle how the responses depend on each other. A unit of a long table is one response."""
    units = data.record.units
    if units and options.groups:
        name = find_column(options.groups, list(table.frame))
        if varying_columns(table, units, [name]):
            raise ValueError(
                f"{name!r} changes within a unit, so it cannot group them. Add it to --unit."
            )
    # The parts of a unit's name, such as a subject and a date, say which units are related.
    roles = {
        name: "date" if looks_like_dates(tidy_cells(table.frame[name])) else "identifier"
        for name in units
        if name not in data.X and role_by_name(name) is None
    }
    table = replace(table, roles=roles | table.roles)
    fitted: Recipe = {"columns": {name: selection.recipe["columns"][name] for name in data.X}}
    account = replace(selection, carried=selection.carried.loc[data.X.index], recipe=fitted)
    return settle(options, table, account, data.X, space.coordinates(data.y))


def read_new(options: Options, source: Source, space: Space, record: RegressRecord) -> Observations:
    """Read a new file as `record` says. Its responses are read too, if it has them all."""
    stack = None
    if is_array_file(options.file) and not record.values:
        file, name = ArrayFile(options.file), record.layout["names"][0]
        name = name if options.file.suffix.lower() == ".npz" else ""
        table = file.table(name, options.array or record.matrix)
        stack = file.numbers(name) if name in file.arrays else None
    else:
        table = source.table()
    table, copied = filled(table, record.units, record.values + record.weights)
    recipe, predictors = record.recipe, record.predictors
    optional = set(recipe["columns"]).difference(predictors)
    labels = optional.intersection(record.units)
    select = partial(apply_selection, table, recipe, new_labels=labels, averaged=True)
    selection = select(optional=optional)
    present = set(selection.frame.dropna(axis=1, how="all"))
    # A file without the units has a row for each prediction, and so holds no distributions.
    units = record.units if present.issuperset(record.units) else []
    responses = record.values + record.weights
    if units:
        optional.difference_update(units)
        selection = select(optional=optional)
        # As in the fit, a gap in a distribution costs one row, so long as no unit is lost.
        if present.issuperset(responses) and all_observed(selection.frame, units, responses):
            optional.difference_update(responses)
            selection = select(optional=optional)
    is_known = units == record.units and set(selection.frame.dropna(axis=1)).issuperset(responses)
    record = replace(record, units=units, values=record.values if is_known else [])
    return _observations(table, selection, stack, space, record, copied)


def select_part(record: RegressRecord, table: Table, *, needs_response: bool) -> Selection:
    """Read the columns of a streamed table's part, given the record of its sample."""
    others = set(record.recipe["columns"]).difference(record.predictors)
    optional = () if needs_response else others
    return apply_selection(
        table, record.recipe, optional=optional, new_labels=others, averaged=True
    )


def observe_part(
    space: Space, record: RegressRecord, table: Table, selection: Selection
) -> Observations:
    """Make observations of what `select_part` has read."""
    is_known = selection.frame[record.values].notna().all(axis=None)
    data = _observations(
        table, selection, None, space, record if is_known else replace(record, values=[]), []
    )
    # One part must not lay out its predictions in another way than the rest.
    return replace(data, record=record)


def _open(options: Options, source: Source) -> tuple[Table, np.ndarray | None, Layout]:
    """Return the table that holds the predictors, and the responses if they are an array."""
    second = options.predictor_file and source.read(options.predictor_file)
    file = ArrayFile(options.file) if is_array_file(options.file) else None
    form = "samples" if options.unit else "columns"
    layout = {"form": form, "width": options.width, "edges": read_edges(options.edges, file)}
    if options.in_range:
        layout["in_range"] = options.in_range
    if file is None or options.unit or len(options.response) > 1:
        table = source.table()
        if second and not options.unit:
            raise ValueError("--predictor-file is matched by id. Name the id column after --unit.")
        if second:
            units = [find_column(name, list(table.frame)) for name in options.unit]
            _check_cells(second, options)
            table = join_units(table, units, second, options.predictor_file)
        return table, None, layout
    name = file.find(options.response[0])
    stack, table = file.numbers(name), second or file.table(name, options.array)
    if len(table.frame) != len(stack):
        raise ValueError(
            f"{name!r} has {counted(len(stack), 'item')}, but {options.predictor_file} has "
            f"{counted(len(table.frame), 'row')}. Give one row for each item, in the same order."
        )
    nodes = file.labels(stack.shape[-1])
    return table, stack, layout | {"form": "array", "names": [name], "nodes": nodes}


def _check_cells(second: Table, options: Options) -> None:
    """Report a stray word by its line in the second file, which joining would lose."""

    def among(names: list[str]) -> set[str]:
        folded = {name.strip().casefold() for name in names}
        return {name for name in second.frame if name.casefold() in folded}

    wanted = among(options.predictors or list(second.frame)) - among(options.ignore + options.unit)
    try:
        sort_columns(second, set(second.frame) - wanted, (), among(options.categories))
    except ValueError as error:
        raise ValueError(f"{options.predictor_file}: " + str(error)) from None


def _usable(
    table: Table, options: Options, reserved: list[str], units: list[str], ignored: list[str]
) -> tuple[list[str], dict[str, str]]:
    """Choose the predictors, and give a reason for each other column."""
    others = [name for name in table.frame if name not in reserved + ignored]
    keep, categories = (
        [name for wanted in names if (name := find_column(wanted, list(table.frame))) in others]
        for names in (options.keep, options.categories)
    )
    varying: list[str] = []
    if units:
        varying = varying_columns(table, units, [n for n in others if n not in keep + categories])
    if len(varying) == len(others):
        why = f"{listing(map(repr, varying))} vary within a unit" if varying else "none is left"
        raise ValueError(
            f"No column can be a predictor: {why}. Name some after --predictors, or give a table "
            "of them after --predictor-file."
        )
    design = build_design(
        table, ignore=reserved + ignored + varying, keep=keep, categories=categories
    )
    reasons = {name: why for name, why in design.columns_left_out.items() if name not in reserved}
    used = [name for name in others if name in design.recipe["columns"]]
    return used, reasons | dict.fromkeys(varying, VARIES)


def _observations(
    table: Table,
    selection: Selection,
    stack: np.ndarray | None,
    space: Space,
    record: RegressRecord,
    copied: list[str],
) -> Observations:
    frame, predictors, values = selection.frame, record.predictors, record.values
    account = summarise_selection(table, selection, predictors)
    own = list(dict.fromkeys(record.units + predictors))
    if record.units:
        owners = frame.groupby(record.units, sort=False).ngroup().to_numpy()
        shown, averaged = by_unit(frame[own], owners)
        # An identifier that a unit's rows share says which group the unit is in.
        carried = selection.carried
        shown = carried.loc[shown.index, carried.groupby(owners).nunique().max() <= 1].join(shown)
        if averaged:
            account["notes"].append(f"Took each unit's mean of {listing(averaged)}.")
        if copied := [name for name in copied if name not in selection.columns_left_out]:
            account["notes"].append(f"Filled gaps in {listing(copied)} from the unit's other rows.")
        stack = samples(frame, owners, space, values[0], record.weights) if values else None
    else:
        shown = pd.concat([selection.carried, frame[own + values]], axis=1)
        if stack is not None:
            stack = stack[table.frame.index.get_indexer(frame.index)]
        elif values:
            stack = frame[values].to_numpy(dtype=float)
    if stack is not None:
        stack, layout = as_points(space, stack, record.layout, shown.index)
        record = replace(record, layout=layout)
    labels = [name for name in predictors if selection.recipe["columns"][name] is not None]
    X = shown[predictors].astype(dict.fromkeys(labels, "category"))
    return Observations(X, stack, shown.convert_dtypes(), account, record)
