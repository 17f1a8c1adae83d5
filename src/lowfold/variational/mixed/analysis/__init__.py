"""What follows a fit: the coefficients' errors, tests, marginal means, predictions and checks."""
