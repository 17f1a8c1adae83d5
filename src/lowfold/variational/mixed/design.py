"""The columns, groups and offset that a formula makes of a frame, in the user's units."""

import ast
from dataclasses import dataclass, field
from itertools import combinations, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from lowfold.messages import at_row
from lowfold.state import saved
from lowfold.variational.mixed.expressions import FormulaFrame, suggestion
from lowfold.variational.mixed.formula import parse
from lowfold.variational.mixed.levels import factorize, factorize_groups
from lowfold.variational.mixed.old_formulas import respell
from lowfold.variational.mixed.terms import MAX_COLUMNS, Product


def _keep_old_meaning(arguments: dict[str, Any], fitted: dict[str, Any]) -> None:
    arguments["formula"] = respell(arguments["formula"])


@saved("formula_coding", upgrades=[_keep_old_meaning])
@dataclass
class Coding:
    """All that is needed to make the same columns of new rows."""

    formula: str
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    levels: dict[str, pd.Index] = field(default_factory=dict)
    outcomes: pd.Index | None = None  # failure and success, if the response is labels

    def _check_loaded(self) -> None:
        parse(self.formula)  # refuses any call but those of the listed transforms


class Columns(NamedTuple):
    """A matrix in Fortran order, with each column's name, relative rounding error and term."""

    values: np.ndarray
    names: list[str]
    precisions: np.ndarray
    terms: list[Product]


class Design:
    """A formula applied to a frame. With `learn`, levels and constants are added to `coding`."""

    def __init__(self, coding: Coding, frame: Any, *, learn: bool) -> None:
        self.coding, self.learn, self.formula = coding, learn, parse(coding.formula)
        self.table = FormulaFrame(frame, coding.constants)
        self.groupings = {":".join(part.grouping): part.grouping for part in self.formula.random}

    def tree(self, variable: str) -> ast.expr:
        """A variable's syntax tree, once its columns are known to be in the frame."""
        self.formula.require_columns([variable], self.table.names)
        return self.formula.trees[variable]

    def offset(self) -> np.ndarray:
        """The sum of the offsets."""
        return sum(map(self.vector, self.formula.offsets), np.zeros(self.table.n_rows))

    def vector(self, variable: str) -> np.ndarray:
        """A variable that must be one column of numbers."""
        return self.table.numbers(self.tree(variable))

    def fixed(self) -> Columns:
        """The columns of the fixed effects."""
        return self._columns(self.formula.fixed)

    def random(self, grouping: str) -> list[Columns]:
        """A grouping's columns, in blocks whose effects are uncorrelated with each other."""
        blocks = []
        for part in self.formula.random:
            if ":".join(part.grouping) == grouping:
                values, names, precisions, terms = self._columns(part.products)
                singles = [slice(j, j + 1) for j in range(len(names))]
                blocks += [
                    Columns(values[:, block], names[block], precisions[block], terms[block])
                    for block in ([slice(None)] if part.correlated else singles)
                ]
        return blocks

    def groups(self, grouping: str) -> tuple[np.ndarray, pd.Index]:
        """Each row's position among a grouping's sorted levels, and those levels."""
        names = self.groupings[grouping]
        parts = [factorize_groups(self.table.labels(self.tree(name))) for name in names]
        codes, levels = parts[0]
        if len(parts) == 1:
            return codes, levels.rename(grouping)
        for inner, levels in parts[1:]:
            codes, distinct = pd.factorize(codes * len(levels) + inner, sort=True)
        rows = np.empty(len(distinct), dtype=np.intp)
        rows[codes] = np.arange(len(codes))
        return codes, pd.MultiIndex.from_arrays([b[a[rows]] for a, b in parts], names=names)

    def _columns(self, products: list[Product]) -> Columns:
        used = dict.fromkeys(name for term in products for name in term)
        variables = {name: self._variable(name) for name in used}
        levels = self.coding.levels
        widths = {
            name: len(levels[name]) if name in levels else prod(values.shape[1:])
            for name, values in variables.items()
        }
        pieces = _contrasts_within_limit(products, set(levels), widths)
        recipes: list[tuple[tuple[str, int, str], ...]] = []
        terms: list[Product] = []
        for whole, term, reduced in pieces:
            choices = []
            for name in term:
                if name in levels:
                    mark = "T." if name in reduced else ""
                    labels = [f"{name}[{mark}{level}]" for level in levels[name]]
                elif variables[name].ndim == 2:
                    labels = [f"{name}[{j + 1}]" for j in range(variables[name].shape[1])]
                else:
                    labels = [name]
                choices.append([(name, *pair) for pair in enumerate(labels)][name in reduced :])
            recipes += list(product(*choices))
            terms += [whole] * (len(recipes) - len(terms))
        matrix = np.ones((self.table.n_rows, len(recipes)), order="F")
        for column, recipe in zip(matrix.T, recipes, strict=True):
            for name, j, _ in recipe:
                values = variables[name]
                column *= values == j if name in levels else np.atleast_2d(values.T)[j]
        names = [":".join(label for *_, label in recipe) or "Intercept" for recipe in recipes]
        rounding = {
            name: self.table.precision(self.tree(name)) for name in variables if name not in levels
        }
        precisions = [sum(rounding.get(name, 0.0) for name, *_ in recipe) for recipe in recipes]
        return Columns(matrix, names, np.array(precisions), terms)

    def _variable(self, name: str) -> np.ndarray:
        """A numeric variable's values, or a categorical one's positions among its levels."""
        tree, known = self.tree(name), self.coding.levels
        if self.learn:
            if isinstance(values := self.table.values(tree), np.ndarray):
                return values
            codes, known[name] = factorize(values)
            if len(known[name]) < 2:
                raise ValueError(f"{name!r} has only the level {values[0]}. Drop it.")
            return codes
        if name not in known:
            return self.table.numbers(tree)
        labels = self.table.labels(tree)
        codes = known[name].get_indexer(labels)
        if (unseen := codes < 0).any():
            label = labels.tolist()[unseen.argmax()]
            raise ValueError(
                f"{name!r} is {label!r} "
                + at_row(unseen.argmax())
                + ", a level that the fit never saw. "
                + suggestion(str(label), known[name])
            )
        return codes


