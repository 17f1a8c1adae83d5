"""``lowfold mixed``: from a file and a formula to a mixed model's estimates."""

import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.mixed import checks, effects, report, results, words
from lowfold.cli.commands.mixed.arguments import LINKS
from lowfold.cli.commands.mixed.means import contrasts_table, means_of, means_table
from lowfold.cli.commands.mixed.predictions import predict
from lowfold.cli.commands.mixed.rows import respelt, rows_as_lines, select, typed
from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.commands.mixed.terms import terms_of
from lowfold.cli.inputs import summarise_selection
from lowfold.cli.lines import extrapolation, outside, ranges_of
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import Record
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.report import Excerpt
from lowfold.tables import apply_selection
from lowfold.tables.messages import counted
from lowfold.tables.names import find_column
from lowfold.variational import MixedModel, formula_columns

# All are written, even if empty, so that none is left over from an earlier run.
TABLES = (
    "term_tests",
    "marginal_means",
    "contrasts",
    "coefficients",
    "random_effects",
    "group_effects",
    "predictions",
    "residual_checks",
    "fit_statistics",
)


def run(options: Options, source: Source) -> Outcome:
    """Read the formula's columns, fit it, and analyse the fit."""
    if options.link not in (None, *LINKS[options.family]):
        offered = " or ".join(LINKS[options.family])
        raise ValueError(f"--family {options.family} takes --link {offered}, not {options.link}.")
    table = source.table()
    formula = respelt(options.formula, list(table.frame))
    weights = None if options.weights is None else find_column(options.weights, list(table.frame))
    selection, roles = select(table, formula, weights, options), formula_columns(formula)
    frame = typed(selection, formula)
    if options.family == "gaussian" and frame[roles.response[0]].nunique() == 2:
        selection.notes.append(
            f"{roles.response[0]!r} has only two values, which --family bernoulli suits better."
        )
    prepare_folder(options, [*(f"{name}.csv" for name in TABLES), MODEL, REPORT])
    model = MixedModel(
        formula, options.family, link=options.link, weights=weights, reml=options.reml
    )
    with rows_as_lines(frame.index):
        model.fit(frame)

    scale, tables = Scale.of(model, frame), results.estimate_tables(model)
    terms = terms_of(model, frame, tables["coefficients"], tables["term_tests"])
    means = means_of(model, frame, terms, scale)
    tables["marginal_means"] = means_table(means, scale)
    tables["contrasts"] = contrasts_table(means, scale)
    check, predictions = model.check_residuals(frame), predict(model, selection, has_groups=True)
    summary = {
        **results.summarise_fit(model),
        **{name: own.to_dict("records") for name, own in tables.items()},
        "means_notes": [own.note for own in means.values() if own.note],
        "residual_check": checks.summarise_check(check, model, frame, scale),
        "unmodelled": checks.unmodelled(model, table, selection, frame),
        **predictions.summary,
    }
    tables |= {
        "group_effects": results.group_effects(model),
        "predictions": predictions.table,
        "residual_checks": pd.DataFrame(summary["residual_check"]["tests"]),
        "fit_statistics": results.fit_statistics(summary),
    }

    found = effects.Effects(terms, means, scale)
    headline, doubts = effects.headline(found, summary), words.doubts(summary)
    details = [
        *effects.sentences(found, summary),
        *words.exposure(summary),
        *words.left_out(summary),
        *words.spreads(summary, scale),
        words.explained(summary, scale),
    ]
    misfit, method = words.misfit(summary), [words.fitted(summary), words.method(summary)]
    is_misfit = summary["overdispersed"] or summary["residual_check"]["findings"]
    cautions = [*words.cautions(summary), words.assumptions(summary)]
    return Outcome(
        title=f"A {'mixed ' * bool(summary['groups'])}model of {roles.response[0]}",
        headline=headline,
        summary=summary,
        account=summarise_selection(table, selection, roles.predictors),
        findings=[f"{headline}.", *doubts, *details],
        certainty=[*misfit, *cautions, *predictions.notes, *method],
        lead=[*doubts, *details, *(misfit if is_misfit else [])],
        sections=report.sections(model, summary, found, check),
        method=[*method, *predictions.notes],
        tables={f"{name}.csv": tables[name] for name in TABLES},
        model=model,
        record=Record(recipe=selection.recipe, ranges=ranges_of(frame[roles.predictors])),
    )


def apply(model: MixedModel, record: Record, options: Options, source: Source) -> Outcome:
    """Predict each row of a new file, with its group's effect where that is known."""
    source, _ = open_stream(source, "a model of lowfold mixed")
    # An old file's formula is respelt on loading, and only its coding holds what it meant.
    formula, recipe = model.coding_.formula, record.recipe
    table, roles = source.table(), formula_columns(formula)
    spare = {*roles.response, *filter(None, [model.weights])}.difference(roles.predictors)
    loose = spare.union(roles.labels)
    selection = apply_selection(table, recipe, optional=loose, new_labels=loose, averaged=True)
    has_groups = set(selection.frame.dropna(axis=1, how="all")).issuperset(roles.labels)
    if has_groups:
        selection = apply_selection(table, recipe, optional=spare, new_labels=loose, averaged=True)
    predictions = predict(model, selection, has_groups=has_groups, level=options.level)
    beyond = outside(selection.frame, record.ranges)
    result = f"Predicted {counted(len(predictions.table), 'row')}"
    lines = [f"{result} with {formula}."]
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
            "formula": formula,
            "groups_used": has_groups and bool(model.group_effects_),
            "rows_in_new_groups": new,
            "lines_extrapolated": beyond.first,
            **predictions.summary,
        },
        account=summarise_selection(table, selection, roles.predictors),
        findings=[*lines, *predictions.notes],
        certainty=[
            *words.reading_predictions(predictions.summary, bool(model.group_effects_)),
            *extrapolation(beyond),
        ],
        tables={"predictions.csv": predictions.table},
        excerpts=[Excerpt(predictions.table, "The predictions.")],
    )
