"""What the tests of variables found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from lowfold.inference.result import Result
from lowfold.plot.importances import importance_intervals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LINES, _RUNNERS_UP, _MAX_NAMED = 25, 3, 3
# The summary names a column of which the others leave less than this share.
_LITTLE_OWN = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class VariableTests(Result):
    """The result of `variable_tests`.

    Attributes
    ----------
    table : DataFrame
        As `to_frame` returns it.
    fdr, level : float
        The false discovery rate of `selected`, and the level of the intervals.
    scale : str
        What the importances are shares of, such as "the variance of y".
    n_rows, n_units : int
    """

    table: pd.DataFrame
    fdr: float
    level: float
    scale: str
    n_rows: int
    n_units: int

    @property
    def selected(self) -> list[Any]:
        """The columns of the clusters that were found, in the order of X."""
        return self.table.index[self.table["selected"]].tolist()

    @property
    def discoveries(self) -> list[list[Any]]:
        """The clusters that were found, the most important first. Most have one column."""
        clusters = self._clusters()
        return clusters["members"][clusters["selected"]].tolist()

    def to_frame(self) -> pd.DataFrame:
        """A row for each column of X, in order. The columns of a cluster share its figures.

        Returns
        -------
        DataFrame
            ``importance``, with its limits ``low`` and ``high``; ``pvalue`` and ``qvalue``; whether
            it is ``selected``; its ``cluster``, named after the leading column; whether it is an
            ``adjuster``; and its ``tolerance``, the share of its variance that the other columns
            leave, which is NaN if screening set it aside.
        """
        return self.table.copy()

    def summary(self) -> str:
        """The discoveries and the runners-up, with their importances and q-values."""
        clusters = self._clusters()
        found, units = int(clusters["selected"].sum()), f" of {self.n_units:,} units"
        noun = "columns" if len(clusters) == (~self.table["adjuster"]).sum() else "clusters"
        lines = [
            f"{found} of {len(clusters):,} {noun} matter given all the others, at a false "
            f"discovery rate of {100 * self.fdr:g}% ({self.n_rows:,} rows"
            f"{units if self.n_units < self.n_rows else ''}).",
            f"Importance is the share of {self.scale} that only this column explains.",
        ]
        shown = clusters.head(min(found + _RUNNERS_UP, _MAX_LINES))
        width = max(map(len, shown["label"]), default=0)
        lines.append(
            f"  {'':{width}}  importance  {f'{100 * self.level:g}% interval':>16}  q-value"
        )
        for row in shown.itertuples():
            interval = f"{row.low:.1%} to {row.high:.1%}"
            lines.append(
                f"{'*' if row.selected else ' '} {row.label:{width}}  {row.importance:10.1%}  "
                f"{interval:>16}  {row.qvalue:7.2g}"
            )
        if found > len(shown):
            lines.append(f"  and {found - len(shown):,} more, which to_frame() lists.")
        hidden = clusters["label"][(clusters["tolerance"] < _LITTLE_OWN) & ~clusters["selected"]]
        if len(hidden):
            lines.append(
                f"Other columns nearly determine {_listed(hidden.tolist())}, so an effect there "
                "could not show. Drop what is derived from the rest, and test again."
            )
        return "\n".join(lines)

    def plot(self, count: int = 20) -> "Figure":
        """The first `count` clusters' importances and intervals, with discoveries in colour."""
        shown = self._clusters().head(count)
        figures = (shown[name] for name in ("importance", "low", "high", "selected"))
        return importance_intervals(*figures, names=shown["label"].tolist(), scale=self.scale)

    def _clusters(self) -> pd.DataFrame:
        """A row for each tested cluster: discoveries by importance, then the rest by p-value."""
        table = self.table[~self.table["adjuster"]]
        members: dict[Any, list[Any]] = {}
        for name, leader in table["cluster"].items():
            members.setdefault(leader, [leader]).extend([] if name == leader else [name])
        clusters = table.drop_duplicates("cluster").assign(members=list(members.values()))
        clusters["label"] = clusters["members"].map(_listed)
        clusters["rank"] = clusters["pvalue"].mask(
            clusters["selected"], -clusters["importance"] - 1
        )
        return clusters.sort_values("rank", kind="stable")


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(str, names[:_MAX_NAMED])) + more