def _contrasts_within_limit(
    products: list[Product], categorical: set[str], widths: dict[str, int]
) -> list[tuple[Product, Product, set[str]]]:
    """The `_contrasts`, unless variables with so many levels or columns would make too many."""
    # A product and its margins span this many columns, so one bound limits the subsets to visit.
    sizes = {term: prod(widths[name] for name in term) for term in products}
    widest = max(products, key=sizes.__getitem__, default=())
    advice = "If a column holds numbers, convert the text; if groups, write (1 | group)."
    if sizes.get(widest, 0) > MAX_COLUMNS:
        raise ValueError(
            f"{':'.join(widest)} makes {sizes[widest]:,} columns with its margins, and the limit "
            f"is {MAX_COLUMNS:,} in all. {'Cross fewer variables. ' * (len(widest) > 1)}{advice}"
        )
    pieces = _contrasts(products, categorical)
    total = sum(prod(widths[v] - (v in reduced) for v in term) for _, term, reduced in pieces)
    if total > MAX_COLUMNS:
        raise ValueError(
            f"The terms make {total:,} columns, and the limit is {MAX_COLUMNS:,}. The widest is "
            f"{':'.join(widest)}. Drop some terms. {advice}"
        )
    return pieces


def _contrasts(
    products: list[Product], categorical: set[str]
) -> list[tuple[Product, Product, set[str]]]:
    """Each product with its pieces and the variables that lose their first level, so none overlap.

    A product spans one piece for each subset of its categorical variables. Pieces that earlier
    products span are left out, and two that differ by one variable merge into its full coding.
    """
    spanned: set[frozenset[str]] = set()
    coded = []
    for term in products:
        factors = [name for name in term if name in categorical]
        pieces: dict[frozenset[str], set[str]] = {}
        for size in range(len(factors) + 1):
            for subset in combinations(factors, size):
                if (members := frozenset(term).difference(factors).union(subset)) not in spanned:
                    spanned.add(members)
                    pieces[members] = set(subset)
        for name in reversed(factors):
            for members, reduced in list(pieces.items()):
                if name in reduced and pieces.get(members - {name}) == reduced - {name}:
                    del pieces[members - {name}]
                    reduced.remove(name)
        coded += [(term, tuple(v for v in term if v in own), pieces[own]) for own in pieces]
    return coded


def match_levels(fitted: pd.Index, levels: pd.Index) -> np.ndarray:
    """The position of each of `levels` among the `fitted` ones, or −1 if it is new."""
    for depth, name in enumerate(fitted.names):
        old, new = (index.get_level_values(depth) for index in (fitted, levels))
        # Otherwise 7 against "7" would silently make every group a new one.
        if not new.isin(old).any() and _match_but_for_type(old, new):
            raise ValueError(
                f"The levels of {name!r} were {old.dtype} at fit time, but are now {new.dtype}. "
                "Convert the column, so that known groups are recognised."
            )
    return fitted.get_indexer(levels)


def _match_but_for_type(old: pd.Index, new: pd.Index) -> bool:
    """Whether some label is in both, once numbers, text and time zones are read alike."""
    if is_numeric_dtype(old) != is_numeric_dtype(new):
        numbers = [pd.to_numeric(index.astype(str), errors="coerce") for index in (old, new)]
        if numbers[0].dropna().isin(numbers[1]).any():
            return True
    if isinstance(old, pd.DatetimeIndex) and isinstance(new, pd.DatetimeIndex):
        return (old.tz is None) != (new.tz is None)
    return bool(new.astype(str).isin(old.astype(str)).any())
