"""Prediction from the directions of any reducer, and its assessment on held-out rows."""
