"""Benchmarks of supervised dimension reduction."""
