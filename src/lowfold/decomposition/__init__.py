"""Unsupervised dimension reduction: principal components, curves and surfaces."""
