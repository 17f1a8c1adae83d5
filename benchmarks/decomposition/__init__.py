"""Benchmarks of principal components, curves and surfaces."""
