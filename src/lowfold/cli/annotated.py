"""Which genes of a large .h5ad file a command works on, since its table cannot be made dense.

A target chooses them in rows that are left out of the sample, and so of the held-out score.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.source import Source
from lowfold.tables import Table
from lowfold.tables.io import Annotated, Member, Part
from lowfold.tables.names import find_column, known_columns
from lowfold.tables.streaming import draw_sample

# A table of up to this many cells is read whole: 64 MB.
WHOLE_CELLS = 2**23
# The most genes for components, whose sums are then quick to stream, and for a target.
MOST_VARIABLE, MOST_RELATED, FEWEST_RELATED = 1000, 100, 20
# Fewer rows than the first cannot spare half to choose genes. The sample has at most the second.
FEWEST_ROWS, SAMPLE_ROWS = 1000, 5000
PART_CELLS = 2**21
_NAMING = "target event groups time label task_column adjust keep ignore categories"


def narrow_file(
    source: Source, labels: list[str], target: str | None
) -> tuple[Table, list[Part], Table]:
    """The table without its rows, its parts, and a sample that may be all of it."""
    options, cells = source.options, Annotated.read(source.options.file)
    (n, p), places = cells.matrix.shape, {name: j for j, name in enumerate(cells.names)}
    given = [vars(options).get(key) or [] for key in _NAMING.split()]
    asked = [name for each in given for name in np.atleast_1d(each).tolist()]
    asked += source.record.recipe["columns"] if source.record else []
    named = [places[name] for name in asked if name in places]
    others = known_columns([name for name in asked if name not in places], cells.header)
    named += [places[name] for name in others if name in places]
    is_chosen = (
        target is not None and p > MOST_RELATED and (n >= FEWEST_ROWS or n * p > WHOLE_CELLS)
    )
    width = len(named) if source.record else MOST_RELATED if is_chosen else MOST_VARIABLE
    rows, notes = np.arange(n), []
    if is_chosen or options.stream or options.scheduler or n * min(p, width) > WHOLE_CELLS:
        rows = _sample(cells, min(SAMPLE_ROWS, n // 2 if is_chosen else n), labels, target)
    if source.record:
        cells = cells.columns(named)
    elif is_chosen:
        rest = np.setdiff1d(np.arange(n), rows)
        related = _related(cells, rest, named, options)
        spare = _most_variable(cells, FEWEST_RELATED)[: max(FEWEST_RELATED - len(related), 0)]
        cells = cells.columns([*named, *related, *spare])
        notes = [
            f"Used {len(cells.names):,} of the {p:,} columns of X. {len(related):,} were chosen "
            f"for their relation to the target in {len(rest):,} rows outside the sample. In "
            "Python, a fit to the AnnData object uses them all."
        ]
    elif n * p > WHOLE_CELLS and p > MOST_VARIABLE:
        cells = cells.columns([*named, *_most_variable(cells, MOST_VARIABLE)])
        notes = [
            f"Used the {MOST_VARIABLE:,} columns of X that vary most, of {p:,}. In Python, a fit "
            "to the AnnData object uses them all."
        ]
    table = _table(cells, notes)
    sample = replace(table, frame=cells.rows(rows).frame(), is_sample=len(rows) < n)
    return table, _parts(cells) if sample.is_sample else [], sample


def _table(cells: Annotated, notes: list[str]) -> Table:
    return Table(pd.DataFrame(columns=cells.header), None, 0, [], cells.roles, notes=notes)


def _parts(cells: Annotated) -> list[Part]:
    names = {name: name for name in cells.header}
    size, member = max(1, PART_CELLS // len(names)), Member(Path())
    pieces = (cells.rows(slice(i, i + size)) for i in range(0, len(cells.obs), size))
    return [Part(piece.frame, len(piece.obs), member, names, frozenset()) for piece in pieces]


def _sample(cells: Annotated, size: int, labels: list[str], target: str | None) -> np.ndarray:
    """The positions of random rows, and of a few with each label that those lack."""
    bare = cells.columns([])
    drawn = draw_sample(_parts(bare), _table(bare, []), _each, labels, target, most=size)
    return drawn.frame.index.to_numpy() - 1


def _each(function: Any, *lists: Any) -> list[Any]:
    return list(map(function, *lists))


def _most_variable(cells: Annotated, count: int) -> np.ndarray:
    from lowfold.supervised import variable_columns

    return variable_columns(cells.matrix, count)


def _related(cells: Annotated, rows: np.ndarray, named: list[int], options: Any) -> np.ndarray:
    from lowfold.supervised import informative_columns

    frame = cells.columns(named).rows(rows).frame()

    def columns(*names: str | None) -> pd.DataFrame:
        return frame[[find_column(name, cells.header) for name in names if name]]

    y = columns(options.target, options.event)
    is_known = y.notna().all(axis=1).to_numpy()
    y, frame = y[is_known], frame[is_known]
    if y.nunique().min() < 2:  # the design will say what is wrong with such a target
        return np.empty(0, int)
    if options.event:
        y = y.rank(method="dense")
    elif options.task == "classes":
        y = y.astype(str)
    groups = columns(options.groups).ffill().bfill().squeeze(axis=1) if options.groups else None
    others = np.setdiff1d(np.arange(len(cells.names)), named)
    matrix = cells.matrix[rows[is_known]]
    found = informative_columns(
        matrix[:, others] if named else matrix,
        y.squeeze(axis=1),
        groups=groups if groups is not None and groups.nunique() > 1 else None,
        covariates=columns(*options.adjust) if options.adjust else None,
        count=MOST_RELATED,
    )
    return others[found]
