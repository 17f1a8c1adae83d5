"""What ``lowfold pca`` and ``lowfold curve`` share: numeric columns, and a label to colour by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.dependence import settle, with_units_marked
from lowfold.cli.inputs import Summary, beside_input, summarise_input
from lowfold.cli.lines import wholly_outside
from lowfold.cli.saved import PCARecord, Record
from lowfold.cli.source import Source
from lowfold.decomposition import nuisance_dependence
from lowfold.messages import listing
from lowfold.model_selection import Dependence
from lowfold.plot import rows_to_draw
from lowfold.tables import (
    Design,
    Selection,
    Table,
    TableError,
    apply_recipe,
    apply_selection,
    build_design,
)
from lowfold.tables.names import find_column
from lowfold.tables.schema import sort_columns

MIN_ROWS = 3
# Up to this many values, a numeric label gets a legend rather than a colour bar.
FEW_VALUES = 10


@dataclass(frozen=True)
class Rows:
    """A file's numeric columns, and the label of each row used, which may have gaps."""

    table: Table
    design: Design
    label: pd.Series | None

    @property
    def names(self) -> list[str]:
        """The name of each column of the design."""
        return self.design.features["variable"].tolist()

    @property
    def frame(self) -> pd.DataFrame:
        """The design's columns, by name."""
        return pd.DataFrame(self.design.X, columns=self.names, copy=False)

    @property
    def label_name(self) -> str | None:
        """The label's name in the file."""
        return None if self.label is None else str(self.label.name)

    @property
    def label_kind(self) -> Summary:
        """The label, if there is one, as the columns of a recipe."""
        if self.label is None:
            return {}
        is_text = self.label.dtype.kind != "f"
        return {str(self.label.name): list(self.label.dropna().unique()) if is_text else None}

    def account(self) -> Summary:
        """Account for every row and column of the file."""
        account = summarise_input(self.table, self.design)
        reasons, notes = dict(account["columns_left_out"]), list(account["notes"])
        if self.label is not None:
            reasons.pop(self.label_name, None)
            notes.append(f"{self.label_name} only colours the plot, and is not used in the fit.")
        if "text" in reasons.values():
            notes.append("Text is copied to the results, but only numbers can enter the fit.")
        return {**account, "columns_left_out": reasons, "notes": notes}

    def beside(self, results: dict[str, Any]) -> pd.DataFrame:
        """Put results beside each row's line, identifiers, text columns and label."""
        theirs = self.design.carried
        if self.label is not None and self.label_name not in theirs:
            theirs = pd.concat([theirs, self.label.convert_dtypes()], axis=1)
        return beside_input(theirs, results)

    def to_draw(self, among: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
        """Choose rows to plot, as places in `among` if it is given, and give their labels."""
        among = np.arange(len(self.design.X)) if among is None else among
        chosen = rows_to_draw(len(among))
        if self.label is None or self.label.iloc[among[chosen]].isna().all():
            return chosen, None
        # Sorted, so that a legend is in order and gives a label the same colour in every plot.
        values = self.label.iloc[among[chosen]].set_axis(chosen).dropna()
        firsts = values.drop_duplicates().sort_values()
        values = pd.concat([firsts, values.drop(firsts.index)])
        if values.dtype.kind == "f" and len(firsts) <= FEW_VALUES:
            values = values.map("{:.12g}".format)
        return values.index.to_numpy(), values.to_numpy()

    def drawn_note(self) -> str:
        """End a caption by saying which rows a plot omits."""
        n_drawn = len(rows_to_draw(len(self.design.X)))
        note = f" At most {n_drawn:,} rows are drawn." if n_drawn < len(self.design.X) else ""
        if self.label is not None and self.label.isna().any() and self.label.notna().any():
            note += f" Rows that lack {self.label_name} are not drawn."
        return note


def read_rows(options: Options, source: Source, *, keep_missing: bool = False) -> Rows:
    """Read the numeric columns of FILE, apart from ``--label``."""
    table = with_units_marked(source.table(), options)
    header = list(table.frame.columns)
    labels = [] if options.label is None else [find_column(options.label, header)]
    keep = [name for asked in options.keep if (name := find_column(asked, header)) not in labels]
    design = build_design(
        table,
        ignore=[*options.ignore, *labels],
        keep=keep,
        keep_missing=keep_missing,
        numeric_only=True,
    )
    if texts := [name for name in keep if design.columns_left_out.get(name) == "text"]:
        raise ValueError(
            f"--keep names {texts[0]!r}, which holds text or dates, but only numbers can enter "
            "the fit. Write it as numbers, or name it after --label to colour the plot."
        )
    rows = Rows(table, design, read_column(table, design, labels[0]) if labels else None)
    if len(design.X) < MIN_ROWS:
        raise ValueError(f"At least {MIN_ROWS} rows are needed, but {len(design.X)} can be used.")
    if len(rows.names) < 2:
        reasons = rows.account()["columns_left_out"]
        why = listing(f"{name!r} (" + reason + ")" for name, reason in reasons.items()) or "none"
        raise ValueError(
            f"At least two numeric columns that vary are needed, but {rows.names[0]!r} is the only "
            "one. Left out: " + why + ". To use such a column after all, name it after --keep."
        )
    return rows


def read_dependence(options: Options, rows: Rows) -> Dependence | None:
    """The units or the time that the options name, or else those that the table shows."""
    found = settle(options, rows.table, rows.design, rows.frame)
    return found if options.groups or options.time else nuisance_dependence(found)


def with_strays_named(account: Summary, rows: Rows, record: Record) -> Summary:
    """Add a note on each column of new rows that lies wholly outside its fitted range."""
    notes = wholly_outside(rows.frame, record.ranges)
    return account | {"notes": account["notes"] + notes}


def read_new_rows(source: Source, record: PCARecord) -> Rows:
    """Read from FILE the columns that a saved model needs, and its label if that is there."""
    table = source.table()
    design = apply_recipe(table, record.recipe)
    try:
        label = read_column(table, design, record.label) if record.label else None
    except TableError:  # a label only colours the plot, so the file may do without it
        label = None
    return Rows(table, design, label)


def part_rows(table: Table, design: Design, label: Summary) -> Rows:
    """The rows of a streamed table's part. `label` is the sample's `Rows.label_kind`."""
    if not label:
        return Rows(table, design, None)
    cells = apply_selection(table, {"columns": label}, optional=label, new_labels=label).frame
    return Rows(table, design, cells.iloc[:, 0].loc[design.lines])


def read_column(table: Table, design: Design | Selection, name: str) -> pd.Series:
    """Read one column as numbers or labels, whatever it looks like, in the design's rows."""
    header = list(table.frame.columns)
    name = find_column(name, header)
    columns = sort_columns(table, set(header) - {name}, [name], [])
    column = columns.numbers[name] if name in columns.numbers else columns.labels[name]
    return column.loc[design.lines]


def scaling_note(scale: bool) -> str:
    """Say whether the columns were standardised, and how to change that."""
    if scale:
        return (
            "Each column was divided by its standard deviation, so units do not matter. If the "
            "columns share one unit, consider --no-scale."
        )
    return "The columns were used in their own units, so those with larger numbers count for more."


def reducer_of(model: Any) -> Any:
    """The fitted reducer itself, whether or not it is standardised."""
    return getattr(model, "estimator_", model)
