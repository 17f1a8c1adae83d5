"""Additive index models: a few directions, each a sum of one curve for each column."""
