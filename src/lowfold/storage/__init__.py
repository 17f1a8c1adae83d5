"""Saved models: a versioned archive of JSON and plain arrays."""

from lowfold.storage.files import archive_bytes, load, read_archive, save

__all__ = ["archive_bytes", "load", "read_archive", "save"]
