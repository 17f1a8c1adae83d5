"""Probabilistic PCA and factor analysis."""
