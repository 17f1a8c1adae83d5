"""Mixed models, by the Gaussian variational bound and its refinements."""
