"""Workbooks, whose chosen sheet becomes delimited text."""
