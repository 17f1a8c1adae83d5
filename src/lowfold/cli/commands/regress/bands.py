"""The confidence bands and intervals of ``lowfold regress``, for its leading predictors."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot, spaces
from lowfold.cli.arguments import Options
from lowfold.cli.commands.regress.columns import MAX_ENTRIES, range_limits
from lowfold.cli.commands.regress.data import Observations
from lowfold.cli.commands.regress.evidence import groups_and_time
from lowfold.cli.commands.regress.figures import contrast_rows
from lowfold.cli.commands.regress.sizes import Sizes
from lowfold.cli.objects.points import columns_of_points
from lowfold.cli.outcome import Chart
from lowfold.cli.phrases import MAX_DIGITS
from lowfold.cli.saved import Layout
from lowfold.cli.wording import in_command_terms
from lowfold.frechet import FrechetForest, GlobalFrechetRegression
from lowfold.inference import confidence_band
from lowfold.report import Excerpt, number

N_PREDICTORS = 3
MAX_CURVES = 6
SHARE = "share_in_range"
KEYS = ["predictor", "kind", "at"]
BARYCENTRE = (
    "A share is that of the typical distribution (the barycentre), not the mean of each one's own."
)
NO_WIDTH = (
    "Limits that coincide do not make a share exact: from distributions of n readings, it is "
    "resolved only to about 1 / n."
)


def bands(
    model: Any, data: Observations, order: list[str], clear: list[str], options: Options
) -> Sizes:
    """Bands for the first predictors in `order`. The summary speaks of those that are `clear`."""
    space, layout = model.space_, data.record.layout
    assert data.y is not None
    # Each ball in a curved space applies the Hessian once for every dimension.
    is_costly = isinstance(space, spaces.CurvedSpace) and data.y[0].size > MAX_ENTRIES
    if isinstance(model, FrechetForest) or is_costly:
        return Sizes()
    # A local band chooses the bandwidth again.
    names = order[: N_PREDICTORS if isinstance(model, GlobalFrechetRegression) else 1]
    regions, doubts = _regions(model, data, names, None, options)
    if not isinstance(space, spaces.Wasserstein):
        return Sizes({"bands.csv": regions}, doubts=doubts)
    functionals: dict[str, Any] = {"mean": "mean"}
    if layout.get("in_range"):
        functionals[SHARE] = lambda laws: laws.probability(*range_limits(layout))
    intervals, more = _regions(model, data, names, functionals, options)
    tables = {"bands.csv": regions, "intervals.csv": intervals}
    doubts = list(dict.fromkeys(doubts + more))
    if regions.empty or intervals.empty:
        return Sizes(tables, doubts=doubts)
    has_range = SHARE in functionals
    findings = _sentences(intervals, clear or names[:has_range], layout)
    if (intervals["lower"] == intervals["upper"])[intervals["functional"] == SHARE].any():
        doubts.append(NO_WIDTH)
    if has_range:
        doubts += _ties(data.y, intervals, layout)
    caption = "Estimates with 95% confidence limits. An effect is that of one unit or one label."
    shown = intervals.assign(at=intervals["at"].map(_text))
    table = Excerpt(shown, caption + f" {BARYCENTRE}" * has_range)
    return Sizes(tables, findings, doubts, [_chart(regions), table])


def _ties(quantiles: np.ndarray, intervals: pd.DataFrame, layout: Layout) -> list[str]:
    """Warn if more readings lie on the range's ends than the margin of error of its shares."""
    shares = intervals[(intervals["functional"] == SHARE) & (intervals["kind"] == "prediction")]
    tied = np.isin(quantiles, range_limits(layout)).mean()
    if not tied > (shares["upper"] - shares["lower"]).median() / 2:
        return []
    return [
        f"{tied:.0%} of the readings lie on an end of --in-range, and the share counts only some "
        "of those. Put the ends between the possible values, as 6.5 9.5 for 7 to 9."
    ]


