"""Inverse regression: directions along which the distribution of X changes with y."""
