"""A self-contained page of words, tables and figures."""

from lowfold.report.document import Drawing, Excerpt, Picture, Section, page
from lowfold.report.numbers import number

__all__ = ["Drawing", "Excerpt", "Picture", "Section", "number", "page"]
