"""Principal components that use few columns."""
