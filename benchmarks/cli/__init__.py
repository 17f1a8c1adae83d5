"""Benchmarks of the commands, as whole processes."""
