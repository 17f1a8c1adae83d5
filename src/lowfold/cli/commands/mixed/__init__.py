"""``lowfold mixed``."""
