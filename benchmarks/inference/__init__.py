"""Benchmarks of tests, bands and bootstraps."""