def _regions(
    model: Any, data: Observations, names: list[str], functional: Any, options: Options
) -> tuple[pd.DataFrame, list[str]]:
    """Limits at some values of each predictor and for its effect, and why any are missing."""
    groups, time = groups_and_time(data)
    settings = {"functional": functional, "jointly": False, "groups": groups, "time": time}
    has_effects = isinstance(model, GlobalFrechetRegression)
    has_effects &= isinstance(model.space_, spaces.Wasserstein)
    frames, doubts = [], []
    for name in names:
        rows = contrast_rows(data.X, name, (0.1, 0.9))
        requests: dict[str, Any] = {"prediction": {"at": rows}, "effect": {"effect": name}}
        for kind in list(requests)[: 1 + has_effects]:
            try:
                found = confidence_band(model, data.X, data.y, **requests[kind], **settings)
            except ValueError as error:
                reason = in_command_terms(str(error), options)
                doubts.append(f"No band was made for {name}. {reason}")
                break
            limits = found.to_frame().iloc[:, found.queries.shape[1] :]
            if list(limits) == ["radius"] and found.estimate[0].size <= MAX_ENTRIES:
                limits = limits.join(
                    columns_of_points(model.space_, found.estimate, data.record.layout)
                )
            places = found.queries[name if kind == "prediction" else "effect"].to_numpy(object)
            keys = (name, kind, places.repeat(len(limits) // len(places)))
            frames.append(pd.DataFrame(dict(zip(KEYS, keys, strict=True))).join(limits))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=KEYS), doubts


def _chart(regions: pd.DataFrame) -> Chart:
    """The effects' bands, or without any the predictions' bands."""
    are_effects = (regions["kind"] == "effect").any()
    rows = regions[regions["kind"] == ("effect" if are_effects else "prediction")]
    levels = rows["quantile_level"].unique()
    firsts = rows.iloc[:: len(levels)][:MAX_CURVES]
    names = [
        at if are_effects else f"{name} = {_text(at)}"
        for name, at in zip(firsts["predictor"], firsts["at"], strict=True)
    ]
    estimate, lower, upper = (
        rows[column].to_numpy().reshape(-1, len(levels))
        for column in ("estimate", "lower", "upper")
    )
    drawn = (
        "How one unit or one label moves each quantile" if are_effects else "Predicted quantiles"
    )
    return Chart(
        plot.level_bands(levels, estimate, lower, upper, names, effects=bool(are_effects)),
        f"{drawn}. Each 95% confidence band holds for all levels at once.",
        name="bands",
    )


def _sentences(intervals: pd.DataFrame, names: list[str], layout: Layout) -> list[str]:
    """The mean, and any share in range, at each value of the predictors of these `names`."""
    rows = intervals[(intervals["kind"] == "prediction") & intervals["predictor"].isin(names)]
    if rows.empty:
        return []
    items: list[str] = []
    for row in rows.to_dict("records"):
        if row["functional"] == SHARE:
            items[-1] += "; {estimate:.1%} ({lower:.1%} to {upper:.1%})".format(**row)
        else:
            items.append(f"  {row['predictor']} = {_text(row['at'])}: {_with_limits(row)}")
    if not layout.get("in_range"):
        return ["Predicted mean, with 95% limits:", *items]
    heading = f"Predicted mean, and share {_range_words(layout)}, with 95% limits:"
    return [heading, *items, BARYCENTRE]


def _with_limits(row: dict[Any, Any]) -> str:
    """An estimate and its limits, in enough digits to tell them apart."""
    values = [row["estimate"], row["lower"], row["upper"]]
    ratio = abs(values[0]) / (values[2] - values[1] or np.inf)
    digits = int(np.clip(np.log10(max(ratio, 1)) + 2.5, 3, MAX_DIGITS))
    return "{} ({} to {})".format(*(number(value, digits) for value in values))


def _range_words(layout: Layout) -> str:
    low, high = layout["in_range"]
    if low is None or high is None:
        return f"up to {high:g}" if low is None else f"from {low:g} up"
    return f"from {low:g} to {high:g}"


def _text(value: Any) -> str:
    return number(value, 4) if isinstance(value, float) else str(value)
