"""Bounds in floating point, and LPs."""
