"""The words and figures of ``lowfold pca``."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot
from lowfold.cli.commands.unsupervised import Rows, scaling_note
from lowfold.cli.dependence import describe
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.cli.phrases import change
from lowfold.decomposition import ComponentCheck
from lowfold.messages import listing
from lowfold.report import Excerpt, Section
from lowfold.tables.messages import counted

LEADING_COLUMNS = 4
LEADING_COMPONENTS = 10
DESCRIBED_COMPONENTS, DESCRIBED_COLUMNS = 3, 3
DRAWN_COMPONENTS = 6
SCREE_POINTS = 30
# Past this standard error, a direction's leading columns may well change in a new sample.
UNSTEADY_DEGREES = 20


def leading_columns(axis: np.ndarray, names: list[str]) -> dict[str, float]:
    """The largest loadings of one component, by column."""
    order = np.argsort(-np.abs(axis), kind="stable")[:LEADING_COLUMNS]
    return {names[j]: float(axis[j]) for j in order if abs(axis[j]) >= 0.005}


def headline(summary: Summary) -> str:
    """State the result in one line."""
    if not summary["structure_found"]:
        return "No component stands above chance"
    held_out = summary["held_out_explained"]
    return _share(summary) + ("" if held_out is None else f"; {held_out:.1%} in held-out rows")


def lead(summary: Summary, rows: Rows, scores: np.ndarray) -> list[str]:
    """Say which columns move together, and how far in their own units."""
    if not summary["structure_found"]:
        return [
            _unrelated(summary),
            f"{_share(summary)}, which is no more than chance gives. The scores are written, but "
            "do not read anything into them or their loadings.",
        ]
    above, count = summary["components_above_chance"], summary["components"]
    lines = [
        f"The columns vary together in {counted(above, 'way')} that chance does not explain. From "
        "the lowest quarter of the rows on a component to the highest quarter, on average:"
    ]
    frame, degrees = rows.frame, summary["uncertainty_degrees"]
    for k in range(min(above, count, DESCRIBED_COMPONENTS)):
        order, quarter = np.argsort(scores[:, k]), max(len(scores) // 4, 1)
        columns = frame[list(summary["leading_columns"][k])[:DESCRIBED_COLUMNS]]
        ends = pd.DataFrame(
            [columns.iloc[end].mean() for end in (order[:quarter], order[-quarter:])]
        )
        moves = "; ".join(
            f"{name} {change(*means, verb=True)}" for name, means in ends.dropna(axis=1).items()
        )
        lines.append(
            f"  Component {k + 1} ({summary['explained'][k]:.0%} of the variance): "
            f"{moves or 'no one column stands out'}."
        )
        if degrees is not None and degrees[k] > UNSTEADY_DEGREES:
            lines[-1] += " Other rows might well give it other columns."
    if count > above:
        lines.append(f"Components after number {above} could be chance.")
    if not summary["rows_checked"]:
        lines.append("There are too few rows to check this on others.")
    return lines


def _unrelated(summary: Summary) -> str:
    advice = "" if summary["scaled"] else ", or one has much larger numbers: try --scale"
    if summary["dependence"]:
        advice = f", beyond what chance gives rows that depend on each other{advice}"
    return f"The columns appear unrelated{advice}."


def findings(summary: Summary) -> list[str]:
    """Say what the components are."""
    lines = [f"{_share(summary)}. Each one's share, and its largest loadings:"]
    if not summary["structure_found"]:
        lines.insert(0, f"No component stands above chance. {_unrelated(summary)}")
    pairs = list(zip(summary["explained"], summary["leading_columns"], strict=True))
    for number, (share, columns) in enumerate(pairs[:LEADING_COMPONENTS], start=1):
        loadings = ", ".join(f"{name} ({loading:+.2f})" for name, loading in columns.items())
        lines.append(f"  Component {number}, {share:.1%}: {loadings}")
    if len(pairs) > LEADING_COMPONENTS:
        lines.append(f"  and {len(pairs) - LEADING_COMPONENTS} more, in loadings.csv")
    return lines + method(summary)


def method(summary: Summary) -> list[str]:
    """Say how the shares were counted, and what was done to the columns."""
    lines = []
    if summary["method"] == "sparse":
        lines.append(
            "Each share counts only the variance of a score that earlier scores lack. The scores "
            "can rebuild more of the table than their shares add up to."
        )
    return [*lines, *imputation(summary), scaling_note(summary["scaled"])]


def imputation(summary: Summary) -> list[str]:
    """Say what became of the gaps, if there were any."""
    if not summary["cells_imputed"]:
        return []
    return [
        f"Kept the rows with gaps, by probabilistic PCA. imputed.csv fills "
        f"{counted(summary['cells_imputed'], 'cell')} from the rest of their rows, and gaps.csv "
        "lists them with standard deviations. This assumes that no value is missing because it "
        "was too high or too low."
    ]


def certainty(summary: Summary, n_rows: int) -> list[str]:
    """Say how the count was chosen, and how the components hold for other rows."""
    above, compared = summary["components_above_chance"], summary["rows_compared_with_chance"]
    sample = f", in a random {compared:,} rows" if compared < n_rows else ""
    how = "scrambled in those groups" if summary["dependence"] else "shuffled"
    lines = [
        *describe(summary["dependence"]),
        f"Components stronger than those of the same table with each column {how}: {above}"
        f"{sample}. "
        + ("" if summary["components_given"] else "--components sets another number."),
    ]
    if not summary["rows_checked"]:
        return [*lines, "There are too few rows to check the fit on rows that it has not seen."]
    count = summary["dependence"]["count"] if summary["dependence"] else 5
    folds = "five" if count >= 5 else count
    lines.append(
        f"On rows left out of the fit, the components rebuild {summary['held_out_explained']:.1%} "
        f"of the variance ({folds} folds of {summary['rows_checked']:,} rows)."
    )
    degrees = summary["uncertainty_degrees"]
    if len(unsteady := np.flatnonzero(degrees > UNSTEADY_DEGREES) + 1):
        lines.append(
            f"Components whose direction is uncertain by over {UNSTEADY_DEGREES}°: "
            f"{listing(unsteady)}. Do not read much into their loadings."
        )
    else:
        lines.append(f"No direction has a standard error above {np.ceil(degrees.max()):.0f}°.")
    return lines


def sections(
    rows: Rows,
    scores: np.ndarray,
    axes: np.ndarray,
    test: Any,
    check: ComponentCheck | None,
    summary: Summary,
    certainty: list[str],
) -> list[Section]:
    """Draw the rows, the loadings, and the variances beside those of chance."""
    n_rows, n_columns = rows.design.X.shape
    if check and n_columns >= n_rows:
        first = scores_chart(rows, check.scores, axes, held_out=check.rows)
    else:
        first = scores_chart(rows, scores, axes, summary["explained"])
    shown = slice(max(SCREE_POINTS, len(axes) + 5))
    scree = plot.scree(test.spectrum_[shown], test.scrambled_spectrum_[shown], n_kept=len(axes))
    filled = ", with each gap at its column's mean" if summary["cells_imputed"] else ""
    shares = pd.DataFrame(
        {
            "component": np.arange(1, len(axes) + 1),
            "share, %": np.round(100 * summary["explained"], 1),
            "so far, %": np.round(100 * np.cumsum(summary["explained"]), 1),
        }
    )
    caption = "The components' shares of the variance."
    if (degrees := summary["uncertainty_degrees"]) is not None:
        shares["error, °"] = np.round(degrees, 1)
        caption += " The error is the standard error of a component's direction."
    loadings = Chart(
        plot.loadings(axes[:DRAWN_COMPONENTS], rows.names),
        "How much each column counts in the leading components. Columns of one colour rise "
        "together, as those of the other fall.",
        name="loadings",
    )
    variances = Chart(
        scree,
        f"The variance of each ordinary component{filled}, beside what chance gives when "
        "every column is shuffled.",
        name="scree",
    )
    return [
        Section("The rows", [first]),
        Section("The columns", [loadings]),
        Section("How sure it is", [variances, Excerpt(shares, caption), *certainty]),
    ]


def scores_chart(
    rows: Rows,
    scores: np.ndarray,
    axes: np.ndarray,
    shares: np.ndarray | None = None,
    *,
    held_out: np.ndarray | None = None,
) -> Chart:
    """Draw the rows on the first components. `held_out` names the rows of held-out `scores`."""
    chosen, values = rows.to_draw(held_out)
    key: dict[str, Any] = {"values": values, "label": rows.label_name}
    if len(axes) == 1:
        figure = plot.score_strip(scores[chosen, 0], "component 1", **key)
        caption = "The rows along the component. Their heights are random, to keep them apart."
    else:
        figure = plot.biplot(scores[chosen], axes, rows.names, ratios=shares, max_arrows=8, **key)
        caption = "The rows on the first two components. An arrow points where its column rises."
    if held_out is not None:
        caption += (
            " With so many columns a fit exaggerates the spread of its own rows, so each row is "
            "placed by a fit that did not see it."
        )
    return Chart(figure, caption + rows.drawn_note(), name="scores")


def _share(summary: Summary) -> str:
    count = summary["components"]
    noun = "sparse component" if summary["method"] == "sparse" else "component"
    verb = "explains" if count == 1 else "explain"
    return f"{counted(count, noun)} {verb} {summary['explained'].sum():.1%} of the variance"
