"""``lowfold mixed``: from a file and a formula to a mixed model's estimates."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.mixed import report, words
from lowfold.cli.dependence import candidates
from lowfold.cli.inputs import beside_input, numbered_labels, summarise_selection
from lowfold.cli.lines import extrapolation, outside, ranges_of
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import Record
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.inference import residuals_differ
from lowfold.messages import reworded
from lowfold.report import Excerpt
from lowfold.tables import Selection, Table, apply_selection, select_columns
from lowfold.tables.messages import counted
from lowfold.tables.names import find_column
from lowfold.tables.schema import with_known_labels
from lowfold.variational import MixedModel, formula_columns, rename_formula_columns

OUTPUTS = ("coefficients.csv", "random_effects.csv", "group_effects.csv", "predictions.csv")
TRUTHS = {"true", "false"}


def run(options: Options, source: Source) -> Outcome:
    """Read the formula's columns and fit it."""
    table = source.table()
    header = list(table.frame)
    formula = _respelt(options.formula, header)
    roles = formula_columns(formula)
    if not roles.response:
        raise ValueError("Name a column before the ~, as in 'y ~ x + (1 | group)'.")
    if twice := set(roles.response).intersection(roles.labels):
        raise ValueError(f"{min(twice)!r} is the response, so it cannot also name the groups.")
    selection = select_columns(
        table,
        [*roles.response, *roles.predictors, *roles.labels],
        categories=[*options.categories, *numbered_labels(table.frame, roles.labels)],
        keep=options.keep,
    )
    frame = _typed(selection, formula)
    if options.family == "gaussian" and frame[roles.response[0]].nunique() == 2:
        selection.notes.append(
            f"{roles.response[0]!r} has only two values, which --family bernoulli suits better."
        )
    prepare_folder(options, [*OUTPUTS, MODEL, REPORT])
    with _rows_as_lines(frame.index):
        model = MixedModel(formula, options.family).fit(frame)

    fixed = model.intervals().rename_axis("term").reset_index()
    random = model.intervals(kind="random").reset_index()
    outcomes = model.coding_.outcomes
    summary = {
        "formula": formula,
        "family": options.family,
        "response": roles.response,
        "outcomes": None if outcomes is None else list(map(str, outcomes)),
        "baselines": {name: str(levels[0]) for name, levels in model.coding_.levels.items()},
        "groups": {name: len(effects) for name, effects in model.group_effects_.items()},
        "coefficients": fixed.to_dict("records"),
        "random_effects": random.to_dict("records"),
        "log_likelihood": model.log_likelihood_,
        "likelihood_is_exact": model.likelihood_is_exact_,
        "aic": model.aic_,
        "method": model.method_,
        "converged": model.converged_,
        "boundary": model.boundary_,
    }
    tables = [fixed, random, _group_effects(model), _predictions(model, selection, True)]
    summary["unmodelled"] = _unmodelled(model, table, selection, frame)
    return Outcome(
        title=f"A mixed model of {roles.response[0]}",
        headline=report.headline(summary),
        summary=summary,
        account=summarise_selection(table, selection, roles.predictors),
        findings=words.findings(summary),
        certainty=words.certainty(summary),
        lead=report.lead(summary),
        sections=report.sections(model, summary),
        method=[words.fitted(summary), words.method(summary)],
        tables=dict(zip(OUTPUTS, tables, strict=True)),
        model=model,
        record=Record(recipe=selection.recipe, ranges=ranges_of(frame[roles.predictors])),
    )


def apply(model: MixedModel, record: Record, options: Options, source: Source) -> Outcome:
    """Predict each row of a new file, with its group's effect where that is known."""
    source, _ = open_stream(source, "a model of lowfold mixed")
    table, roles = source.table(), formula_columns(model.formula)
    recipe, spare = record.recipe, set(roles.response).difference(roles.predictors)
    loose = spare.union(roles.labels)
    selection = apply_selection(table, recipe, optional=loose, new_labels=loose, averaged=True)
    has_groups = set(selection.frame.dropna(axis=1, how="all")).issuperset(roles.labels)
    if has_groups:
        selection = apply_selection(table, recipe, optional=spare, new_labels=loose, averaged=True)
    predictions = _predictions(model, selection, has_groups)
    beyond = outside(selection.frame, record.ranges)
    result = f"Predicted {counted(len(predictions), 'row')}"
    lines = [f"{result} with {model.formula}."]
    new = {}
    if has_groups:
        for name in roles.labels:
            new[name] = int((~selection.frame[name].isin(recipe["columns"][name])).sum())
        lines += [f"  {counted(n, 'row')} of a new {name}" for name, n in new.items() if n]
    else:
        lines.append("The file lacks a column of groups, so every row is taken to be in new ones.")
    return Outcome(
        title=f"Predictions of {roles.response[0]}",
        headline=result,
        summary={
            "formula": model.formula,
            "groups_used": has_groups,
            "rows_in_new_groups": new,
            "lines_extrapolated": beyond.first,
        },
        account=summarise_selection(table, selection, roles.predictors),
        findings=lines,
        certainty=[
            "A prediction is an expected value, or for two outcomes a chance. It uses a known "
            "group's estimated effect, and averages over the unknown effect of a new group.",
            *extrapolation(beyond),
        ],
        tables={"predictions.csv": predictions},
        excerpts=[Excerpt(predictions, "The predictions.")],
    )


