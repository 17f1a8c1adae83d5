"""The held-out score and the tests of ``lowfold regress``."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.commands.regress.data import Observations
from lowfold.cli.wording import in_command_terms
from lowfold.frechet import FrechetForest
from lowfold.inference import (
    EffectTest,
    HeldOutErrors,
    effect_test,
    find_gross_responses,
    held_out_errors,
)

MAX_TESTS = 30


def held_out_score(model: Any, data: Observations) -> HeldOutErrors:
    """Cross-validate, holding out together the responses that depend on each other."""
    if (dependence := data.dependence) is None:
        return held_out_errors(model, data.X, data.y)
    return held_out_errors(model, data.X, data.y, dependence.groups, cv=dependence.cv())


def slips(model: Any, data: Observations, held_out: HeldOutErrors) -> dict[str, Any] | None:
    """The lines whose errors outweigh all the others, and the score of a fit without them."""
    if (found := find_gross_responses(model, data.X, data.y, held_out, data.dependence)) is None:
        return None
    return {"lines": data.X.index[found.rows].tolist(), "score_without": found.score}


def groups_and_time(data: Observations) -> tuple[Any, Any]:
    """How the responses depend on each other, as the tests and bands take it."""
    if (dependence := data.dependence) is None:
        return None, None
    return dependence.groups if dependence.kind in ("units", "clusters") else None, dependence.time


def effect_table(
    model: Any, data: Observations, options: Options
) -> tuple[float, pd.DataFrame, list[str], dict[str, EffectTest]]:
    """Return the overall p-value, a row for each predictor, why any test failed, and the tests."""
    names, untested = list(data.X), []
    groups, time = groups_and_time(data)
    tests = {}

    def test(name: str | None) -> list[float]:
        try:
            result = effect_test(model, data.X, data.y, name, groups, time=time)
        except ValueError as error:
            # The fit stands even where a test cannot, as when two predictors are copies.
            untested.append(in_command_terms(str(error), options))
            return [np.nan] * 3
        if len(result.features) == 1:
            tests[result.features[0]] = result
        return [result.statistic, result.adjusted_statistic, result.pvalue]

    overall = test(None)
    if len(names) > MAX_TESTS:
        untested.append(f"Predictors are tested singly only where there are at most {MAX_TESTS}.")
        rows = [[np.nan] * 3] * len(names)
    else:
        rows = [test(name) for name in names] if len(names) > 1 else [overall]
    columns = ["share_explained", "adjusted_share", "pvalue"]
    effects = pd.DataFrame(rows, pd.Index(names, name="predictor"), columns)
    # A raw share favours a factor of many levels, which fits noise.
    effects = effects.sort_values(["pvalue", "adjusted_share"], ascending=[True, False])
    if isinstance(model, FrechetForest):
        effects["importance"] = model.importances_
        effects = effects.sort_values("importance", ascending=False, kind="stable")
    return overall[-1], effects.reset_index(), list(dict.fromkeys(untested)), tests
