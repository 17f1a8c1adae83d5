"""Distributions, matrices and shapes in files, as ``regress`` and ``pca --space`` read them."""
