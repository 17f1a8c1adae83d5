"""Change points in the Fréchet mean and variance of a series."""
