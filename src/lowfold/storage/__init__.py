"""Saved models: a versioned archive of JSON and plain arrays."""
