"""Delimited text: its layout, and its rows parsed in blocks."""
