"""``lowfold curve``."""
