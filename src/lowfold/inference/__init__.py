"""Tests, bands and bootstraps for fitted estimators."""

__all__: list[str] = []
