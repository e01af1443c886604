"""Requirements written in Python, in the user's own names and units, and turned into VNN-LIB."""
