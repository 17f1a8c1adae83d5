"""Turn a table into predictors and a target, with an account of all that was left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.messages import listing
from lowfold.tables.cells import looks_like_dates, tidy_cells
from lowfold.tables.columns import extremes
from lowfold.tables.messages import TableError, counted
from lowfold.tables.names import find_column
from lowfold.tables.numbers import looks_numeric
from lowfold.tables.schema.account import Account, tally
from lowfold.tables.schema.kinds import DISTINCT_TEXT, MAX_LABELS, sort_columns
from lowfold.tables.schema.recipes import Recipe, label_shares, recipe_of
from lowfold.tables.schema.selection import apply_selection, usable_rows
from lowfold.tables.table import Table

# Labels are encoded this many rows at a time, so that their indicators are never held twice.
ENCODED_ROWS = 2**14


@dataclass(frozen=True)
class Design(Account):
    """The arrays that an estimator takes, with an `Account` of where they came from.

    Attributes
    ----------
    X : ndarray or DataFrame of shape (n, p)
        The numeric columns, then the indicators of the text columns' labels. It may share
        memory with the table, and is then read-only. A design that is `raw` has a frame instead.
    y : Series of shape (n,) or None
        The target, as numbers or text, under its name in the file and indexed by line.
    features : DataFrame of shape (p, 2)
        For each column of `X`, the file's ``variable`` and the ``label`` it indicates, if any. For
        a whole column of labels that is "any".
    """

    X: Any
    y: pd.Series | None
    features: pd.DataFrame


def build_design(
    table: Table,
    target: str | None = None,
    *,
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
    categories: Iterable[str] = (),
    keep_missing: bool = False,
    numeric_only: bool = False,
    raw: bool = False,
    classes: bool = False,
) -> Design:
    """Choose the usable columns and rows of a table.

    Parameters
    ----------
    table : Table
    target : str, optional
        The response column. Case and spacing do not matter in this or any other name.
    ignore : iterable of str
        Columns to leave out.
    keep : iterable of str
        Columns to use even if they look like identifiers or dates, or are mostly empty. In them
        -999 and its kind are numbers, and NA among labels is one of them.
    categories : iterable of str
        Columns to read as labels, even if they are numbers or differ only in case.
    keep_missing : bool, default=False
        Keep the rows that lack some of their numbers, which are then NaN in `X`, and the
        numeric columns that are mostly empty.
    numeric_only : bool, default=False
        Carry columns of labels beside the identifiers, instead of making indicators of them.
    raw : bool, default=False
        Leave the encoding to the estimator: keep every row that has the target, and any number of
        labels. `X` is a frame in which labels are categories, and dates are text.
    classes : bool, default=False
        The target holds classes, which keep their text unless they are plain whole numbers.

    Returns
    -------
    Design

    Raises
    ------
    TableError
        If a name is unknown, a numeric column holds a stray word, or nothing is left to fit.
    """
    names = list(table.frame.columns)
    targets = [] if target is None else [find_column(target, names)]
    ignore, keep, categories = (
        [find_column(name, names) for name in group] for group in (ignore, keep, categories)
    )
    if classes and targets and _has_spelt_numbers(table, targets[0]):
        categories += targets
    literal, keep = keep, {*targets, *keep, *categories}
    if both := keep.intersection(ignore):
        raise TableError(f"{min(both)!r} cannot be both used and ignored.")
    max_labels = np.inf if raw else MAX_LABELS
    columns = sort_columns(table, ignore, keep, categories, max_labels, literal)
    reasons = dict(columns.left_out)
    if numeric_only:
        reasons |= dict.fromkeys(columns.labels.columns.difference(targets), "text")

    cells = pd.concat([columns.numbers, columns.labels], axis=1)
    gaps = _without(cells, reasons).isna()
    tolerated = (cells if raw else columns.numbers).columns
    tolerated = tolerated.difference(targets if keep_missing or raw else names)
    reasons |= _mostly_empty(table, gaps, targets, keep, set(tolerated))
    gaps = _without(gaps, reasons)
    used = usable_rows(
        gaps[targets] if raw else gaps, [] if raw else gaps.columns.intersection(tolerated)
    )

    cells = cells if used.all() else cells[used]
    y = _checked_target(cells[targets[0]]) if targets else None
    kinds = _varying(_without(cells, [*reasons, *targets]), gaps_count=raw)
    reasons |= dict.fromkeys(gaps.columns.difference([*targets, *kinds]), "constant")
    account = tally(table, used, gaps[targets] if raw else gaps, reasons)
    if not kinds:
        why = listing(
            f"{name!r} (" + why + ")" for name, why in account["columns_left_out"].items()
        )
        purpose = f"predict {targets[0]!r} from" if targets else "use"
        raise TableError(f"No column is left to {purpose}. Left out: " + (why or "none") + ".")

    recipe: Recipe = {"target": next(iter(targets), None), "keep_missing": keep_missing}
    if raw:
        worded = (name for name in kinds if kinds[name] is not None and name not in categories)
        recipe |= {"raw": True, "dates": [name for name in worded if looks_like_dates(cells[name])]}
    response = {} if y is None else {y.name: sorted(set(y)) if y.dtype == object else None}
    recipe |= recipe_of(cells, kinds | response, columns.codes)
    X, features = _predictors(cells, kinds, recipe)
    return Design(X=X, y=y, features=features, notes=columns.notes, recipe=recipe, **account)


def apply_recipe(table: Table, recipe: Recipe, *, needs_target: bool = False) -> Design:
    """Build from a new table the columns of `X` that an earlier design had.

    Columns are matched by name, whatever their order, case and spacing. Rows that lack a value
    are left out and accounted for, unless the design was `raw`. A label that the recipe does not
    know is an average one: each indicator is its label's share of the earlier design's rows.

    Parameters
    ----------
    table : Table
    recipe : dict
        The ``recipe`` of the earlier design.
    needs_target : bool, default=False
        Treat the target like the other columns, as a fit must.

    Returns
    -------
    Design
        Its `y` is None if the table has no target column, and otherwise may have gaps.

    Raises
    ------
    TableError
        If a column is absent, a numeric column holds a stray word, or no row can be used.
    """
    target = recipe["target"]
    targets = [] if target is None or needs_target else [target]
    kinds = {name: labels for name, labels in recipe["columns"].items() if name != target}
    lenient = list(kinds) if recipe.get("raw") else []
    selection = apply_selection(
        table,
        recipe,
        optional=targets,
        new_labels=[*targets, *lenient],
        may_be_empty=lenient,
        keep_missing=recipe["keep_missing"],
        averaged=True,
    )
    account = vars(selection).copy()
    frame = account.pop("frame")
    X, features = _predictors(frame, kinds, recipe)
    return Design(X=X, y=frame.get(target), features=features, **account)


def _without(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    return frame.drop(columns=list(names), errors="ignore")


def _has_spelt_numbers(table: Table, name: str) -> bool:
    """Say whether a column holds numbers such as 007 or 1.10, which integers would not preserve."""
    cells = tidy_cells(table.as_written([name]).frame[name].drop_duplicates()).dropna()
    is_plain = cells.str.fullmatch(r"0|-?[1-9]\d{0,14}").all()
    # A column that once had a gap is often saved with a decimal in every cell.
    is_plain |= cells.str.fullmatch(r"(?:0|-?[1-9]\d{0,14})[.,]0").all()
    return looks_numeric(cells) and not is_plain


def _mostly_empty(
    table: Table, gaps: pd.DataFrame, targets: list[str], keep: set[str], tolerated: set[str]
) -> dict[str, str]:
    """Give a reason to drop each column that is empty, or would alone cost most of the rows."""
    known = gaps[~gaps[targets[0]]] if targets else gaps
    if targets and known.empty:
        raise TableError(f"The target {targets[0]!r} has no values.")
    counts = {name: table.patchy.get(name, (n, len(known))) for name, n in known.sum().items()}
    return {
        name: "empty" if count == total else f"empty in {count:,} of {total:,} rows"
        for name, (count, total) in counts.items()
        if count > total / 2 and (count == total if name in tolerated else name not in keep)
    }


def _checked_target(y: pd.Series) -> pd.Series:
    distinct = y.nunique()
    if distinct < 2:
        raise TableError(
            f"The target {y.name!r} has one value in the {counted(len(y), 'complete row')}, "
            "so there is nothing to predict."
        )
    if y.dtype.kind == "f":
        whole = (y == y.round()).all() and y.abs().max() < 2**53
        return y.astype(int) if whole else y
    if distinct > max(2, len(y) / 2):
        if looks_numeric(y):
            raise TableError(
                f"The target {y.name!r} has {distinct:,} different numbers in {len(y):,} rows, "
                "which are too many to be classes. Fit it as a continuous number."
            )
        raise TableError(
            f"The target {y.name!r} is {DISTINCT_TEXT}, such as {y.iloc[0]!r} on "
            f"line {y.index[0]}. A target holds plain numbers or the labels of classes."
        )
    return y.astype(object)


def _varying(cells: pd.DataFrame, gaps_count: bool) -> dict[str, list[str] | None]:
    """List the columns that vary: the numeric ones with None, then the others with their labels.

    If `gaps_count`, so does a column that has one value and is otherwise empty.
    """
    numbers = cells.select_dtypes(float)
    lowest, highest = extremes(numbers)
    labels = {
        name: sorted(cells[name].dropna().unique()) for name in _without(cells, numbers.columns)
    }
    patchy = cells.columns[cells.isna().any() & cells.notna().any()] if gaps_count else []
    return dict.fromkeys(numbers.columns[(highest > lowest) | numbers.columns.isin(patchy)]) | {
        name: found for name, found in labels.items() if len(found) > 1 or name in patchy
    }


def _predictors(
    cells: pd.DataFrame, kinds: dict[str, list[str] | None], recipe: Recipe
) -> tuple[Any, pd.DataFrame]:
    if not recipe.get("raw"):
        return _encode(cells, kinds, recipe)
    worded = [name for name, labels in kinds.items() if labels is not None]
    X = cells[list(kinds)].copy(deep=False)
    for name in worded:
        text = X[name].astype("string")
        X[name] = text if name in recipe["dates"] else text.astype("category")
    is_text = pd.Index(kinds).isin(set(worded).difference(recipe["dates"]))
    return X, pd.DataFrame({"variable": list(kinds), "label": np.where(is_text, "any", "")})


def _encode(
    cells: pd.DataFrame, kinds: dict[str, list[str] | None], recipe: Recipe
) -> tuple[NDArray[np.float64], pd.DataFrame]:
    """Join the numbers, which may have gaps, and the labels' indicators."""
    numeric = [name for name, labels in kinds.items() if labels is None]
    X, features = cells[numeric].to_numpy(dtype=float), [(name, "") for name in numeric]
    if worded := {name: labels for name, labels in kinds.items() if labels is not None}:
        # Imported only now, since a long file is parsed while scikit-learn loads.
        from lowfold.preprocessing.indicators import Indicators
        from lowfold.preprocessing.table_encoder import TableEncoder

        names = list(worded)
        shares = (np.array(list(label_shares(recipe, name).values())) for name in names)
        table = TableEncoder(names, len(names), dict(enumerate(worded.values())), [])
        encoder = Indicators(table, dict(enumerate(shares)))
        numbers, X = X, np.empty_like(X, shape=(len(X), len(numeric) + len(encoder.sources)))
        X[:, : len(numeric)] = numbers
        for start in range(0, len(X), ENCODED_ROWS):
            rows = slice(start, start + ENCODED_ROWS)
            X[rows, len(numeric) :] = encoder(cells.iloc[rows][names])
        for source, title in zip(encoder.sources, encoder.names, strict=True):
            features.append((names[source], title.removeprefix(f"{names[source]}: ")))
    return X, pd.DataFrame(features, columns=["variable", "label"])
