"""Encloses the activations that are not piecewise linear at 0. docs/arithmetic.md has the argument."""
