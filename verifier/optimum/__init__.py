"""Brackets an optimum between a value that is attained and one that is proved, by ordinary runs of `verify`."""
