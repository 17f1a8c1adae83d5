"""Variational inference, with error bars that are corrected for its too narrow posteriors."""

__all__: list[str] = []
