"""What a run found and how it read its input: as plain data, and the same in words."""

from collections import defaultdict
from typing import Any

from numpy.typing import NDArray

from lowfold.tables import Design, Table
from lowfold.tables.messages import counted, listing

Summary = dict[str, Any]

LEADING_VARIABLES = 10


def summarise_fit(
    design: Design, task: str, reducer: Any, held_out: NDArray[Any], importances: dict[str, float]
) -> Summary:
    """Collect the findings. `importances` is ordered from the greatest."""
    from sklearn.metrics import r2_score

    y = design.y
    if task == "classes":
        counts = y.value_counts().sort_index()
        classes = {str(label): int(count) for label, count in counts.items()}
        score = {
            "metric": "accuracy",
            "score": float((y == held_out).mean()),
            "baseline": float(counts.max() / len(y)),
            "balanced": float((y == held_out).groupby(y).mean().mean()),
        }
    else:
        classes = None
        score = {"metric": "r2", "score": float(r2_score(y, held_out)), "baseline": 0.0}
    return {
        "target": y.name,
        "task": task,
        "classes": classes,
        "structure_found": bool(reducer.structure_found_),
        "dimension": int(reducer.n_components_),
        "held_out": score,
        "importances": importances,
    }


def summarise_input(table: Table, design: Design) -> Summary:
    """Account for every row and column of the file."""
    features = design.features
    return {
        "header_line": table.header_line,
        "rows_used": len(design.y),
        "lines_left_out": design.lines_left_out,
        "missing_values": design.missing,
        "footer_lines": table.footer_lines,
        "columns_left_out": design.columns_left_out,
        "text_columns": features.loc[features["label"] != "", "variable"].unique().tolist(),
        "notes": design.notes,
    }


def headline(summary: Summary) -> str:
    """State the result in one line."""
    found = summary["structure_found"]
    finding = counted(summary["dimension"], "direction") if found else "No relationship found"
    return f"{finding}; held-out {_score(summary)}"


def describe(summary: Summary) -> str:
    """Put a summary into words."""
    parts = [_reading(summary), _findings(summary), [f"Wrote {listing(summary['outputs'])}"]]
    return "\n\n".join("\n".join(lines) for lines in parts)


def _reading(summary: Summary) -> list[str]:
    n_used, dropped = summary["rows_used"], summary["lines_left_out"]
    columns = counted(len(summary["importances"]), "column")
    kind = "continuous"
    if classes := summary["classes"]:
        sizes = listing(f"{label} ({count:,})" for label, count in classes.items())
        kind = f"{len(classes)} classes: {sizes}"
        if len(classes) > 2 and all(label.lstrip("-").isdigit() for label in classes):
            kind += ". If these are counts or ratings, pass --task continuous"
    lines = [
        f"Used {counted(n_used, 'row')} and {columns} of {summary['file']}.",
        f"Target: {summary['target']}, read as {kind}.",
    ]
    if summary["header_line"] > 1:
        lines.append(f"Took line {summary['header_line']} as the header.")
    if summary["text_columns"]:
        lines.append(f"Read as categories: {listing(summary['text_columns'], 12)}.")
    by_reason = defaultdict(list)
    for name, reason in summary["columns_left_out"].items():
        by_reason[reason].append(name)
    lines += [f"Left out ({why}): {listing(names, 12)}." for why, names in by_reason.items()]
    if by_reason:
        lines.append("  To use such a column after all, name it after --keep.")
    if summary["footer_lines"]:
        lines.append(f"Left out as totals or remarks: {_lines(summary['footer_lines'])}.")
    if dropped:
        gaps = listing(f"{name} ({count:,})" for name, count in summary["missing_values"].items())
        lines += [
            f"Left out {len(dropped):,} of {n_used + len(dropped):,} rows for missing values: "
            f"{_lines(dropped)}.",
            f"  Missing from {gaps}. To keep the rows, --ignore such a column.",
        ]
    return lines + summary["notes"]


def _findings(summary: Summary) -> list[str]:
    score = f"Held-out {_score(summary)}"
    if not summary["structure_found"]:
        return [
            f"No relationship found: {summary['target']} appears unrelated to these columns.",
            "The directions and importances in the files may be mere noise.",
            score,
        ]
    leading = list(summary["importances"].items())[:LEADING_VARIABLES]
    return [
        f"Dimension: {summary['dimension']}",
        score,
        "Leading variables, by importance:",
        *(f"  {share:6.1%}  {name}" for name, share in leading),
    ]


def _score(summary: Summary) -> str:
    score = summary["held_out"]
    if score["metric"] == "r2":
        return f"R²: {score['score']:.3f}"
    return (
        f"accuracy: {score['score']:.1%} (the commonest class is {score['baseline']:.1%}), "
        f"{score['balanced']:.1%} averaged over classes"
    )


def _lines(numbers: list[int]) -> str:
    return f"{'line' if len(numbers) == 1 else 'lines'} {listing(numbers)}"
