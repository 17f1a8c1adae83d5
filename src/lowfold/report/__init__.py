"""A self-contained page of words, tables and figures."""

from lowfold.report.document import Excerpt, Picture, Section, page

__all__ = ["Excerpt", "Picture", "Section", "page"]
