"""Principal fitted components: a Gaussian model of X given y, fitted from moments."""
