"""Rows that hold the sums, means or spreads of other rows, known by their arithmetic."""

from lowfold.tables.io.summaries.search import summary_lines

__all__ = ["summary_lines"]
