"""The multi-index model y ~ likelihood(link(B · basis(x))), and the one engine that fits it."""
