"""Benchmarks of Fréchet regression."""
