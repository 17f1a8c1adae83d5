"""Rows that sum up all the others: at the ends of a table, or wherever sorting has put them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.tables.io.summaries.evidence import (
    CONVINCING,
    DISAGREEMENT,
    PLAUSIBLE,
    SUPPORTING,
    Floats,
    Moments,
    Ordinary,
    as_summaries,
    last_digit,
)

# As many as `describe` and a few more.
LONGEST_BLOCK = 12
FEWEST_ROWS = 3
TWIN_STEPS = 2


def total_places(
    values: Floats, looks: Floats, moments: Moments, usual: Ordinary, n_rows: int
) -> list[int]:
    """Find the rows that are statistics of the whole table.

    Parameters
    ----------
    values : ndarray
        The rows, or of a long table those at its ends, its largest and a sample.
    looks : ndarray
        The `oddity` of each.
    moments : Moments
        Of all `n_rows` rows.
    usual : Ordinary
        Of all `values`.
    n_rows : int
    """
    best, found = 0.0, []
    for places, is_at_end in _suspects(values, looks, moments, usual):
        cells = values[places]
        rest = moments.plus(Moments.of(cells, moments.centre), -1)
        n_others = len(values) - len(places)
        if n_others < FEWEST_ROWS + len(places) - 1 or not _any_near(cells, rest, usual):
            continue
        others = np.delete(values, places, axis=0)
        is_summary, evidence = _weigh_together(cells, looks[places], others, rest, usual)
        evidence -= 0 if is_at_end else np.log10(n_rows)
        # Of two accounts that are about as good, take the one that explains more rows.
        if evidence >= CONVINCING and evidence + is_summary.sum() > best:
            best, found = evidence + is_summary.sum(), places[is_summary].tolist()
    return found


def _weigh_together(
    cells: Floats, looks: Floats, others: Floats, rest: Moments, usual: Ordinary
) -> tuple[NDArray[np.bool_], float]:
    """Mark the rows that are statistics of the `others`, and give the evidence for them all."""
    computed, picked = as_summaries(cells, rest, Ordinary.of(others, usual))
    # A row is no more remarkable than the share of the others that are just like it.
    reach = TWIN_STEPS * np.minimum(last_digit(cells), usual.step)
    differs = np.abs(cells[:, None] - others[~np.isnan(others).any(axis=1)]) > reach[:, None]
    limit = -np.log10(np.sum(~differs.any(axis=2), axis=1) / len(others))
    computed, picked = np.minimum(computed, limit), np.minimum(picked, limit)
    evidence = np.maximum(computed, picked)
    is_summary = (evidence >= SUPPORTING) | ((looks > 0) & (evidence >= PLAUSIBLE))
    lead = np.argmax(np.where(computed >= PLAUSIBLE, computed + looks, -np.inf))
    if computed[lead] < PLAUSIBLE or is_summary.mean() < 2 / 3:
        return is_summary, -np.inf
    # Rows look odd together, and may be copies, so the others add only their own arithmetic.
    distinct = np.unique(np.nan_to_num(cells), axis=0, return_index=True)[1]
    added = np.maximum(evidence[np.setdiff1d(distinct, lead)] - PLAUSIBLE, 0).sum()
    return is_summary, computed[lead] + looks[lead] + added - DISAGREEMENT * (~is_summary).sum()


def oddity(cells: pd.DataFrame, values: Floats, offsets: NDArray[np.int64]) -> Floats:
    """The evidence that each row is unlike the others, by its gaps, its words or empty lines.

    `cells` has some columns of text, and `offsets` the number of lines passed over before each row.
    """
    traits: list[tuple[Any, int]] = [
        (offsets, LONGEST_BLOCK),
        *((gaps, LONGEST_BLOCK) for gaps in np.isnan(values).T),
    ]
    for _, column in cells.items():
        text = column.astype("string").fillna("")
        labels = pd.factorize(text)[0]
        runs = np.cumsum(np.diff(labels, prepend=-1) != 0)
        traits += [(labels, 1), (runs, 1), (text == "", LONGEST_BLOCK)]
        traits += [(text.str.contains(r"\d"), LONGEST_BLOCK)]
    evidence = np.zeros(len(values))
    for trait, most in traits:
        codes = pd.factorize(trait)[0]
        is_rare = np.bincount(codes)[codes] <= most
        if 0 < (share := is_rare.mean()) <= 1 / 3:
            evidence = np.maximum(evidence, is_rare * -np.log10(share))
    return evidence


def _suspects(
    values: Floats, looks: Floats, moments: Moments, usual: Ordinary
) -> Iterator[tuple[NDArray[np.int64], bool]]:
    """Yield sets of rows that may be all the summaries, and whether they lie at the ends."""
    n = len(values)
    sizes = range(1, min(LONGEST_BLOCK, n - FEWEST_ROWS) + 1)
    pairs = [(0, k) for k in sizes] + [(k, 0) for k in sizes]
    pairs += [(top, bottom) for top in sizes[:2] for bottom in sizes[:3] if top + bottom < n]
    for top, bottom in pairs:
        yield np.r_[:top, n - bottom : n], True
    # In the middle only a sum, or a row that looks odd, can be told from an ordinary central row.
    odd = np.flatnonzero(looks)
    errors = np.abs(2 * values - moments.total) / (np.abs(moments.total) + usual.scale)
    half = np.argsort(-(errors < 0.05).sum(axis=1), kind="stable")[:1]
    runs = np.split(odd, np.flatnonzero(np.diff(odd) > 1) + 1)
    for places in [half[(errors[half] < 0.05).any(axis=1)], odd, *runs[: 2 * LONGEST_BLOCK]]:
        if 0 < len(places) <= LONGEST_BLOCK:
            yield places, False


def _any_near(cells: Floats, rest: Moments, usual: Ordinary) -> bool:
    """Say cheaply whether any row could be a statistic. Most tables get no further."""
    sd = np.sqrt(rest.squares / rest.n)
    statistics = np.array([rest.total, rest.mean, usual.centre, sd, sd**2, sd / np.sqrt(rest.n)])
    near = np.maximum(usual.scale * (0.1 + 8 / rest.n), usual.step)
    is_relative = np.array([1, 0, 0, 1, 1, 1])[:, None]
    limits = near + is_relative * np.abs(statistics) * (0.05 + 1 / rest.n)
    is_near = np.abs(cells[:, None] - statistics) <= limits
    n_near = np.maximum(is_near.sum(axis=2).max(axis=1), is_near[:, :2].any(axis=1).sum(axis=1))
    return bool((2 * n_near > (~np.isnan(cells)).sum(axis=1)).any())
