"""Undo the transform of a response such as ``log(y + 1)``."""

import ast
from collections.abc import Callable

import numpy as np

from lowfold.variational.mixed.formula import parse

_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda x: 10**x,
    "log1p": np.expm1,
    "sqrt": lambda x: x.clip(0) ** 2,
}


def is_logged(formula: str) -> bool:
    """Whether the whole response is a natural logarithm, as ``log(y) / 2`` is not."""
    parts = parse(formula)
    match parts.trees[parts.response[0]]:
        case ast.Call(ast.Name("log"), [_]):
            return True
    return False


def to_original(formula: str, values: np.ndarray) -> np.ndarray:
    """The values of the response's column at which the response has these `values`."""
    parts = parse(formula)
    node = parts.trees[parts.response[0]]
    while not isinstance(node, ast.Name):
        match node:
            case ast.Call(ast.Name(name), [inner]) if name in _INVERSES:
                values = _INVERSES[name](values)
            case ast.BinOp(inner, ast.Add(), ast.Constant(int(c) | float(c))) | ast.BinOp(
                ast.Constant(int(c) | float(c)), ast.Add(), inner
            ):
                values = values - c
            case _:
                raise ValueError(
                    f"The response {parts.response[0]} cannot be turned back into a column. That "
                    "works for logarithms, sqrt and added constants. Use scale='response'."
                )
        node = inner
    return values
