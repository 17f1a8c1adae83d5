"""A self-contained page of words, tables and figures."""

from lowfold.report.document import Drawing, Excerpt, Picture, Section, page

__all__ = ["Drawing", "Excerpt", "Picture", "Section", "page"]
