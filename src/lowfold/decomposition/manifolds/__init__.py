"""Principal curves and surfaces."""
