"""Which columns matter, each given all the others."""
