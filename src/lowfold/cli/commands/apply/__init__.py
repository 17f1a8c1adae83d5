"""``lowfold apply``."""
