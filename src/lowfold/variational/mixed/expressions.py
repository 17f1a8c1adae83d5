"""The variables of a formula, such as ``log(x)``: checked on their syntax tree, then interpreted.

Nothing is handed to Python's evaluator, so a formula from a file can do only what is listed here.
"""

import ast
import operator
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from lowfold.messages import argument, at_row, in_all, row_at, slot
from lowfold.validation import column_names
from lowfold.variational.mixed.bases import knots_of, natural_splines, polynomials, recurrence_of
from lowfold.variational.mixed.levels import factorize, find_level

MAX_DEGREE = 20
MAX_DF = 100

_ELEMENTWISE = ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
TRANSFORMS = (*_ELEMENTWISE, "C", "I", "center", "factor", "ns", "poly", "relevel", "scale")
_SETTINGS = {"ns": "df", "poly": "degree", "relevel": "ref"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def suggestion(name: str, known: Iterable[Any]) -> str:
    """A question that offers the nearest of the `known` names, or else a list of them."""
    names = {str(other).lower(): other for other in known}
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    listed = ", ".join(map(repr, list(names.values())[:20]))
    return f"Choose among {listed}{', …' if len(names) > 20 else '.'}"


def check_tree(node: ast.expr, *, is_term: bool = False) -> None:
    """Raise a SyntaxError unless `node` is arithmetic on columns and listed transforms."""
    operands: list[ast.expr] = []
    match node:
        case ast.Constant(int() | float() | str()) | ast.Name():
            pass
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            operands = [left, right]
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            operands = [operand]
        case ast.Call(ast.Name("C" | "factor" | "ns" | "poly" | "relevel" as name)) if not is_term:
            raise SyntaxError(f"{name}() makes several columns, so it can only be a term by itself")
        case ast.Call(ast.Name("poly")):
            if not (isinstance(degree := setting(node), int) and 0 < degree <= MAX_DEGREE):
                raise SyntaxError(
                    f"Write poly(x, 2), with a whole degree from 1 to {MAX_DEGREE}, or x + I(x^2) "
                    "for raw powers"
                )
            operands = node.args[:1]
        case ast.Call(ast.Name("ns")):
            if not (isinstance(df := setting(node), int) and 0 < df <= MAX_DF):
                raise SyntaxError(f"Write ns(x, df=4), with a whole df from 1 to {MAX_DF}")
            operands = node.args[:1]
        case ast.Call(ast.Name("relevel"), [ast.Name(), *_]) if setting(node) is not None:
            pass
        case ast.Call(ast.Name("relevel"), [ast.Call(ast.Name("C" | "factor")) as inner, *_]) if (
            setting(node) is not None
        ):
            check_tree(inner, is_term=True)
        case ast.Call(ast.Name("relevel")):
            raise SyntaxError(
                'Write relevel(x, ref="b") with the level in quotes, or for a column of numbers '
                "relevel(factor(x), ref=2)"
            )
        case ast.Call(ast.Name(name), [operand], []) if name in TRANSFORMS:
            operands = [operand]
        case ast.Call(ast.Name("scale")):
            raise SyntaxError("scale() takes one argument. To centre only, write center(x)")
        case ast.Call(ast.Name("C" | "factor" as name)):
            raise SyntaxError(
                f'{name}() takes one argument. For a reference level, write relevel(x, ref="b")'
            )
        case ast.Call(ast.Name(name)) if name in TRANSFORMS:
            raise SyntaxError(f"{name}() takes one argument")
        case _:
            raise SyntaxError("Only transforms, + - * / ^ and single comparisons are allowed here")
    for operand in operands:
        check_tree(operand)


def setting(node: ast.expr) -> Any:
    """The constant that is a call's second and last argument, by position or by name; or None."""
    match node:
        case ast.Call(_, [_, value], []):
            pass
        case ast.Call(ast.Name(name), [_], [ast.keyword(key, value)]) if key == _SETTINGS[name]:
            pass
        case _:
            return None
    match value:
        case ast.Constant(int() | float() | str() as constant):
            return constant
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return None


def is_relevel(node: ast.expr) -> bool:
    """Whether `node` is a call of ``relevel``."""
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "relevel"


class FormulaFrame:
    """A frame on which checked trees are evaluated.

    The constants of ``center``, ``scale``, ``poly`` and ``ns`` are looked up in `constants`, and
    those not yet there are learned from this frame and added.
    """

    def __init__(self, frame: Any, constants: dict[str, np.ndarray]) -> None:
        if (names := column_names(frame)) is None:
            raise ValueError(
                f"A formula needs a pandas or polars frame, but got a {type(frame).__name__}. "
                "Name the columns, with pandas.DataFrame(data, columns=...)."
            )
        self.frame, self.names, self.constants, self.n_rows = frame, names, constants, len(frame)
        self._columns: dict[str, pd.Series] = {}

    def column(self, name: str) -> pd.Series:
        """A column that has no missing values, indexed by position."""
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def _read(self, name: str) -> pd.Series:
        if self.names.count(name) > 1:
            raise ValueError(f"Several columns are named {name!r}. Rename all but one.")
        source = self.frame[name]
        if isinstance(source, pd.Series):
            values = pd.Series(source.array, dtype=source.dtype, copy=False)
        elif isinstance(dtype := self._type(name), nw.Enum):
            values = pd.Series(pd.Categorical(source.to_numpy(), list(dtype.categories)))
        else:
            values = pd.Series(source.to_numpy(), copy=False)
        if (missing := values.isna().to_numpy()).any():
            raise ValueError(
                f"Column {name!r} has a missing value (NaN) "
                + at_row(missing.argmax())
                + in_all(f"{missing.sum()}")
                + ". Drop those rows or fill in the values first."
            )
        if values.dtype != object:
            return values
        # Left as objects, dates would pass for categories.
        return pd.to_datetime(values) if infer_dtype(values) == "date" else values.infer_objects()

    def precision(self, tree: ast.expr) -> float:
        """The relative rounding error of the columns from which `tree` is computed."""
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        is_single = any(map(self._is_single, names.intersection(self.names)))
        return float(np.finfo(np.float32 if is_single else np.float64).eps)

    def _is_single(self, name: str) -> bool:
        # Asking narwhals costs about as much as building a short column.
        if isinstance(dtype := self.frame[name].dtype, np.dtype):
            return dtype == np.float32
        return self._type(name) == nw.Float32

    def _type(self, name: str) -> nw.dtypes.DType:
        return nw.from_native(self.frame[name], series_only=True).dtype

    def values(self, node: ast.expr) -> pd.Series | np.ndarray:
        """A Series of labels for a categorical variable, and otherwise an array of float64."""
        match node:
            case ast.Call(ast.Name("C" | "factor"), [operand]):
                return self.labels(operand)
            case ast.Call(ast.Name("relevel"), [operand, *_]):
                return self._with_reference(operand, setting(node))
            case ast.Name(name):
                column = self.column(name)
                is_numeric = column.dtype.kind in "biufcmM" or _holds_decimals(column)
                return _as_numbers(column, name) if is_numeric else column
        return self.numbers(node)

    def _with_reference(self, node: ast.expr, reference: Any) -> pd.Series:
        """The labels of `node`, as a categorical whose first level is `reference`."""
        name, labels = ast.unparse(node), self.values(node)
        if isinstance(labels, np.ndarray):
            raise ValueError(
                f"relevel() needs levels, but {name!r} holds numbers. To make each a level, write "
                f"relevel(factor({name}), ref={reference!r})."
            )
        codes, levels = factorize(labels)
        if (first := find_level(levels, reference)) is None:
            raise ValueError(
                f"relevel() asks for the level {reference!r}, but no row of {name!r} has it. "
                + ("" if isinstance(reference, str) else "Give the level, not its position. ")
                + suggestion(str(reference), levels)
            )
        order = np.array([first, *np.delete(np.arange(len(levels)), first)])
        return pd.Series(pd.Categorical.from_codes(order.argsort()[codes], levels[order]))

    def labels(self, node: ast.expr) -> pd.Series:
        """The values of `node`, with a plain column's left in their own type."""
        if isinstance(node, ast.Call) and is_relevel(node):  # new rows may lack the reference
            node = node.args[0]
        if isinstance(node, ast.Name):
            return self.column(node.id)
        if np.ndim(values := self.values(node)) > 1:
            raise ValueError(f"{ast.unparse(node)} has several columns, so it cannot give labels.")
        return pd.Series(values)

    def numbers(self, node: ast.expr) -> np.ndarray:
        """The values of `node` as finite float64, with a row for each row of the frame."""
        with np.errstate(all="ignore"):
            values = self._compute(node)
        if np.ndim(values) == 0 or isinstance(values, pd.Series):
            values = pd.Series(values, index=pd.RangeIndex(self.n_rows))
        return _as_numbers(values, ast.unparse(node))

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.column(name)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
                return _OPERATORS[type(op)](self._compute(left), self._compute(right))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self.numbers(left), self.numbers(right))
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self.numbers(operand))
            case ast.Call(ast.Name("C" | "factor" | "relevel")):
                raise ValueError(
                    f"The response {ast.unparse(node)} is categorical, so it needs "
                    + argument("family", "bernoulli")
                    + ". For another family, give the numbers themselves."
                )
        assert isinstance(node, ast.Call)
        transform, x = ast.unparse(node.func), self.numbers(node.args[0])
        if transform == "I":
            return x
        if transform in _ELEMENTWISE:
            return getattr(np, transform)(x)
        # Keys are saved with the model, and ast.dump changes between versions of Python.
        names = [part.id for part in ast.walk(node.args[0]) if isinstance(part, ast.Name)]
        key = " | ".join([ast.unparse(node), *names])
        if key not in self.constants:
            self.constants[key] = _learn(node, transform, x)
        constants = self.constants[key]
        if transform == "ns":
            return natural_splines(x, constants)
        if transform == "poly":
            return polynomials(x, constants)
        centre, spread = constants[0]
        return (x - centre) / (spread if transform == "scale" else 1)


