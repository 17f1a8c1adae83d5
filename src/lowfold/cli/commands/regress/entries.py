"""The entries of a matrix, or edges of a network, that each predictor changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot, spaces
from lowfold.cli.commands.regress.columns import holds_matrices
from lowfold.cli.commands.regress.data import Observations
from lowfold.cli.commands.regress.figures import furthest_pair, step_words
from lowfold.cli.commands.regress.sizes import Sizes
from lowfold.cli.commands.regress.words import LEVEL
from lowfold.cli.outcome import Chart
from lowfold.inference import EffectTest
from lowfold.report import Excerpt, number

N_SHOWN = 10
COLUMNS = ["predictor", "from", "to", "row", "column", "before", "after", "change"]


@dataclass(frozen=True)
class _Difference:
    """Predictions at two `values` of a predictor, and the test of each entry, if it was made.

    A network's `matrices` hold its edge weights.
    """

    name: str
    values: np.ndarray
    matrices: np.ndarray
    pvalues: np.ndarray
    scale: str
    tested_change: np.ndarray

    @classmethod
    def of(cls, model: Any, X: pd.DataFrame, name: str, test: EffectTest | None) -> "_Difference":
        values, points, _ = furthest_pair(model, X, name)
        pvalues, tested, scale = np.full(points.shape[1:], np.nan), points, ""
        if test and test.entries is not None and test.entry_space is not None:
            entries, scale = test.entries, test.entry_scale
            pvalues[entries["row"], entries["column"]] = entries["adjusted_pvalue"]
            tested = test.entry_space.coordinates(points).reshape(points.shape)
        if isinstance(model.space_, spaces.GraphLaplacian):
            points, tested = spaces.GraphLaplacian.to_adjacency(points), -tested
            np.fill_diagonal(pvalues, np.nan)
        return cls(name, values, points, pvalues, scale, tested[1] - tested[0])

    def table(self, nodes: np.ndarray) -> pd.DataFrame:
        """The entries that changed, the largest change first."""
        rows, columns = np.nonzero(self.pvalues <= LEVEL)
        before, after = self.matrices[:, rows, columns]
        cells = (
            self.name,
            *self.values,
            nodes[rows],
            nodes[columns],
            before,
            after,
            after - before,
        )
        table = pd.DataFrame(dict(zip(COLUMNS, cells, strict=True)))
        if self.scale:
            table["tested_change"] = self.tested_change[rows, columns]
        table["adjusted_pvalue"] = self.pvalues[rows, columns]
        return table.sort_values(table.columns[-2], key=np.abs, ascending=False)

    def in_words(self, table: pd.DataFrame) -> str:
        """How many entries its `table` has, and the first of them."""
        if table.empty:
            return "none"
        row, column, size = table[["row", "column", table.columns[-2]]].astype(object).iloc[0]
        step = step_words("it", self.values)
        largest = f"({row}, {column}) changes most, by {number(size, sign=True)}"
        return f"{len(table):,}; as {step}, {largest}"

    def chart(self, nodes: np.ndarray, is_network: bool) -> Chart:
        """A map of the change, and one on the scale of the tests if that is another."""
        from matplotlib.figure import Figure

        noun = "edge weight" if is_network else "entry"
        changes = {f"Change in each {noun}": self.matrices[1] - self.matrices[0]}
        if self.scale:
            changes[f"Change in the {self.scale}"] = self.tested_change
        caption = f"The difference between the predictions as {step_words(self.name, self.values)}."
        if not np.isnan(self.pvalues).all():
            caption += (
                f" Dots mark what {self.name} changes at the {LEVEL:.0%} level, allowing for the "
                "number of entries."
            )
        figure = Figure(figsize=(5.6 * len(changes), 4.6), layout="compressed")
        places = np.tril_indices(len(nodes), -is_network)
        for index, (label, matrix) in enumerate(changes.items(), start=1):
            marked = (self.pvalues[places] <= LEVEL) & (index == len(changes))
            panel = figure.add_subplot(1, len(changes), index)
            plot.entry_map(*places, matrix[places], marked, label, ax=panel, names=nodes)
            panel.set_title(step_words(self.name, self.values), parse_math=False, fontsize=10)
        return Chart(figure, caption, name="difference")


def changed_entries(
    model: Any, data: Observations, tests: dict[str, EffectTest], order: list[str], clear: list[str]
) -> Sizes:
    """List what each `clear` predictor changes, and map the difference for the first in `order`."""
    if not holds_matrices(model.space_):
        return Sizes()
    found = {
        name: _Difference.of(model, data.X, name, tests.get(name) if name in clear else None)
        for name in dict.fromkeys(order[:1] + clear)
    }
    first, is_network = found[order[0]], isinstance(model.space_, spaces.GraphLaplacian)
    size = len(first.pvalues)
    nodes = np.array(data.record.layout.get("nodes") or range(1, size + 1))
    blocks: list[Any] = [first.chart(nodes, is_network)]
    tables = {name: found[name].table(nodes) for name in clear}
    if not (filled := [table for table in tables.values() if len(table)]):
        empty = first.table(nodes)[:0]
        is_tested = any(not np.isnan(found[name].pvalues).all() for name in clear)
        lines = [f"No one {'edge' if is_network else 'entry'} was shown to change."] * is_tested
        return Sizes({"entries.csv": empty}, lines, blocks=blocks + lines)
    what = ("Edges" if is_network else "Entries") + f" of the {first.scale}" * bool(first.scale)
    count = size * (size - 1 if is_network else size + 1) // 2
    lines = [f"{what} that change, of {count:,}, allowing for their number:"]
    lines += [f"  {name}: {found[name].in_words(table)}" for name, table in tables.items()]
    shown = filled[0][:N_SHOWN].rename(columns=lambda name: name.replace("_", " "))
    blocks.append(Excerpt(shown, f"{what} that change most. All are in entries.csv."))
    return Sizes({"entries.csv": pd.concat(filled)}, lines, blocks=blocks)
