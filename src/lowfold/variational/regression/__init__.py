"""Bayesian linear and logistic regression, composed on the engine."""