def _learn(node: ast.Call, transform: str, x: np.ndarray) -> np.ndarray:
    """The constants with which a call of `transform` treats any later values as it does `x`."""
    n_columns = setting(node) if transform in _SETTINGS else 1
    if transform != "center" and (n_distinct := len(pd.unique(x))) <= n_columns:
        lower = f", or lower its {_SETTINGS[transform]}" if n_columns > 1 else ""
        raise ValueError(
            f"{ast.unparse(node)} needs at least {n_columns + 1} distinct values, but has "
            f"{n_distinct}. Drop it from the formula{lower}."
        )
    if transform != "ns":
        return recurrence_of(x, n_columns)
    knots = knots_of(x, n_columns)
    # Relative, since a quantile at the end of a run of ties can be rounded just past it.
    if (tied := np.diff(knots) <= 1e-12 * (knots[-1] - knots[0])).any():
        knot = knots[tied.argmax()]
        raise ValueError(
            f"{ast.unparse(node)} puts its knots at quantiles, and several fall at {knot:g}, "
            "where many rows are tied. Lower its df, or use poly()."
        )
    return knots


def _holds_decimals(values: Any) -> bool:
    """Databases and Parquet files give exact numbers as objects."""
    return infer_dtype(values) == "decimal"


def _as_numbers(values: Any, name: str) -> np.ndarray:
    if values.dtype.kind in "mM":
        raise ValueError(
            f"{name!r} holds times. Convert them to numbers, such as days, or write "
            f"factor({name}) for a coefficient at each time."
        )
    if values.dtype.kind not in "biuf" and not _holds_decimals(values):
        row = pd.to_numeric(values.astype(str), errors="coerce").isna().argmax()
        raise ValueError(
            f"{name!r} must be numeric, but "
            + row_at(row)
            + f" holds {values[row]!r}. Correct the value, or "
            + slot("to_numeric", "convert the column with pandas.to_numeric")
            + "."
        )
    numbers = np.asarray(values, dtype=np.float64)
    if not (finite := np.isfinite(numbers)).all():
        row = np.nonzero(~finite)[0][0]
        raise ValueError(
            f"{name!r} is NaN or infinity "
            + at_row(row)
            + in_all(f"{(~finite).sum()} such values")
            + ". Drop those rows, or keep them within the transform's domain."
        )
    return numbers
