"""``lowfold reduce``."""
