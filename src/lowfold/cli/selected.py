"""What the commands that choose their columns by name have in common."""

import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.tables import Selection, Table


def summarise_selection(table: Table, selection: Selection, labels: list[str]) -> Summary:
    """As `summarise_input`. `labels` are the predictors that were read as categories."""
    return {
        "header_line": table.header_line,
        "rows_used": len(selection.frame),
        "lines_left_out": selection.lines_left_out,
        "missing_values": selection.missing,
        "footer_lines": table.footer_lines,
        "columns_used": list(selection.frame),
        "columns_left_out": selection.columns_left_out,
        "text_columns": [name for name in labels if selection.recipe["columns"][name] is not None],
        "notes": selection.notes,
    }


def numbered_labels(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """Pick the identifiers that must be declared labels. Words are labels anyway, in any case."""
    return [name for name in names if pd.to_numeric(frame[name], errors="coerce").notna().any()]


def p_value(p: float) -> str:
    """Write a p-value for a sentence."""
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
