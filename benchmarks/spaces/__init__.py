"""Benchmarks of the spaces."""
