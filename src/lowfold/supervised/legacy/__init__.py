"""The former engine, until its last users move."""
