"""``lowfold pca``."""