def _respelt(formula: str, header: list[str]) -> str:
    """Spell the formula's columns as the header does, and point out missing backquotes."""
    try:
        return rename_formula_columns(formula, lambda name: find_column(name, header))
    except ValueError as error:
        bare = re.sub("`.*?`", "", formula).casefold()
        odd = [
            name for name in header if re.search(r"\w.*[^\w.]", name) and name.casefold() in bare
        ]
        if not odd:
            raise
        name = max(odd, key=len)
        raise ValueError(f"Put the column {name!r} in backquotes: `{name}`.\n{error}") from None


def _unmodelled(
    model: MixedModel, table: Table, selection: Selection, frame: pd.DataFrame
) -> list[str]:
    """The identifiers and dates, other than the formula's groupings, that its residuals follow."""
    roles, (identifiers, times) = formula_columns(model.formula), candidates(table, selection)
    y = frame[roles.response[0]]
    is_plain = model.formula.split("~")[0].strip(" `") == y.name and y.dtype.kind in "iuf"
    if not (is_plain and (identifiers or times)):
        return []
    residuals = y.to_numpy() - model.predict(frame)
    return [
        name
        for name, column in (identifiers | times).items()
        if name not in roles.labels and residuals_differ(residuals, column)
    ]


def _typed(selection: Selection, formula: str) -> pd.DataFrame:
    """Restore integers and booleans, for ``factor(x)[T.2]`` and for ``I(ill == TRUE)``."""
    numbers = selection.frame.select_dtypes(float)
    whole = ((numbers % 1 == 0) & (numbers.abs() < 2**31)).all()
    frame = selection.frame.astype(dict.fromkeys(numbers.columns[whole], int))
    for name in formula_columns(formula).predictors:
        if {label.lower() for label in selection.recipe["columns"][name] or ()} == TRUTHS:
            is_known = frame[name].str.lower().isin(TRUTHS).all()
            frame[name] = frame[name].str.lower() == "true" if is_known else frame[name]
    return frame


@contextmanager
def _rows_as_lines(lines: pd.Index) -> Iterator[None]:
    """Restate an error's positions among the rows as `lines`."""
    try:
        yield
    except ValueError as error:
        message = reworded(
            str(error),
            at_row=lambda position: f"on line {lines[position]}",
            row=lambda position: f"line {lines[position]}",
        )
        raise ValueError(message) from error


def _predictions(model: MixedModel, selection: Selection, has_groups: bool) -> pd.DataFrame:
    frame = _typed(selection, model.formula)
    rows, shares = with_known_labels(selection.frame, selection.recipe, selection.unseen)
    known = _typed(replace(selection, frame=rows), model.formula)

    def averaged(groups: bool) -> pd.Series:
        weighted = shares * model.predict(known, groups=groups)
        return weighted.groupby(level=0).sum(min_count=1).reindex(frame.index)

    with _rows_as_lines(known.index):
        results = {"prediction": averaged(has_groups), "prediction_for_new_group": averaged(False)}
    return beside_input(pd.concat([selection.carried, frame.convert_dtypes()], axis=1), results)


def _group_effects(model: MixedModel) -> pd.DataFrame:
    def label(level: Any) -> str:
        return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)

    return pd.concat(
        pd.DataFrame(
            {
                "grouping": name,
                "group": [label(level) for level in effects.index],
                "term": term,
                "estimate": effects[term].to_numpy(),
                "sd": model.group_effect_sds_[name][term].to_numpy(),
            }
        )
        for name, effects in model.group_effects_.items()
        for term in effects
    )
