"""``lowfold regress``."""
