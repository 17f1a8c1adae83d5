"""The sections of the report of ``lowfold reduce``, below its first screen."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot
from lowfold.cli.commands.reduce import events, verdict, words
from lowfold.cli.commands.reduce.evidence import RANKED, Evidence, class_of_interest
from lowfold.cli.commands.reduce.fit import Fit
from lowfold.cli.commands.reduce.scoring import amount
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.model_selection import calibration_table, kaplan_meier
from lowfold.report import Excerpt, Section
from lowfold.supervised import held_out_projections

_STEADY_LEADERS = 3
_UNADJUSTED = " Rows that differ along a direction may also differ in the adjusters."
_AGREE = "with 95% intervals. On the dashed line the predictions can be taken at their word."


def directions_chart(fit: Fit, evidence: Evidence, scores: np.ndarray, summary: Summary) -> Chart:
    """The rows along the first directions, with the link."""
    if fit.task == "survival":
        return _survival_chart(fit, evidence, scores, summary)
    y, classes, is_fitted = fit.y, fit.task == "classes", fit.held_out_scores is None
    rows = np.sort(plot.rows_to_draw(len(y)))
    if classes:  # so that even the rarest is drawn
        rows = np.union1d(rows, np.unique(y, return_index=True)[1])
    if fit.held_out_scores is None:
        predict = evidence.predictor.predict_proba if classes else evidence.predictor.predict
        link = predict(evidence.X.take(rows))
    else:
        scores, link = fit.held_out_scores, fit.probabilities if classes else fit.held_out
        link = None if link is None else link[rows]
    name = subject = summary["target"]
    if fit.alone is not None and not classes:
        y, link = y - fit.alone.predictions, link - fit.alone.predictions[rows]
        name, subject = f"{name}, adjusted", f"{name}, less what the adjusters alone predict,"
    figure = plot.reduction_figure(scores[rows], y[rows], classes=classes, name=name, link=link)
    if classes and link is not None and class_of_interest(y) == np.unique(y)[0]:
        for panel in figure.axes[: min(scores.shape[1], 2)]:
            panel.invert_yaxis()
    sampled = f"{len(rows):,} of " if len(rows) < len(y) else ""
    kind = "fitted" if is_fitted else "held-out"
    figure.axes[0].set_title(f"{sampled}{len(y):,} {kind} rows", loc="left")
    caption = f"{subject} along the leading {_directions(summary)}."
    if link is not None and classes and len(summary["classes"]) > 2:
        caption += (
            " Each class's line is its mean predicted probability, from 0 to 1 across its strip."
        )
    elif link is not None:
        caption += f" The line is the mean {'predicted probability' if classes else 'prediction'}."
    if fit.adjusters and classes:
        caption += _UNADJUSTED
    if not is_fitted:
        caption += " Each row is placed by directions that were found without it."
    return Chart(figure, caption, "directions.png")


def sections(
    fit: Fit, evidence: Evidence, summary: Summary, chart: Chart, loadings: Excerpt
) -> list[Section]:
    """Without a relationship, nothing that names a variable is shown."""
    scores = Section(
        "How well it predicts", [_scores(summary), *_calibration(fit, summary, evidence.X)]
    )
    if not summary["structure_found"]:
        return [scores]
    return [
        Section(f"The {_directions(summary)}", [*words.directions(summary), chart, loadings]),
        Section("What each leading column does", _effects(evidence, summary)),
        scores,
        Section("Which columns matter", _tests(evidence, summary)),
        Section("How steady the ranking is", _ranking(evidence, summary)),
    ]


def calibration_chart(
    y: Any, predicted: Any, probabilities: Any, groups: Any, summary: Summary, kind: str = ""
) -> Chart:
    """Outcomes against predictions. The `probabilities` are those of the classes in `y`."""
    target, table = summary["target"], None
    if summary["task"] == "continuous":
        table, labels = calibration_table(y, predicted, groups), (f"{kind}prediction", target)
        figure = plot.calibration_figure(table, labels, y=y, predicted=predicted)
        caption = f"Each row's {target} against its {kind}prediction. Blue dots are means, {_AGREE}"
        return Chart(figure, caption, name="calibration")
    caption, labels = f"The rows of each class, by their {kind}predicted class.", ("", "")
    if probabilities is not None:
        if probabilities.shape[1] == 2:
            label = class_of_interest(y)
            hits, chances = y == label, probabilities[:, np.unique(y).tolist().index(label)]
            labels = f"{kind}probability of {label}", f"share that are {label}"
        else:
            hits, chances = y == predicted, probabilities.max(axis=1)
            labels = f"{kind}probability of the predicted class", "share that are right"
        table = calibration_table(np.asarray(hits, bool), chances, groups)
        shares = f"What happened against what was predicted, {_AGREE}"
        if len(set(predicted)) == 1:  # as when one class is rare
            figure = plot.calibration_figure(table, labels, percent=True)
            return Chart(
                figure,
                f"{shares} No row is predicted to be other than {predicted[0]}.",
                name="calibration",
            )
        caption = f"{shares} Then t{caption[1:]}"
    figure = plot.calibration_figure(
        table, labels, y=y, predicted=predicted, classes=True, percent=True
    )
    return Chart(figure, caption, name="calibration")


def risk_chart(y: np.ndarray, risk: np.ndarray, summary: Summary, kind: str = "") -> Chart:
    """Kaplan–Meier curves by thirds of the risk."""
    figure = plot.survival_curves(kaplan_meier(y, risk), name=summary["target"])
    caption = f"Kaplan–Meier curves of the rows in each third of {kind}risk, with 95% bands."
    return Chart(figure, caption, name="risk")


def _survival_chart(fit: Fit, evidence: Evidence, scores: np.ndarray, summary: Summary) -> Chart:
    held = fit.held_out_scores
    held = held_out_projections(fit.model, evidence.X, fit.refits) if held is None else held
    tables = [kaplan_meier(fit.y, each).assign(direction=k) for k, each in enumerate(held.T[:2], 1)]
    rows = plot.rows_to_draw(len(scores))
    link = scores[rows, 0], fit.model.predict(evidence.X.take(rows))
    figure = plot.survival_directions(pd.concat(tables), *link, name=summary["target"])
    caption = (
        f"Kaplan–Meier curves of each third of the rows along the leading {_directions(summary)}, "
        "as placed by fits that never saw them, with 95% bands. Last, each row's fitted hazard."
    )
    return Chart(figure, caption + _UNADJUSTED * bool(fit.adjusters), "directions.png")


def _calibration(fit: Fit, summary: Summary, X: pd.DataFrame) -> list[Chart]:
    y, kind = fit.y, "held-out "
    if fit.task != "survival":
        return [calibration_chart(y, fit.held_out, fit.probabilities, fit.groups, summary, kind)]
    time = min(events.horizons(y)[-1], *(refit.follow_up_ for refit, _ in fit.refits))
    chances = np.empty(len(y))
    for refit, held in fit.refits:
        chances[held] = 1 - refit.predict_survival_function(X[held], time)[:, 0]
    labels = f"held-out chance of the event by {time:,g}", "share with the event by then"
    figure = plot.calibration_figure(calibration_table(y, chances, time=time), labels, percent=True)
    caption = (
        f"How many had the event by {summary['target']} = {time:,g}, as Kaplan and Meier estimate "
        f"it, against what was predicted, {_AGREE}"
    )
    # Along a single direction, the groups by risk have already been drawn.
    is_drawn = summary["structure_found"] and summary["dimension"] == 1 and not fit.adjusters
    charts = [] if is_drawn else [risk_chart(y, fit.held_out, summary, kind)]
    return [*charts, Chart(figure, caption, name="calibration")]


def _tests(evidence: Evidence, summary: Summary) -> list[Any]:
    if (tests := evidence.tests) is None:
        return ["The columns were not tested one by one. " + evidence.why]
    caption = (
        f"The share of {tests.scale} that only each column explains, with 95% intervals. Filled "
        "dots pass the test. variables.csv has every column's p-value and q-value."
    )
    note = "A column that fails may still matter, if the others can stand in for it."
    count = int(np.clip(len(tests.discoveries) + 3, RANKED, 2 * RANKED))
    return [
        f"{words.discoveries(summary)[0]} {note}",
        Chart(tests.plot(count), caption, name="variables"),
    ]


def _directions(summary: Summary) -> str:
    return "direction" if summary["dimension"] == 1 else "directions"


def _effects(evidence: Evidence, summary: Summary) -> list[Any]:
    name, curves = "relative hazard" if summary["event"] else f"predicted {summary['target']}", {}
    for effect in evidence.effects:
        curve = effect.curve
        if summary["task"] == "classes":
            name = "probability"
            if len(summary["classes"]) == 2:
                name = f"probability of {effect.outcome}"
                curve = curve[curve["outcome"] == effect.outcome]
        curves[effect.variable] = curve
    caption = "The mean prediction when one column is set to each value and the others are kept."
    caption += " Dots mark its quantiles, from the 2.5th to the 97.5th percentile."
    if any(effect.copies for effect in evidence.effects):
        caption += " A column's near-copies move with it."
    if summary["method"] == "additive":
        caption += " Bands are rough 95% intervals, from how much the folds' fits differ."
    scale = {"classes": "percent", "survival": "ratio"}.get(summary["task"], "plain")
    figure = plot.effect_curves(curves, name, scale=scale)
    return [Chart(figure, f"{caption} effects.csv has the numbers.", name="effects")]


def _scores(summary: Summary) -> Excerpt:
    own = summary["held_out"]
    scores = {"this model": own} | {
        verdict.baseline_name(key, summary): entry for key, entry in summary["baselines"].items()
    }
    if summary["adjustment"]:
        scores["adjusters alone"] = summary["adjustment"]["alone"]

    def cells(score: Summary) -> dict[str, str]:
        if score["metric"] == "r2":
            errors = {"RMS error": score["rmse"], "mean abs. error": score["mae"]}
            written = {name: amount(error, own["rmse"]) for name, error in errors.items()}
            return {"R²": f"{score['score']:z.3f}", **written}
        if score["metric"] == "concordance":
            interval = " to ".join(f"{end:.3f}" for end in score["interval"])
            return {"concordance": f"{score['score']:.3f}", "95% interval": interval}
        accuracy = {"accuracy": f"{score['score']:.1%}"}
        if score.get("auc") is None:
            return accuracy | {"mean over classes": f"{score['balanced']:.1%}"}
        return {"AUC": f"{score['auc']:.3f}", "log loss": f"{score['log_loss']:.3f}", **accuracy}

    table = pd.DataFrame([{"model": name, **cells(score)} for name, score in scores.items()])
    caption = "Scores on the same held-out rows. The regression has a ridge penalty"
    if "boosting" in summary["baselines"]:
        caption += ", and the boosting is scikit-learn's, at its default settings"
    units = f" Errors are in the units of {summary['target']}." * (own["metric"] == "r2")
    return Excerpt(table, f"{caption}.{units}")


def _ranking(evidence: Evidence, summary: Summary) -> list[Any]:
    shares = {name: share for name, share in summary["importances"].items() if share > 0}
    leading = dict(list(shares.items())[:RANKED])
    if len(summary["importances"]) < 2:
        return []
    ranks, first = evidence.ranks, next(iter(leading))
    n_folds, count = ranks.shape[1], min(_STEADY_LEADERS, len(leading), len(ranks) - 1)
    line = f"{first} comes first in {(ranks.loc[first] == 1).sum()} of {n_folds} folds' fits."
    if count > 1:
        agree = (ranks.loc[list(leading)[:count]] <= count).all().sum()
        line += f" The same {count} columns lead in {agree} of them."
    line += " Those fits share most of their rows, so fresh data would vary more."
    caption = (
        "Each column's rank in each fit, with its share of the whole model's importance. "
        "Larger dots stand for more fits."
    )
    return [line, Chart(plot.rank_stability(leading, ranks), caption, name="ranking")]
