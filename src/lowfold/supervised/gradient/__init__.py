"""Gradient learning: directions from the outer product of the regression function's gradients."""
