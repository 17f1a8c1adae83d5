"""A self-contained page of words, tables and figures."""
