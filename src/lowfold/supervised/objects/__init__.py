"""Responses in a metric space, as the few columns of numbers that the reducers work on."""
