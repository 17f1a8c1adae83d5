"""The Bayesian mixture of inverses: a posterior distribution over subspaces."""
