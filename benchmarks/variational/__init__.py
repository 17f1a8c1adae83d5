"""Benchmarks of variational inference."""
