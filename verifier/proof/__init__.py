"""Writing certificates."""
