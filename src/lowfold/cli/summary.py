"""What a run found and how it read its input: as plain data, and the same in words."""

from typing import Any

from numpy.typing import NDArray

from lowfold.tables import Design
from lowfold.tables.messages import counted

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


def headline(summary: Summary) -> str:
    """State the result in one line."""
    found = summary["structure_found"]
    finding = counted(summary["dimension"], "direction") if found else "No relationship found"
    return f"{finding}; held-out {_score(summary)}"


def findings(summary: Summary) -> list[str]:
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
