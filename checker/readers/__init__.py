"""Readers of the files that a proof is about."""
